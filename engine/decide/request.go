package decide

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
)

// Request is a call to decide. Every interface builds one, and a single limit is a chain of one. Reusing a Request reuses its
// buffers.
type Request struct {
	limiter.Call
	// Keys has the key of each term.
	Keys []engine.Key
	DB   int
	// At is a recent reading of the clock. Deciding moves it to the time of the decision.
	At engine.Instant
	// Quota, if not nil, is filled along with the decision.
	Quota *Quota
	// Receipt, if not nil, is replaced by the receipt for what the call has charged.
	Receipt *Receipt
	// Operation, if not nil, is run in place of the decision.
	Operation Operation

	tx   engine.Tx
	work work
}

// Operation is something other than a plain decision that is done with a request's keys locked.
type Operation interface {
	Run(x *Decider, tx *engine.Tx, r *Request, d *Decision) error
}

// LocateKeys fills r.Keys from the terms. first is the first term's key.
func (r *Request) LocateKeys(first *engine.Key) {
	r.Keys = append(r.Keys[:0], *first)
	for i := 1; i < len(r.Terms); i++ {
		r.Keys = append(r.Keys, engine.NewKey(r.Terms[i].Key))
	}
}

// CopyFrom makes r the same call as other. It points into the same arguments.
func (r *Request) CopyFrom(other *Request) {
	r.Terms = append(r.Terms[:0], other.Terms...)
	r.Keys = append(r.Keys[:0], other.Keys...)
	r.Action = other.Action
	r.DB = other.DB
	r.At = other.At
}

// ID returns the first id of any term, which stands for the whole call, or nil.
func (r *Request) ID() []byte {
	if i := r.idTerm(); i >= 0 {
		return r.Terms[i].ID
	}
	return nil
}

func (r *Request) idTerm() int {
	for i := range r.Terms {
		if r.Terms[i].ID != nil {
			return i
		}
	}
	return -1
}

// Shards returns the shards of the keys.
func (r *Request) Shards() (shards engine.ShardSet) {
	for i := range r.Keys {
		shards |= r.Keys[i].Shards()
	}
	return shards
}

// appendCall appends bytes that are equal for two calls exactly if these do the same. A call under an id is known by them.
func (r *Request) appendCall(dst []byte) []byte {
	dst = r.AppendCanonical(dst)
	// A refund without a COST gives back all that the id has charged, and so differs from one of COST 1.
	lacksCost := func(t limiter.Term) bool { return !t.HasCost }
	if r.Action == limiter.Refund && slices.ContainsFunc(r.Terms, lacksCost) {
		for i := range r.Terms {
			if r.Terms[i].HasCost {
				dst = append(dst, byte(i))
			}
		}
		dst = append(dst, limiter.MaxTerms)
	}
	return dst
}

// CheckDistinct returns an error if two terms name one state.
func (r *Request) CheckDistinct() error {
	for i := 1; i < len(r.Terms); i++ {
		for j := range i {
			a, b := &r.Terms[i], &r.Terms[j]
			if r.sameKey(i, j) && bytes.Equal(a.Policy, b.Policy) && (a.Policy != nil || a.Limit.SharesState(&b.Limit)) {
				return limiter.SameStateError(j+1, i+1)
			}
		}
	}
	return nil
}

func (r *Request) sameKey(i, j int) bool {
	return r.Keys[i].Hash() == r.Keys[j].Hash() && bytes.Equal(r.Keys[i].Name, r.Keys[j].Name)
}

// Decision answers a Request. It describes the deciding limit.
type Decision struct {
	Allowed   bool
	Limit     int64
	Remaining int64
	// Wait is, on a denial, the shortest time after which the same call passes, or limiter.Never. Otherwise it is the longest
	// wait for a turn in a leaky bucket.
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

// waitRank orders waits as replies show them, with Never as the longest.
func waitRank(wait limiter.Micros) uint64 { return uint64(wait.CeilTo(limiter.Millisecond)) }
