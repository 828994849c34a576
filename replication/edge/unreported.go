package edge

import (
	"bytes"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// What unreported usage, and a lease's id in it, take beyond their bytes.
const unreportedSize, idSize = 448, 64

// unreported is a limit that the edge has changed without the upstream.
//
// The edge assumes that every other edge does as it does. So it charges each cost to the estimated state once for each edge, which
// leaves it its share of what was left and of the refill. It also keeps a baseline, the state from before, which gets no charges.
// It reports the difference, divided again. Time takes the same from both, so usage that has run out is never reported.
//
// Leases are renewed by name, and cannot be multiplied. For them the state has only this edge's, under a smaller limit.
type unreported struct {
	subject
	edges           int64
	state, baseline limiter.State
	// refunded is what refunds would have taken off the state had it been higher. It counts until refundedUntil.
	refunded      int64
	refundedUntil limiter.Deadline
	// cleared says that all of the baseline is to be refunded. A CLEAR itself, sent late, would wipe out what others have used since.
	cleared bool
	// reportedAt is the monotonic time of the last report.
	reportedAt limiter.Micros

	// Until others ends, this edge's leases may add up to room.
	others limiter.HeldLease
	room   int64
	// leases has the ids of those to report, with true for those that the upstream may know.
	leases map[string]bool
	idText int

	// size is 0 until it is in its shard's index. listed says that it waits for a report.
	size   int
	listed bool
}

func ceilDiv(n, by int64) int64 {
	if n > 0 {
		return (n-1)/by + 1
	}
	return n / by
}

func clone(s limiter.State) limiter.State {
	return limiter.State{Deadline: s.Deadline, Body: bytes.Clone(s.Body)}
}

// expire drops the states that are as new by now.
func (u *unreported) expire(now *limiter.Now) {
	if u.state.Deadline.Left(now) <= 0 {
		u.state = limiter.State{}
	}
	if u.baseline.Deadline.Left(now) <= 0 {
		u.baseline = limiter.State{}
		u.cleared = false
	}
	if u.refundedUntil.Left(now) <= 0 {
		u.refunded = 0
	}
}

func (u *unreported) reset() {
	*u = unreported{subject: u.subject, edges: u.edges, size: u.size, listed: u.listed}
}

func (u *unreported) used(s limiter.State, now *limiter.Now) int64 {
	var standing limiter.Standing
	u.limit.Assess(s, now, &limiter.Demand{}, &standing)
	return standing.Used
}

// units returns how many to report, which is negative for a refund.
func (u *unreported) units(now *limiter.Now) int64 {
	present := u.used(u.state, now) - u.refunded
	before := u.used(u.baseline, now)
	if u.cleared {
		return max(ceilDiv(present, u.edges)-before, -limiter.MaxUsage)
	}
	return max(ceilDiv(present-before, u.edges), -limiter.MaxUsage)
}

// forAll returns what all edges would take if each took cost.
func (u *unreported) forAll(cost int64) int64 {
	if cost < 0 {
		return -1
	}
	return min(cost, limiter.MaxUsage/u.edges) * u.edges
}

func (u *unreported) noteLease(id string, known bool) {
	if _, noted := u.leases[id]; noted {
		return
	}
	if u.leases == nil {
		u.leases = map[string]bool{}
	}
	u.leases[id] = known
	u.idText += len(id)
}

func (u *unreported) dropLease(id string) {
	if _, noted := u.leases[id]; noted {
		delete(u.leases, id)
		u.idText -= len(id)
	}
}

// usageOf returns a claim's unreported usage. A new one points into the claim until it is kept.
func (e *Edge) usageOf(r *decide.Request, c *decide.Claim) *unreported {
	now := c.Tx.Clocks()
	if u := e.shards[c.Key.Shard()].usage.find(&c.StateName); u != nil {
		u.limit = *c.Limit
		u.expire(now)
		return u
	}
	// The charges of an earlier outage have been reported, and were multiplied by what may be another number of edges.
	r.VoidReceipts(c)
	u := &unreported{subject: subject{c.StateName, *c.Limit}, edges: e.census.edges.Load(), state: clone(estimateOf(c.Tx, &c.StateName))}
	if u.limit.HoldsLeases() {
		u.state, u.others = withoutOthers(u.state, now)
		own := u.used(u.state, now)
		u.room = own + ceilDiv(max(0, u.limit.Max-own-u.others.Cost), u.edges)
	} else {
		u.baseline = clone(u.state)
	}
	return u
}

// recount brings the memory that u is counted with up to date.
func (e *Edge) recount(u *unreported) {
	size := unreportedSize + u.textSize() + cap(u.state.Body) + cap(u.baseline.Body) + idSize*len(u.leases) + u.idText
	e.count(size - u.size)
	u.size = size
}

// shareLedger decides for the fallback Local. Each claim's entry is its unreported usage.
type shareLedger struct{ *Edge }

func (shareLedger) Assess(c *decide.Claim, action limiter.Action, demand *limiter.Demand, out *limiter.Standing) {
	u := c.Entry.(*unreported)
	now := c.Tx.Clocks()
	most := c.Limit.Max
	state := u.state
	if action == limiter.Clear {
		state = limiter.State{}
	}
	if u.limit.HoldsLeases() {
		own := u.limit
		own.Max = ceilDiv(most, u.edges)
		if now.Mono < u.others.End && action != limiter.Clear {
			own.Max = min(u.room, most)
		}
		own.Assess(state, now, demand, out)
		if demand.Cost <= min(out.Held, most) {
			out.Wait = 0
		}
		out.Used += most - own.Max
	} else {
		// The share is rounded up, so the last unit needs only one to be left.
		u.limit.Assess(state, now, &limiter.Demand{Cost: u.forAll(demand.Cost-1) + 1}, out)
		out.Used = most - ceilDiv(max(0, most-out.Used), u.edges)
	}
	if out.Wait == limiter.Never && demand.Cost <= most {
		out.Wait = outageWait
	}
}

func (l shareLedger) Admit(c *decide.Claim, standing *limiter.Standing) error {
	u := c.Entry.(*unreported)
	grows := standing.Growth > 0 || u.limit.HoldsLeases() && standing.Held == 0
	if u.size == 0 && !l.takesUnder(tenthsForNewUsage) || grows && !l.takesUnder(tenthsForGrowth) {
		return engine.ErrOutOfMemory
	}
	return nil
}

func (l shareLedger) Apply(c *decide.Claim, action limiter.Action, demand *limiter.Demand, standing *limiter.Standing) (receipt limiter.Receipt) {
	u := c.Entry.(*unreported)
	now := c.Tx.Clocks()
	switch all := (limiter.Demand{Cost: u.forAll(demand.Cost)}); {
	case action == limiter.Clear:
		baseline := u.baseline
		u.reset()
		u.baseline = baseline
		u.cleared = true
	case u.limit.HoldsLeases():
		u.state = u.limit.Charge(u.state, now, demand, nil)
		u.noteLease(string(c.ID), standing.Held > 0)
	case action == limiter.Refund:
		u.refund(all.Cost, now)
	default:
		receipt = u.limit.Receipt(u.state, now, &all)
		u.state = u.limit.Charge(u.state, now, &all, nil)
	}
	u.expire(now)
	l.Assess(c, limiter.Peek, &limiter.Demand{}, standing)
	l.keep(u)
	return receipt
}

// refund takes units off the state. What the state does not have is kept apart, since the upstream may have it.
func (u *unreported) refund(units int64, now *limiter.Now) {
	u.refundedUntil = u.limit.Charge(limiter.State{}, now, &limiter.Demand{Cost: max(1, u.limit.Max)}, nil).Deadline
	u.refunded = min(u.refunded+max(0, units-u.used(u.state, now)), limiter.MaxUsage)
	if u.state.Body != nil {
		u.state = u.limit.Charge(u.state, now, &limiter.Demand{Cost: -units}, nil)
	}
}

func (l shareLedger) Cancel(c *decide.Claim, receipt *limiter.Receipt, units int64, since limiter.Credits) (taken, freed int64) {
	u := c.Entry.(*unreported)
	now := c.Tx.Clocks()
	// A charge that has been reported could go back only as a plain refund, which would free the upstream's newest usage.
	if receipt.ChargedAt() <= u.reportedAt {
		return 0, 0
	}
	all := min(u.forAll(units), receipt.Units)
	u.state, freed = u.limit.Cancel(u.state, now, receipt, all, since, nil)
	u.expire(now)
	l.keep(u)
	return all / u.edges, freed
}
