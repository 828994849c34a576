package edge

import (
	"slices"

	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// minCallsInLimit is how many calls of a cost a limit must have room for before units are granted. Smaller limits stay exact.
const minCallsInLimit = 100

func lowersUsage(action limiter.Action) bool {
	return action == limiter.Refund || action == limiter.Clear
}

// quotasSuffice counts the call towards its limits' heat, gives each claim its local quota, and says whether these can decide it.
// canAsk says that the caller will ask the upstream if they cannot.
func (e *Edge) quotasSuffice(r *decide.Request, claims []decide.Claim, canAsk bool) bool {
	if r.ID() != nil || lowersUsage(r.Action) {
		return !slices.ContainsFunc(claims, func(c decide.Claim) bool { return c.Applies() })
	}
	// A grant is worth having only for a call that grants could decide alone.
	worthGrants := r.Action != limiter.Peek
	for i := range claims {
		c := &claims[i]
		if !c.Applies() {
			continue
		}
		q := e.quotaOf(c)
		if q == nil && c.Limit.CanGrantAhead() {
			q = e.openIfHot(c)
		}
		worthGrants = worthGrants && q != nil && c.Demand.Cost <= c.Limit.Max/minCallsInLimit
		if q != nil {
			c.Entry = q
		}
	}
	now := r.At.Mono
	var undecided, denied bool
	for i := range claims {
		c := &claims[i]
		q, hot := c.Entry.(*localQuota)
		if !hot {
			undecided = undecided || c.Applies()
			continue
		}
		cost := c.Demand.Cost
		q.calls.add(1, now)
		if worthGrants {
			q.demand.add(cost, now)
		}
		switch {
		case q.covers(cost):
		case q.refuses(cost, now) && r.Action != limiter.Force:
			denied = denied || c.Mode == policy.Enforce
		default:
			// One caller asks for all.
			undecided = true
			if q.starved && canAsk && worthGrants {
				q.holdOff(cost, now)
			}
		}
	}
	return denied || !undecided
}

// resetQuotas makes the local quotas heed a refund or a CLEAR.
func (e *Edge) resetQuotas(action limiter.Action, claims []decide.Claim) {
	for i := 0; i < len(claims) && lowersUsage(action); i++ {
		if q := e.quotaOf(&claims[i]); q != nil {
			q.forgetDenial()
			if action == limiter.Clear {
				q.held = 0
			}
		}
	}
}

// quotaLedger decides a call that quotasSuffice for.
type quotaLedger struct {
	noReceipts
	*Edge
}

func (quotaLedger) Assess(c *decide.Claim, _ limiter.Action, d *limiter.Demand, out *limiter.Standing) {
	now := c.Tx.Clocks()
	q, hot := c.Entry.(*localQuota)
	if !hot {
		// Another limit denies the call, and this one matters only if its wait is longer.
		c.Limit.Assess(estimateOf(c.Tx, &c.StateName), now, d, out)
		return
	}
	var estimated limiter.Standing
	if d.Cost > q.held {
		c.Limit.Assess(estimateOf(c.Tx, &c.StateName), now, &limiter.Demand{Cost: d.Cost - q.held}, &estimated)
	}
	*out = limiter.Standing{
		Used:  max(0, q.used-q.held),
		Reset: max(0, q.resetAt-now.Mono-c.Limit.RefillTime(q.held)),
		Wait:  estimated.Wait,
	}
	switch {
	case d.Cost > c.Limit.Max:
		out.Wait = limiter.Never
	case d.Cost > q.held && q.refuses(d.Cost, now.Mono):
		if d.Cost == q.refusedCost {
			out.Wait = 0 // the upstream's own word is better than the estimate
		}
		out.Used = max(out.Used, c.Limit.Max-d.Cost+1)
		out.Wait = max(out.Wait, q.retryAt-now.Mono)
		out.Reset = max(out.Reset, out.Wait)
	}
}

func (l quotaLedger) Apply(c *decide.Claim, _ limiter.Action, d *limiter.Demand, standing *limiter.Standing) limiter.Receipt {
	q := c.Entry.(*localQuota)
	q.held -= d.Cost
	standing.Used += d.Cost
	standing.Reset += c.Limit.RefillTime(d.Cost)
	if q.held <= q.lowWater && !q.asking && !q.starved && l.IsConnected(q.Key.Shards()) {
		b := l.newBatch()
		b.addQuery(b.addSnapshot(&q.StateName, &q.limit, *d, policy.Enforce), q, c.Tx.Now().Mono)
		l.refilling.Go(func() { l.refill(b) })
	}
	return limiter.Receipt{}
}
