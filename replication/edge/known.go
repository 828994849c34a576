package edge

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

// The store's state of a concurrency limit has the leases that were taken through this edge, and one more for all others.
// No call can name that one, since an id is never empty.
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
	rest := limiter.Limit{Algorithm: limiter.Concurrency, Period: others.End - now.Mono}
	return rest.Charge(own, now, &limiter.Demand{Cost: others.Cost, Lease: othersLease}, nil)
}

// learn records how the upstream says a limit stands, in answer to a trip.
func (e *Edge) learn(t *trip, s *stake, d *engine.Decision) {
	tx, spare := &t.tx, t.spare[:0]
	l, now, used := &s.limit, tx.Clocks(), d.Limit-d.Remaining
	if d.Limit != l.Max {
		return // the upstream has newer policies
	}
	if a := e.shards[s.Key.Shard()].accounts.find(&s.StateName); a != nil && t.sequence >= a.learned {
		a.used, a.resetAt = used, t.sent+d.Reset
		a.learned = t.sequence
	}
	if l.Algorithm != limiter.Concurrency || used == 0 {
		tx.SetState(&s.StateName, l.Likeness(used, d.Reset, now, spare))
		return
	}
	own, _ := withoutOthers(tx.State(&s.StateName), now)
	if s.charged {
		own = l.Charge(own, now, &s.demand, nil)
	}
	tx.SetState(&s.StateName, withOthers(own, now, limiter.HeldLease{Cost: used - l.Usage(own, now), End: now.Mono + d.Reset}))
}

// Forget drops what the edge holds and knows of a key that the upstream has deleted.
func (e *Edge) Forget(db int, key *engine.Key) {
	var tx engine.Tx
	e.locked(&tx, key.Shards(), func() {
		tx.Delete(db, key)
		sh := &e.shards[key.Shard()]
		e.forget(sh.accounts[key.Hash()], sh.debts[key.Hash()], func(s *subject) bool { return s.isOn(db, key) })
	})
}

// ForgetDatabase is Forget for all of a database's keys.
func (e *Edge) ForgetDatabase(db int) {
	var tx engine.Tx
	e.locked(&tx, engine.AllShards, func() {
		tx.Flush(db)
		inDatabase := func(s *subject) bool { return s.DB == db }
		for i := range e.shards {
			for _, accounts := range e.shards[i].accounts {
				e.forget(accounts, nil, inDatabase)
			}
			for _, debts := range e.shards[i].debts {
				e.forget(nil, debts, inDatabase)
			}
		}
	})
}

func (e *Edge) forget(accounts []*account, debts []*debt, gone func(*subject) bool) {
	for _, a := range accounts {
		if gone(&a.subject) {
			a.held, a.refusedUntil, a.starved = 0, 0, false
		}
	}
	for _, d := range debts {
		if gone(&d.subject) {
			d.reset()
			e.recount(d)
		}
	}
}
