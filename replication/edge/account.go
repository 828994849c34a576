package edge

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

const (
	// minCallsInLimit is how many calls of a cost a limit must have room for before units are borrowed. Smaller limits stay exact.
	minCallsInLimit = 100
	// A starved account asks at least once in callsPerAsk calls, and every maxPace.
	callsPerAsk = 128
	maxPace     = 250 * limiter.Millisecond
	accountSize = 400
)

// account is the edge's standing with the upstream on one hot limit. Its times are monotonic.
type account struct {
	subject
	calls, demand meter

	// held is the units that the upstream has charged and no call has used.
	held, lowWater int64
	heldUntil      limiter.Micros
	chargedAt      limiter.Micros
	tenure         uint64
	// used, which includes held, and resetAt are as the upstream last gave them.
	used    int64
	resetAt limiter.Micros
	// learned is the sequence of the request whose answer gave them. Answers may be taken in out of order.
	learned int64

	// A call of at least refusedCost is denied here until refusedUntil, and told to come back at retryAt.
	refusedCost           int64
	refusedUntil, retryAt limiter.Micros
	// starved says that calls want more than the limit refills. Asking for each unit as it comes would take a request for each, so
	// the account asks at a pace, and denies in between.
	starved bool
	pace    limiter.Micros
	// asking says that a loan is being asked for, and closed that the account is no longer in use.
	asking, closed bool
}

func (a *account) covers(cost int64) bool { return a.held > 0 && a.held >= cost }

func (a *account) refuses(cost int64, now limiter.Micros) bool {
	return now < a.refusedUntil && cost >= max(1, a.refusedCost)
}

// refillTime returns about how long a bucket takes to refill that many units.
func (a *account) refillTime(units int64) limiter.Micros {
	return limiter.Micros(float64(units) * float64(a.limit.Period) * float64(a.limit.Rate.Scale) / float64(a.limit.Rate.Units))
}

func (a *account) isCold(now limiter.Micros) bool {
	a.calls.add(0, now)
	return a.calls.present+a.calls.previous < hotCalls/2
}

// holdOff denies calls of that cost until it is time to ask again.
func (a *account) holdOff(cost int64, from limiter.Micros) {
	if cost == 0 {
		return
	}
	a.refusedCost, a.refusedUntil = cost, max(a.refusedUntil, from+a.pace)
	a.retryAt = max(a.retryAt, a.refusedUntil)
}

// adjustPace slows the pace for as long as what refills meanwhile fits well into one loan.
func (a *account) adjustPace(lent int64) {
	switch most := engine.MaxLoan(&a.limit); {
	case !a.starved:
		a.pace = a.limit.Span() / 16
	case lent < most/2:
		a.pace += a.pace / 4
	case lent > most/4*3:
		a.pace -= a.pace / 4
	}
	a.pace = min(a.pace, maxPace, a.limit.Span()/4, callsPerAsk*engine.LoanHorizon/limiter.Micros(max(1, a.calls.present, a.calls.previous)))
}

// ask returns the errand that tops the account up.
func (a *account) ask(now limiter.Micros) engine.Errand {
	a.asking = true
	return engine.Errand{Task: engine.Borrow, Units: a.demand.recent(now), Held: a.held, Scarce: a.starved}
}

// receive takes the answer to an ask for calls of that cost. Its times count from when it was sent, so that none ends late.
func (e *Edge) receive(a *account, loan *engine.Errand, d *engine.Decision, cost int64, sent, now limiter.Micros) {
	if now >= a.heldUntil || loan.Tenure != a.tenure {
		e.giveBack(a)
	}
	a.lowWater = -1
	if loan.Units > 0 {
		a.held, a.heldUntil, a.chargedAt, a.tenure = a.held+loan.Units, sent+loan.Lasts, loan.ChargedAt, loan.Tenure
		a.lowWater = a.held / 4
	}
	if a.closed {
		e.giveBack(a)
	}
	a.refusedUntil, a.retryAt = 0, 0
	if d.Wait > 0 && !d.Allowed {
		a.refusedCost, a.refusedUntil, a.retryAt = cost, sent+min(d.Wait, engine.LoanLifetime), sent+d.Wait
	}
	a.adjustPace(loan.Units)
	// A fixed window has no refill to wait for.
	a.starved = loan.Short && (a.starved || !d.Allowed) && a.limit.Algorithm != limiter.FixedWindow
	if a.starved {
		a.holdOff(cost, sent)
	}
}

// accountOf returns the account of a claim, or nil. It is up to date with the time and the claim's numbers.
func (e *Edge) accountOf(c *engine.Claim) *account {
	a := e.shards[c.Key.Shard()].accounts.find(&c.StateName)
	switch {
	case a == nil:
	case a.limit != *c.Limit:
		e.giveBack(a)
		a.limit, a.refusedUntil, a.starved = *c.Limit, 0, false
	case c.Tx.Clocks().Mono >= a.heldUntil:
		e.giveBack(a)
	}
	return a
}

// openIfHot counts a call on a limit without an account, and returns a new one if that makes it hot.
func (e *Edge) openIfHot(c *engine.Claim) *account {
	sh, now := &e.shards[c.Key.Shard()], c.Tx.Clocks().Mono
	if !sh.heat.note(&c.StateName, now) || !e.takesUnder(1) {
		return nil
	}
	a := &account{}
	a.subject, _ = copySubject(&c.StateName, c.Limit, nil)
	a.calls.add(hotCalls-1, now)
	sh.accounts.add(a)
	e.accounts.Add(1)
	e.count(accountSize + a.textSize())
	return a
}

// sweepAccounts gives back the loans that have run out, and closes the accounts that have cooled: at a stop, all.
func (e *Edge) sweepAccounts() {
	var tx engine.Tx
	for i := 0; i < len(e.shards) && e.accounts.Load() > 0; i++ {
		e.locked(&tx, 1<<i, func() {
			now := tx.Clocks().Mono
			e.shards[i].accounts.removeIf(func(a *account) bool {
				a.closed = a.isCold(now) || e.stopping.Load()
				if a.closed || now >= a.heldUntil {
					e.giveBack(a)
				}
				if a.closed {
					e.accounts.Add(-1)
					e.count(-accountSize - a.textSize())
				}
				return a.closed
			})
		})
	}
}
