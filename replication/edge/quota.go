package edge

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

const (
	// A starved quota asks at least once in callsPerRequest calls, and every maxPace.
	callsPerRequest = 128
	maxPace         = 250 * limiter.Millisecond
	// quotaSize is what a local quota takes beyond its name.
	quotaSize = 500
)

// localQuota is what the edge may decide by itself on one hot limit. Its times are monotonic.
type localQuota struct {
	subject
	calls, demand meter

	// held is the units that the upstream has granted and no call has used. More are asked for once it is down to lowWater.
	held, lowWater int64
	heldUntil      limiter.Micros
	// grants are those that the held units come from, the oldest first, which is the order in which they are used.
	grants []grant
	// used, which includes held, and resetAt are as the upstream last gave them.
	used    int64
	resetAt limiter.Micros
	// learned is the sequence of the batch whose answer gave them. Answers may be taken in out of order.
	learned int64

	// A call of at least refusedCost is denied here until refusedUntil, and told to come back at retryAt.
	refusedCost           int64
	refusedUntil, retryAt limiter.Micros
	// starved says that calls want more than the limit refills. Asking for each unit as it comes would take a request for each, so
	// the quota asks at a pace, and denies in between.
	starved bool
	pace    limiter.Micros
	// asking says that a grant is being asked for, and closed that the quota is no longer in use.
	asking, closed bool
}

type grant struct {
	units   int64
	receipt decide.Receipt
}

func (q *localQuota) covers(cost int64) bool { return q.held > 0 && q.held >= cost }

func (q *localQuota) refuses(cost int64, now limiter.Micros) bool {
	return now < q.refusedUntil && cost >= max(1, q.refusedCost)
}

func (q *localQuota) forgetDenial() {
	q.refusedUntil = 0
	q.starved = false
}

func (q *localQuota) isCold(now limiter.Micros) bool {
	q.calls.add(0, now)
	return q.calls.present+q.calls.previous < hotCalls/2
}

// holdOff denies calls of that cost until it is time to ask again.
func (q *localQuota) holdOff(cost int64, from limiter.Micros) {
	if cost == 0 {
		return
	}
	q.refusedCost = cost
	q.refusedUntil = max(q.refusedUntil, from+q.pace)
	q.retryAt = max(q.retryAt, q.refusedUntil)
}

// adjustPace slows the pace for as long as what refills meanwhile fits well into one grant.
func (q *localQuota) adjustPace(granted int64) {
	switch most := remote.MaxGrant(&q.limit); {
	case !q.starved:
		q.pace = q.limit.Span() / 16
	case granted < most/2:
		q.pace += q.pace / 4
	case granted > most/4*3:
		q.pace -= q.pace / 4
	}
	recentCalls := limiter.Micros(max(1, q.calls.present, q.calls.previous))
	q.pace = min(q.pace, maxPace, q.limit.Span()/4, callsPerRequest*remote.GrantHorizon/recentCalls)
}

// trimGrants reduces the grants to what is left of each.
func (q *localQuota) trimGrants() {
	left := q.held
	for i := range slices.Backward(q.grants) {
		q.grants[i].units = min(q.grants[i].units, left)
		left -= q.grants[i].units
	}
	q.grants = slices.DeleteFunc(q.grants, func(g grant) bool { return g.units == 0 })
}

// drain empties the quota, and hands send the calls that return its units.
func (q *localQuota) drain(send func(call []byte)) {
	q.trimGrants()
	for _, g := range q.grants {
		send(q.returnOf(g))
	}
	q.used -= q.held
	q.held = 0
	q.grants = nil
}

// returnOf returns the call that gives a grant's units back.
func (s *subject) returnOf(g grant) []byte {
	return remote.AppendOperation(nil, s.DB, limiter.Refund, s.term(0), &remote.Cancel{Receipt: g.receipt, Units: g.units})
}

func (e *Edge) giveBack(q *localQuota) { q.drain(e.returns.add) }

// receive takes the answer to a request for a grant, made for calls of that cost. Its times count from when that was sent, so
// that none ends late.
func (e *Edge) receive(q *localQuota, g *remote.Grant, a *remote.Answer, cost int64, sent, now limiter.Micros) {
	if now >= q.heldUntil {
		e.giveBack(q)
	}
	q.lowWater = -1
	if g.Units > 0 {
		q.trimGrants()
		q.grants = append(q.grants, grant{g.Units, bytes.Clone(a.Receipt)})
		q.held += g.Units
		q.heldUntil = sent + g.Lasts
		q.lowWater = q.held / 4
	}
	if q.closed {
		e.giveBack(q)
	}
	d := &a.Decision
	q.refusedUntil = 0
	q.retryAt = 0
	if d.Wait > 0 && !d.Allowed {
		q.refusedCost = cost
		q.refusedUntil = sent + min(d.Wait, remote.GrantLifetime)
		q.retryAt = sent + d.Wait
	}
	q.adjustPace(g.Units)
	// A fixed window has no refill to wait for.
	q.starved = g.Short && (q.starved || !d.Allowed) && !q.limit.Closes()
	if q.starved {
		q.holdOff(cost, sent)
	}
}

// quotaOf returns the local quota of a claim, or nil. It is up to date with the time and the claim's numbers.
func (e *Edge) quotaOf(c *decide.Claim) *localQuota {
	q := e.shards[c.Key.Shard()].quotas.find(&c.StateName)
	switch {
	case q == nil:
	case q.limit != *c.Limit:
		e.giveBack(q)
		q.limit = *c.Limit
		q.forgetDenial()
	case q.held > 0 && c.Tx.Now().Mono >= q.heldUntil:
		e.giveBack(q)
	}
	return q
}

// openIfHot counts a call on a limit without a local quota, and returns a new one if that makes it hot.
func (e *Edge) openIfHot(c *decide.Claim) *localQuota {
	sh := &e.shards[c.Key.Shard()]
	now := c.Tx.Now().Mono
	if !sh.heat.note(&c.StateName, now) || !e.takesUnder(tenthsForQuotas) {
		return nil
	}
	q := &localQuota{}
	q.subject, _ = copySubject(&c.StateName, c.Limit, nil)
	q.calls.add(hotCalls-1, now)
	sh.quotas.add(q)
	e.hotLimits.Add(1)
	e.count(quotaSize + q.textSize())
	return q
}

// sweepQuotas gives back the grants that have run out, and closes the quotas that have cooled: at a stop, all.
func (e *Edge) sweepQuotas() {
	var tx engine.Tx
	for i := 0; i < len(e.shards) && e.hotLimits.Load() > 0; i++ {
		e.locked(&tx, 1<<i, func() {
			now := tx.Now().Mono
			e.shards[i].quotas.removeIf(func(q *localQuota) bool {
				q.closed = q.isCold(now) || e.stopping.Load()
				if q.closed || now >= q.heldUntil {
					e.giveBack(q)
				}
				if q.closed {
					e.hotLimits.Add(-1)
					e.count(-quotaSize - q.textSize())
				}
				return q.closed
			})
		})
	}
}
