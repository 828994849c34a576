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
	// Part is nil unless the request is a part of a chain across nodes.
	Part *Part
	// Errand is nil unless an edge has sent the request on its own account.
	Errand *Errand

	tx Tx
}

// LocateKeys fills r.Keys from the terms. first is the first term's key.
func (r *Request) LocateKeys(first *Key) {
	r.Keys = append(r.Keys[:0], *first)
	for i := 1; i < len(r.Terms); i++ {
		r.Keys = append(r.Keys, NewKey(r.Terms[i].Key))
	}
}

// CopyFrom makes r the same call as other. It points into the same arguments.
func (r *Request) CopyFrom(other *Request) {
	r.Terms, r.Keys = append(r.Terms[:0], other.Terms...), append(r.Keys[:0], other.Keys...)
	r.Action, r.DB, r.At, r.Errand = other.Action, other.DB, other.At, other.Errand
}

// HasID says whether any term has an id.
func (r *Request) HasID() bool {
	for i := range r.Terms {
		if r.Terms[i].ID != nil {
			return true
		}
	}
	return false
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

// Outranks says whether d, and not other with the same outcome, describes a chain of both.
func (d *Decision) Outranks(other *Decision) bool {
	if d.Allowed {
		return d.Remaining < other.Remaining
	}
	return waitRank(d.Wait) > waitRank(other.Wait)
}

// Decider decides requests. A denial is a Decision; an error means that nothing changed.
type Decider interface {
	Decide(*Request, *Decision) error
}

// Lock returns a Tx on the request's keys, which the caller must End.
func (s *Store) Lock(r *Request) *Tx {
	s.MakeRoom()
	s.Begin(&r.tx, r.Shards(), r.At)
	r.At = r.tx.Now()
	return &r.tx
}

// Decide locks the request's keys and decides it.
func (s *Store) Decide(r *Request, d *Decision) error {
	defer s.Lock(r).End()
	var err error
	switch {
	case !s.Serves(r.tx.shards, r.tx.Now()):
		return ErrNotServed
	case r.Part != nil:
		err = r.tx.decidePart(r, d)
	case r.Errand != nil:
		return r.tx.runErrand(r, d)
	default:
		err = r.tx.Decide(r, d)
	}
	if r.Quota != nil && err == nil {
		*r.Quota = r.tx.quota(r, d)
	}
	return err
}
