package edge

import (
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

func applies(c engine.Claim) bool { return c.Mode != policy.Off }

// accountsSuffice counts the call towards its limits' heat, gives each claim its account, and says whether these can decide it.
func (e *Edge) accountsSuffice(r *engine.Request, claims []engine.Claim, canAsk bool) bool {
	if r.HasID() || r.Action == limiter.Refund || r.Action == limiter.Clear {
		return !slices.ContainsFunc(claims, applies)
	}
	// Units are worth borrowing only for a call that they could decide alone.
	worthLoans := r.Action != limiter.Peek
	for i := range claims {
		c := &claims[i]
		if c.Mode == policy.Off {
			continue
		}
		a := e.accountOf(c)
		if a == nil && c.Limit.Lends() {
			a = e.openIfHot(c)
		}
		worthLoans = worthLoans && a != nil && c.Demand.Cost <= c.Limit.Max/minCallsInLimit
		if a != nil {
			c.Entry = a
		}
	}
	now, settled, denied := r.At.Mono, true, false
	for i := range claims {
		c := &claims[i]
		a, hot := c.Entry.(*account)
		if !hot {
			settled = settled && c.Mode == policy.Off
			continue
		}
		cost := c.Demand.Cost
		a.calls.add(1, now)
		if worthLoans {
			a.demand.add(cost, now)
		}
		switch {
		case a.covers(cost):
		case a.refuses(cost, now) && r.Action != limiter.Force:
			denied = denied || c.Mode == policy.Enforce
		default:
			// One caller asks for all.
			settled = false
			if a.starved && canAsk && worthLoans {
				a.holdOff(cost, now)
			}
		}
	}
	return settled || denied
}

// resetAccounts makes the accounts heed a refund or a CLEAR.
func (e *Edge) resetAccounts(action limiter.Action, claims []engine.Claim) {
	for i := 0; i < len(claims) && (action == limiter.Refund || action == limiter.Clear); i++ {
		if a := e.accountOf(&claims[i]); a != nil {
			a.refusedUntil, a.starved = 0, false
			if action == limiter.Clear {
				a.held = 0
			}
		}
	}
}

// allowances is the ledger of a call that accountsSuffice for.
type allowances struct{ *Edge }

func (allowances) Assess(c *engine.Claim, _ limiter.Action, d *limiter.Demand, out *limiter.Standing) {
	now := c.Tx.Clocks()
	a, hot := c.Entry.(*account)
	if !hot {
		// Another limit denies the call, and this one matters only if its wait is longer.
		c.Limit.Assess(c.Tx.State(&c.StateName), now, d, out)
		return
	}
	var known limiter.Standing
	if d.Cost > a.held {
		c.Limit.Assess(c.Tx.State(&c.StateName), now, &limiter.Demand{Cost: d.Cost - a.held}, &known)
	}
	*out = limiter.Standing{Used: max(0, a.used-a.held), Reset: max(0, a.resetAt-now.Mono), Wait: known.Wait}
	if c.Limit.Algorithm == limiter.TokenBucket {
		out.Reset = max(0, out.Reset-a.refillTime(a.held))
	}
	switch {
	case d.Cost > c.Limit.Max:
		out.Wait = limiter.Never
	case d.Cost > a.held && a.refuses(d.Cost, now.Mono):
		if d.Cost == a.refusedCost {
			out.Wait = 0 // the upstream's own word is better than the likeness
		}
		out.Used, out.Wait = max(out.Used, c.Limit.Max-d.Cost+1), max(out.Wait, a.retryAt-now.Mono)
		out.Reset = max(out.Reset, out.Wait)
	}
}

func (allowances) Admit(*engine.Claim, *limiter.Standing) error { return nil }

func (l allowances) Apply(c *engine.Claim, _ limiter.Action, d *limiter.Demand, standing *limiter.Standing) {
	a := c.Entry.(*account)
	a.held, standing.Used = a.held-d.Cost, standing.Used+d.Cost
	if c.Limit.Algorithm == limiter.TokenBucket {
		standing.Reset += a.refillTime(d.Cost)
	}
	if a.held <= a.lowWater && !a.asking && !a.starved && !l.IsDark(a.Key.Shards()) {
		t := l.newTrip()
		t.addAsk(&a.subject, a, d.Cost, c.Tx.Clocks().Mono)
		l.borrowing.Go(func() { l.travel(t) })
	}
}
