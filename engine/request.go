package engine

import "limitd/engine/limiter"

// Request is a call to decide. Every interface builds one, and a single limit is a
// chain of one. Reusing a Request reuses its buffers.
type Request struct {
	limiter.Call
	// Keys has the key of each term.
	Keys []Key
	DB   int
	// At is a recent reading of the clock. Deciding moves it to the time of the decision.
	At Instant
	// Quota, if not nil, is filled along with the decision.
	Quota *Quota

	tx Tx
}

// LocateKeys fills r.Keys from the terms. first is the first term's key.
func (r *Request) LocateKeys(first *Key) {
	r.Keys = append(r.Keys[:0], *first)
	for i := 1; i < len(r.Terms); i++ {
		r.Keys = append(r.Keys, NewKey(r.Terms[i].Key))
	}
}

// Shards returns the shards of the keys.
func (r *Request) Shards() (shards ShardSet) {
	for i := range r.Keys {
		shards |= r.Keys[i].Shards()
	}
	return shards
}

// Decision answers a Request. It describes the deciding limit.
type Decision struct {
	Allowed   bool
	Limit     int64
	Remaining int64
	// Wait is, on a denial, the shortest time after which the same call passes, or
	// limiter.Never. Otherwise it is the longest wait for a turn in a leaky bucket.
	Wait limiter.Micros
	// Reset is the time until the limit is as new.
	Reset limiter.Micros
	// Position counts from 1, with policies expanded in place.
	Position int
}

// Decider decides requests. A denial is a Decision; an error means that nothing changed.
type Decider interface {
	Decide(*Request, *Decision) error
}

// Decide locks the request's keys and decides it.
func (s *Store) Decide(r *Request, d *Decision) error {
	s.MakeRoom()
	s.Begin(&r.tx, r.Shards(), r.At)
	defer r.tx.End()
	r.At = r.tx.Now()
	err := r.tx.Decide(r, d)
	if r.Quota != nil && err == nil {
		*r.Quota = r.tx.quota(r, d)
	}
	return err
}
