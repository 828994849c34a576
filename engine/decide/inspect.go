package decide

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

// StateInfo describes a live state.
type StateInfo struct {
	// Limit has only the fields that identify the state.
	Limit  limiter.Limit
	Policy string
	Used   int64
	Reset  limiter.Micros
}

// Inspect returns the live states of a key that tx holds.
func Inspect(tx *engine.Tx, db int, key *engine.Key) (states []StateInfo, err error) {
	item, err := tx.OpenAs(db, key, engine.Limiter)
	if err != nil {
		return nil, err
	}
	for deadline, contents := range item.States() {
		l, policyName, body, err := limiter.ParseIdentity(contents)
		if err != nil {
			return nil, err
		}
		used := l.Usage(limiter.State{Deadline: deadline, Body: body}, tx.Clocks())
		states = append(states, StateInfo{l, string(policyName), used, deadline.Left(tx.Clocks())})
	}
	return states, nil
}
