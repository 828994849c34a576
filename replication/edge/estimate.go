package edge

import (
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// estimateOf returns how a limit stood when the edge last heard. The state is valid until the store's next change, and may be
// changed in place only on its way to setEstimate.
func estimateOf(tx *engine.Tx, name *decide.StateName) limiter.State {
	ref := engine.StateRef{Identity: name.Identity}
	tx.FindState(&ref, name.DB, &name.Key)
	return ref.State()
}

func setEstimate(tx *engine.Tx, name *decide.StateName, s limiter.State) {
	ref := engine.StateRef{Identity: name.Identity}
	if tx.FindState(&ref, name.DB, &name.Key) {
		tx.ReplaceState(&ref, s)
	}
}

// The estimate of a concurrency limit has the leases that were taken through this edge, and one more for all others. No call can
// name that one, since an id is never empty.
var othersLease = limiter.NewLeaseID(nil)

// withoutOthers takes the others' lease out of a state, in place.
func withoutOthers(s limiter.State, now *limiter.Now) (own limiter.State, others limiter.HeldLease) {
	others = limiter.FindLease(s, now, othersLease)
	if others.Cost > 0 {
		s = limiter.EndLease(s, now, othersLease, nil)
	}
	return s, others
}

func withOthers(own limiter.State, now *limiter.Now, others limiter.HeldLease) limiter.State {
	if others.End <= now.Mono {
		return own
	}
	rest := limiter.Leases(others.End - now.Mono)
	return rest.Charge(own, now, &limiter.Demand{Cost: others.Cost, Lease: othersLease}, nil)
}

// learn records how the upstream says a limit stands, in answer to a batch.
func (e *Edge) learn(b *batch, s *limitSnapshot, d *decide.Decision) {
	if d.Limit != s.limit.Max {
		return // the upstream has newer policies
	}
	now := b.tx.Clocks()
	used := d.Limit - d.Remaining
	if q := e.shards[s.Key.Shard()].quotas.find(&s.StateName); q != nil && b.sequence >= q.learned {
		q.used = used
		q.resetAt = b.sent + d.Reset
		q.learned = b.sequence
	}
	if !s.limit.HoldsLeases() || used == 0 {
		setEstimate(&b.tx, &s.StateName, s.limit.Estimate(used, d.Reset, now, b.spare[:0]))
		return
	}
	own, _ := withoutOthers(estimateOf(&b.tx, &s.StateName), now)
	if s.charged {
		own = s.limit.Charge(own, now, &s.demand, nil)
	}
	others := limiter.HeldLease{Cost: used - s.limit.Usage(own, now), End: now.Mono + d.Reset}
	setEstimate(&b.tx, &s.StateName, withOthers(own, now, others))
}

// Forget drops what the edge holds and knows of a key that the upstream has deleted.
func (e *Edge) Forget(db int, key *engine.Key) {
	var tx engine.Tx
	e.locked(&tx, key.Shards(), func() {
		tx.Delete(db, key)
		sh := &e.shards[key.Shard()]
		e.forget(sh.quotas[key.Hash()], sh.usage[key.Hash()], func(s *subject) bool { return s.isOn(db, key) })
	})
}

// ForgetDatabase is Forget for all of a database's keys.
func (e *Edge) ForgetDatabase(db int) {
	var tx engine.Tx
	e.locked(&tx, engine.AllShards, func() {
		tx.Flush(db)
		inDatabase := func(s *subject) bool { return s.DB == db }
		for i := range e.shards {
			for _, quotas := range e.shards[i].quotas {
				e.forget(quotas, nil, inDatabase)
			}
			for _, usage := range e.shards[i].usage {
				e.forget(nil, usage, inDatabase)
			}
		}
	})
}

func (e *Edge) forget(quotas []*localQuota, usage []*unreported, gone func(*subject) bool) {
	for _, q := range quotas {
		if gone(&q.subject) {
			q.held = 0
			q.forgetDenial()
		}
	}
	for _, u := range usage {
		if gone(&u.subject) {
			u.reset()
			e.recount(u)
		}
	}
}
