// Package decide is the one path on which every limit is decided.
package decide

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

type (
	Request   = engine.Request
	Decision  = engine.Decision
	Quota     = engine.Quota
	DeniedKey = engine.DeniedKey
	Counts    = engine.DecisionCounts
	StateInfo = engine.StateInfo
)

const (
	DeniedMinutes    = engine.DeniedMinutes
	MaxDeniedKeySize = engine.MaxDeniedKeySize
)

// Decider decides calls on a store.
type Decider struct{ store *engine.Store }

// New returns the decider of a store. A store has one.
func New(store *engine.Store) *Decider { return &Decider{store} }

// Decide locks the request's keys and decides it.
func (x *Decider) Decide(r *Request, d *Decision) error { return x.store.Decide(r, d) }

// DecideIn decides a request whose keys tx holds.
func (x *Decider) DecideIn(tx *engine.Tx, r *Request, d *Decision) (err error) {
	if r.Errand != nil {
		d.Allowed, err = tx.Release(r.DB, &r.Keys[0], r.Terms[0].ID)
		return err
	}
	return tx.Decide(r, d)
}

// MostDenied returns the keys that were denied lately, the most denied first. tx must hold all shards.
func (x *Decider) MostDenied(tx *engine.Tx) []DeniedKey { return tx.MostDenied() }

// Counts returns the decisions so far. tx must hold all shards.
func (x *Decider) Counts(tx *engine.Tx) Counts { return tx.Stats().Decisions }

// Inspect returns the live states of a key that tx holds.
func Inspect(tx *engine.Tx, db int, key *engine.Key) ([]StateInfo, error) { return tx.Inspect(db, key) }

// Parse makes r the call that args spell.
func Parse(r *Request, args [][]byte) error {
	r.Errand = nil
	return r.Parse(args)
}

// ParseCell makes r the call of CL.THROTTLE.
func ParseCell(r *Request, args [][]byte) error {
	r.Errand = nil
	return r.ParseCell(args)
}

// SetRelease makes r the command RELEASE. The decision is allowed if the lease was live.
func SetRelease(r *Request, key, id []byte) {
	r.Terms = append(r.Terms[:0], limiter.Term{Key: key, ID: id, Limit: limiter.Limit{Algorithm: limiter.Concurrency, Period: limiter.Second}})
	r.Action = limiter.Take
	r.Errand = &engine.Errand{Task: engine.Release}
}
