package edge

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// takeAnswers takes in a batch's answers that have come in time. A call that the upstream could not decide stays unanswered.
func (e *Edge) takeAnswers(b *batch, message []byte) {
	answers := wire.NewReader(message)
	var unserved engine.ShardSet
	for i := range b.items {
		it := &b.items[i]
		a := remote.ReadAnswer(&answers)
		switch {
		case it.kind == returnedGrant:
		case it.kind == query:
			e.takeQuery(b, it, &a)
		case errors.Is(a.Err, engine.ErrUnavailable):
			unserved |= it.call.Request.Shards()
		default:
			e.takeDecision(b, it, &a)
		}
	}
	e.disconnectOwners(unserved)
}

func (e *Edge) takeDecision(b *batch, it *item, a *remote.Answer) {
	r, d := it.call.Request, it.call.Decision
	e.countAnswer(r, FromUpstream)
	it.call.Err = a.Fill(r, d)
	if it.call.Err != nil {
		return
	}
	switch {
	case r.Action == limiter.Release:
		e.locked(&b.tx, r.Shards(), func() { d.Allowed = e.release(&b.tx, r, true) || d.Allowed })
	case r.ID() != nil && e.Fallback == Local:
		// The upstream may be gone by the time of a retry or a refund.
		e.locked(&b.tx, r.Shards(), func() {
			if _, err := e.Decider.Claims(&b.tx, r); err == nil {
				r.Remember(d)
			}
		})
	}
	snapshots := b.snapshots[it.first:it.end]
	for i := range snapshots {
		snapshots[i].charged = d.Allowed && (r.Action == limiter.Take || r.Action == limiter.Force)
	}
	if len(snapshots) == 1 && !snapshots[0].queried && snapshots[0].mode == policy.Enforce {
		e.locked(&b.tx, r.Shards(), func() { e.learn(b, &snapshots[0], d) })
	}
}

func (e *Edge) takeQuery(b *batch, it *item, a *remote.Answer) {
	s := &b.snapshots[it.first]
	g := &b.grant
	err := a.Results(g)
	e.locked(&b.tx, s.Key.Shards(), func() {
		if it.quota != nil {
			it.quota.asking = false
		}
		switch {
		case err != nil:
			return
		case it.quota == nil:
		case it.quota.limit == s.limit:
			e.receive(it.quota, g, a, s.demand.Cost, b.sent, b.tx.Now().Mono)
		case g.Units > 0:
			e.returns.add(s.returnOf(grant{g.Units, a.Receipt}))
		}
		e.learn(b, s, &a.Decision)
	})
}

// awaitLateAnswers is for a batch that the edge has given up on. Its calls have been decided by the fallback, so whatever the
// upstream has charged for them would count twice, and is taken back.
func (e *Edge) awaitLateAnswers(b *batch, call *rpc.Call) {
	defer e.batches.Put(b)
	defer call.Release()
	call.Wait(0, nil)
	answers := wire.NewReader(call.Answer)
	var undo [][]byte
	for i := range b.items {
		it := &b.items[i]
		switch a := remote.ReadAnswer(&answers); {
		case a.Err != nil:
		// Under the other fallbacks, nothing else records a forced charge or a refund.
		case it.kind == clientCall && it.action != limiter.Take && e.Fallback != Local:
		case len(a.Receipt) > 0:
			// The report of a counted call renews its leases and brings its usage, so the late charge must go in any case.
			cancel := remote.Cancel{Receipt: a.Receipt, Units: decide.AllUnits, LeasesFirst: !it.counted}
			undo = append(undo, remote.WithOperation(b.message[it.start:], &cancel))
		case it.kind == clientCall && it.action == limiter.Refund && !it.hasID:
			undo = append(undo, b.chargesAgain(it)...)
		}
	}
	// A turn in a queue, or a lease, can be taken back only while no later one depends on it.
	for _, call := range slices.Backward(undo) {
		e.returns.add(call)
	}
}

// chargesAgain returns the calls that undo a plain refund, which has no receipt. One with an id takes effect once by itself.
func (b *batch) chargesAgain(it *item) (calls [][]byte) {
	for _, s := range b.snapshots[it.first:it.end] {
		if s.mode != policy.Off && s.demand.Cost > 0 {
			calls = append(calls, remote.AppendOperation(nil, s.DB, limiter.Force, s.term(0), &remote.Report{Policy: s.Policy, Units: s.demand.Cost}))
		}
	}
	return calls
}
