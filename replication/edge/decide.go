package edge

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/replication/backend"
)

// Call is a request on its way through DecideAll.
type Call = backend.Call

// errUnanswered marks a call that the upstream has not answered.
var errUnanswered = errors.New("no answer")

// Decide decides a request, here if it can.
func (e *Edge) Decide(r *engine.Request, d *engine.Decision) error {
	if decided, err := e.TryDecide(r, d); decided {
		return err
	}
	call := Call{Request: r, Decision: d}
	e.DecideAll([]*Call{&call})
	return call.Err
}

// IsDark says whether any of those shards goes without the upstream.
func (e *Edge) IsDark(shards engine.ShardSet) bool { return engine.ShardSet(e.dark.Load())&shards != 0 }

func (e *Edge) countAnswer(r *engine.Request, source Source) {
	e.shards[r.Keys[0].Shard()].answers[source].Add(1)
}

// TryDecide decides a request if that takes no waiting. Otherwise the caller must pass it to DecideAll.
func (e *Edge) TryDecide(r *engine.Request, d *engine.Decision) (decided bool, err error) {
	tx := e.Store.Lock(r)
	defer tx.End()
	if e.IsDark(r.Shards()) {
		return true, e.fallBack(tx, r, d)
	}
	if r.Errand != nil {
		return false, nil
	}
	// An error is the upstream's to give, since it may know a policy that the edge does not yet.
	claims, err := tx.Claims(r)
	if err == nil && r.HasID() && e.wasDarkLately(r) && tx.Recall(r, d) {
		e.countAnswer(r, FromFallback)
		return true, nil
	}
	if err != nil || !e.accountsSuffice(r, claims, true) {
		return false, nil
	}
	e.countAnswer(r, FromAllowance)
	return true, tx.DecideBy(allowances{e}, r, d)
}

// wasDarkLately says whether the request may be the retry of one that only the edge remembers.
func (e *Edge) wasDarkLately(r *engine.Request) bool {
	return slices.ContainsFunc(r.Keys, func(k engine.Key) bool { return r.At.Mono < e.shards[k.Shard()].lastFallback+engine.IDLifetime })
}

// fallBack decides without the upstream.
func (e *Edge) fallBack(tx *engine.Tx, r *engine.Request, d *engine.Decision) error {
	e.countAnswer(r, FromFallback)
	e.shards[r.Keys[0].Shard()].lastFallback = r.At.Mono
	if r.Errand != nil {
		*d = engine.Decision{Allowed: e.release(tx, r, true)}
		return nil
	}
	claims, err := tx.Claims(r)
	switch {
	case errors.Is(err, policy.ErrUnknown) && e.settings.version.Load() == nil:
		return errNoPolicies
	case err != nil:
		return err
	case e.Fallback != Local:
		return tx.DecideBy(blanket(e.Fallback), r, d)
	case e.accountsSuffice(r, claims, false):
		return tx.DecideBy(allowances{e}, r, d)
	}
	e.resetAccounts(r.Action, claims)
	for i := range claims {
		if c := &claims[i]; c.Mode != policy.Off {
			c.Entry = e.debtOf(c)
		}
	}
	return tx.DecideBy(shares{e}, r, d)
}

// DecideAll has the upstream decide calls, in order and in one trip. Those that it does not answer in time fall back.
func (e *Edge) DecideAll(calls []*Call) {
	t := e.newTrip()
	for _, call := range calls {
		call.Err = errUnanswered
		if !e.IsDark(call.Request.Shards()) {
			e.board(t, call)
		}
	}
	e.travel(t)
	for _, call := range calls {
		if r := call.Request; call.Err != errUnanswered {
			e.countAnswer(r, FromUpstream)
		} else {
			r.At = e.Store.Now()
			call.Err = e.lockAndFallBack(r, call.Decision)
		}
	}
}

func (e *Edge) lockAndFallBack(r *engine.Request, d *engine.Decision) error {
	tx := e.Store.Lock(r)
	defer tx.End()
	return e.fallBack(tx, r, d)
}

// board adds a call to a trip, with the errands that go with it.
func (e *Edge) board(t *trip, call *Call) {
	r := call.Request
	tx := e.Store.Lock(r)
	defer tx.End()
	if r.Errand != nil {
		t.addCall(call, nil)
		return
	}
	claims, _ := tx.Claims(r) // the upstream gives the error
	e.resetAccounts(r.Action, claims)
	for i := range claims {
		c := &claims[i]
		if a := e.accountOf(c); a != nil && c.Mode != policy.Off {
			// The call must not be denied for want of units that lie here.
			c.Entry = a
			if a.held > 0 && (a.held < c.Demand.Cost || a.limit.Max-a.used < a.held+c.Demand.Cost) {
				t.addReturn(a.takeHeld())
			}
		}
	}
	t.addCall(call, claims)
	for i := range claims {
		c := &claims[i]
		a, _ := c.Entry.(*account)
		switch {
		case a == nil:
		case r.Action == limiter.Refund || r.Action == limiter.Clear:
			a = nil
		case a.asking || a.covers(c.Demand.Cost) && a.held > a.lowWater:
			continue // the edge is kept up to date on it
		}
		// The decision shows how one limit stands, unless it is an earlier one's repeat. For more, the edge has to ask.
		mayBeRepeat := c.ID != nil && c.Limit.Algorithm != limiter.Concurrency
		if c.Mode != policy.Off && (a != nil || len(claims) > 1 || c.Mode != policy.Enforce || mayBeRepeat) {
			t.addAskFor(i, a, r.At.Mono)
		}
	}
}
