// Package decide is the one path on which every limit is decided.
//
// A call goes through these steps, under the locks of its keys:
//
//  1. Its terms are expanded into checks, one for each limit, with policies replaced by their limits (expand.go).
//  2. If it has an id and was allowed before, it gets the first reply again (ids.go).
//  3. All of its limits are assessed, and then all are charged or none (charge.go).
//  4. If it has an id, its reply and its receipts are remembered (ids.go).
//
// A charge is taken back only by cancelling its receipt (receipt.go).
//
// Other nodes use the same path in three more ways. A cluster decides one term of a chain at a time (part.go). An edge decides
// on its own figures in place of the store's (ledger.go). An upstream applies an edge's grants and reports (adjust.go).
package decide

import (
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Decider decides calls on a store. It is safe for concurrent use.
type Decider struct {
	store    *engine.Store
	policies *policy.Registry
	shards   [engine.ShardCount]shard
}

// shard is what the decider keeps beside a shard of the store, under that shard's lock.
type shard struct {
	counts  Counts
	denials denials
	credits creditTable
}

// New returns the decider of a store. A store has one.
func New(store *engine.Store) *Decider { return &Decider{store: store, policies: store.Policies()} }

// Lock returns a Tx on the request's keys, which the caller must End.
func (x *Decider) Lock(r *Request) *engine.Tx {
	x.store.MakeRoom()
	x.store.Begin(&r.tx, r.Shards(), r.At)
	r.At = r.tx.Now()
	return &r.tx
}

// Decide locks the request's keys and decides it. A denial is a decision. An error means that nothing has changed.
func (x *Decider) Decide(r *Request, d *Decision) error {
	tx := x.Lock(r)
	defer tx.End()
	if !x.store.Serves(r.Shards(), r.At) {
		return engine.ErrNotServed
	}
	if r.Operation != nil {
		return r.Operation.Run(x, tx, r, d)
	}
	return x.DecideIn(tx, r, d)
}

// DecideIn decides a request whose keys tx holds.
func (x *Decider) DecideIn(tx *engine.Tx, r *Request, d *Decision) error {
	w := x.begin(tx, r)
	if r.Action == limiter.Release {
		return w.release(d)
	}
	if err := w.expand(); err != nil {
		return err
	}
	return w.decide(d)
}

// Counts counts calls by their deciding limit's algorithm and their result. PEEK, REFUND, CLEAR and repeats that are answered
// from memory are left out.
type Counts [limiter.NumAlgorithms][policy.NumResults]uint64

// Total returns the decisions with that result.
func (c *Counts) Total(result policy.Result) (n uint64) {
	for algorithm := range c {
		n += c[algorithm][result]
	}
	return n
}

// Counts returns the decisions so far. The Tx must hold all shards.
func (x *Decider) Counts(*engine.Tx) (total Counts) {
	for i := range x.shards {
		for algorithm, counts := range x.shards[i].counts {
			for result, n := range counts {
				total[algorithm][result] += n
			}
		}
	}
	return total
}
