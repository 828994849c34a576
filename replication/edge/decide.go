package edge

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/replication/backend"
)

// errUnanswered marks a call that the upstream has not answered.
var errUnanswered = errors.New("no answer")

func (e *Edge) countAnswer(r *decide.Request, source Source) {
	e.shards[r.Keys[0].Shard()].answers[source].Add(1)
}

// TryDecide decides a request if that takes no waiting. Otherwise the caller must pass it to DecideAll.
func (e *Edge) TryDecide(r *decide.Request, d *decide.Decision) (decided bool, err error) {
	tx := e.Decider.Lock(r)
	defer tx.End()
	if !e.IsConnected(r.Shards()) {
		return true, e.fallBack(tx, r, d)
	}
	if r.Action == limiter.Release {
		return false, nil
	}
	claims, err := e.Decider.Claims(tx, r)
	switch {
	case err != nil:
		return false, nil // the error is the upstream's to give, since it may know a policy that the edge does not yet
	case e.recall(r, d):
		e.countAnswer(r, FromFallback)
		return true, nil
	case !e.quotasSuffice(r, claims, true):
		return false, nil
	}
	e.countAnswer(r, FromAllowance)
	return true, r.DecideBy(quotaLedger{Edge: e}, d)
}

// recall answers the retry of a call that the edge may have decided alone, which the upstream does not remember.
func (e *Edge) recall(r *decide.Request, d *decide.Decision) bool {
	fellBackLately := func(k engine.Key) bool { return r.At.Mono < e.shards[k.Shard()].lastFallback+decide.IDLifetime }
	return r.ID() != nil && slices.ContainsFunc(r.Keys, fellBackLately) && r.Recall(d)
}

// DecideAll has the upstream decide calls, in order and in one batch. Those that it does not answer in time fall back.
func (e *Edge) DecideAll(calls []*backend.Call) {
	b := e.newBatch()
	// A call may be decided from local quota ahead of earlier ones that only take, but not ahead of a refund or the like. ordered
	// has the shards on which it may not.
	var ordered engine.ShardSet
	for _, call := range calls {
		r := call.Request
		mustWait := ordered&r.Shards() != 0
		if !call.Tried && !mustWait {
			var decided bool
			if decided, call.Err = e.TryDecide(r, call.Decision); decided {
				continue
			}
		}
		if mustWait || r.Action != limiter.Take {
			ordered |= r.Shards()
		}
		call.Err = errUnanswered
		if e.IsConnected(r.Shards()) {
			e.enqueue(b, call, !call.Tried && mustWait)
		}
	}
	late := e.exchange(b)
	for _, call := range calls {
		if errors.Is(call.Err, errUnanswered) {
			call.Err = e.lockAndFallBack(call.Request, call.Decision)
		}
	}
	if late == nil {
		return
	}
	// The late answers must not touch the calls, so what they need of the fallback's decisions is noted now.
	for i := range b.items {
		it := &b.items[i]
		it.counted = e.Fallback == Local && it.kind == clientCall && it.call.Err == nil && it.call.Decision.Allowed
	}
	go e.awaitLateAnswers(b, late)
}

// enqueue adds a call to a batch, with the returns that must precede it and the queries that follow it. untried says that
// TryDecide has not seen the call, which may therefore be a retry that only the edge remembers.
func (e *Edge) enqueue(b *batch, call *backend.Call, untried bool) {
	r := call.Request
	tx := e.Decider.Lock(r)
	defer tx.End()
	if r.Action == limiter.Release {
		b.addCall(call, nil)
		return
	}
	claims, err := e.Decider.Claims(tx, r) // the upstream gives the error
	if untried && err == nil && e.recall(r, call.Decision) {
		e.countAnswer(r, FromFallback)
		call.Err = nil
		return
	}
	e.resetQuotas(r.Action, claims)
	for i := range claims {
		c := &claims[i]
		if q := e.quotaOf(c); q != nil && c.Applies() {
			c.Entry = q
			// The call must not be denied for want of units that lie here.
			if q.held < c.Demand.Cost || q.limit.Max-q.used < q.held+c.Demand.Cost {
				q.drain(b.addReturn)
			}
		}
	}
	first := b.addCall(call, claims)
	for i := range claims {
		c := &claims[i]
		q, _ := c.Entry.(*localQuota)
		switch {
		case q == nil:
		case lowersUsage(r.Action):
			q = nil
		case q.asking || q.covers(c.Demand.Cost) && q.held > q.lowWater:
			continue // the edge is kept up to date on it
		}
		// The decision shows how one limit stands, unless it is an earlier one's repeat. For more, the edge has to ask.
		mayBeRepeat := c.ID != nil && !c.Limit.HoldsLeases()
		if c.Applies() && (q != nil || len(claims) > 1 || c.Mode != policy.Enforce || mayBeRepeat) {
			b.addQuery(first+i, q, r.At.Mono)
		}
	}
}

func (e *Edge) lockAndFallBack(r *decide.Request, d *decide.Decision) error {
	r.At = e.Store.Now()
	tx := e.Decider.Lock(r)
	defer tx.End()
	return e.fallBack(tx, r, d)
}

// fallBack decides without the upstream. Under Local it spends what is left of the local quotas, and then the edge's shares.
func (e *Edge) fallBack(tx *engine.Tx, r *decide.Request, d *decide.Decision) error {
	e.countAnswer(r, FromFallback)
	e.shards[r.Keys[0].Shard()].lastFallback = r.At.Mono
	if r.Action == limiter.Release {
		*d = decide.Decision{Allowed: e.release(tx, r, false)}
		return nil
	}
	claims, err := e.Decider.Claims(tx, r)
	switch {
	case errors.Is(err, policy.ErrUnknown) && e.settings.version.Load() == nil:
		return errNoPolicies
	case err != nil:
		return err
	case e.Fallback != Local:
		return r.DecideBy(fixedLedger{denies: e.Fallback == Deny}, d)
	case e.quotasSuffice(r, claims, false):
		return r.DecideBy(quotaLedger{Edge: e}, d)
	}
	e.resetQuotas(r.Action, claims)
	for i := range claims {
		if c := &claims[i]; c.Applies() {
			c.Entry = e.usageOf(r, c)
		}
	}
	err = r.DecideBy(shareLedger{e}, d)
	if rest := r.RestOfRefund(); rest != nil {
		e.passOnRefund(rest)
	}
	return err
}
