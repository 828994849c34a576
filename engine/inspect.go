package engine

import "limitd/engine/limiter"

// StateInfo describes a live state.
type StateInfo struct {
	// Limit has only the fields that identify the state.
	Limit  limiter.Limit
	Policy string
	Used   int64
	Reset  limiter.Micros
}

// Inspect returns the live states of key.
func (tx *Tx) Inspect(db int, key *Key) (states []StateInfo, err error) {
	p, err := tx.OpenAs(db, key, Limiter)
	if err != nil || p.Type == None {
		return nil, err
	}
	for value := p.Value(); len(value) > 0; {
		var s storedState
		s, value = cutState(value)
		if s.deadline().Left(&tx.now) <= 0 {
			continue
		}
		l, policyName, body, err := limiter.ParseIdentity(s.contents())
		if err != nil {
			return nil, err
		}
		used := l.Usage(limiter.State{Deadline: s.deadline(), Body: body}, &tx.now)
		states = append(states, StateInfo{l, string(policyName), used, s.deadline().Left(&tx.now)})
	}
	return states, nil
}
