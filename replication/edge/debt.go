package edge

import (
	"bytes"

	"limitd/engine"
	"limitd/engine/limiter"
)

// What a debt, and a lease's id in one, take beyond their bytes.
const debtSize, idSize = 448, 64

// debt is a limit that the edge has changed without the upstream.
//
// The edge assumes that every other edge does as it does. So it charges each cost to the last known state once for each edge,
// which leaves it its share of what was left and of the refill. What it owes is the difference from a twin that got no
// charges, divided again. Time takes the same from both, so usage that has run out is never reported.
//
// Leases are renewed by name, and cannot be multiplied. For them the state has only this edge's, under a smaller limit.
type debt struct {
	subject
	edges       int64
	state, twin limiter.State
	// refunded is what refunds would have taken off the state had it been higher. It counts until refundedUntil.
	refunded      int64
	refundedUntil limiter.Deadline
	// cleared says that all of the twin's usage is to be refunded. A CLEAR itself, sent late, would wipe out what others have used since.
	cleared bool

	// Until others ends, this edge's leases may add up to room.
	others limiter.HeldLease
	room   int64
	// taken has the ids of the leases to report, with true for those that the upstream may know.
	taken  map[string]bool
	idText int

	// size is 0 until the debt is in its shard's index. listed says that it waits for a report.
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

func (d *debt) isLeases() bool { return d.limit.Algorithm == limiter.Concurrency }

// expire drops the states that are as new by now.
func (d *debt) expire(now *limiter.Now) {
	if d.state.Deadline.Left(now) <= 0 {
		d.state = limiter.State{}
	}
	if d.twin.Deadline.Left(now) <= 0 {
		d.twin, d.cleared = limiter.State{}, false
	}
	if d.refundedUntil.Left(now) <= 0 {
		d.refunded = 0
	}
}

func (d *debt) reset() {
	d.state, d.twin, d.refunded, d.others, d.taken, d.idText = limiter.State{}, limiter.State{}, 0, limiter.HeldLease{}, nil, 0
}

func (d *debt) usage(s limiter.State, now *limiter.Now) int64 {
	var standing limiter.Standing
	d.limit.Assess(s, now, &limiter.Demand{}, &standing)
	return standing.Used
}

// owed returns the units to report.
func (d *debt) owed(now *limiter.Now) int64 {
	own, before := d.usage(d.state, now)-d.refunded, d.usage(d.twin, now)
	if d.cleared {
		return max(ceilDiv(own, d.edges)-before, -limiter.MaxUsage)
	}
	return max(ceilDiv(own-before, d.edges), -limiter.MaxUsage)
}

// debtOf returns a claim's debt. A new one points into the claim until it is kept.
func (e *Edge) debtOf(c *engine.Claim) *debt {
	now := c.Tx.Clocks()
	if d := e.shards[c.Key.Shard()].debts.find(&c.StateName); d != nil {
		d.limit = *c.Limit
		d.expire(now)
		return d
	}
	d := &debt{subject: subject{c.StateName, *c.Limit}, edges: e.census.edges.Load(), state: clone(c.Tx.State(&c.StateName))}
	if d.isLeases() {
		d.state, d.others = withoutOthers(d.state, now)
		own := d.usage(d.state, now)
		d.room = own + ceilDiv(max(0, d.limit.Max-own-d.others.Cost), d.edges)
	} else {
		d.twin = clone(d.state)
	}
	return d
}

func (e *Edge) recount(d *debt) {
	size := debtSize + d.textSize() + cap(d.state.Body) + cap(d.twin.Body) + idSize*len(d.taken) + d.idText
	e.count(size - d.size)
	d.size = size
}

// shares is the ledger of the fallback Local. Each claim's entry is its debt.
type shares struct{ *Edge }

func (shares) Assess(c *engine.Claim, action limiter.Action, demand *limiter.Demand, out *limiter.Standing) {
	d, now, most := c.Entry.(*debt), c.Tx.Clocks(), c.Limit.Max
	state := d.state
	if action == limiter.Clear {
		state = limiter.State{}
	}
	if d.isLeases() {
		own := d.limit
		own.Max = ceilDiv(most, d.edges)
		if now.Mono < d.others.End && action != limiter.Clear {
			own.Max = min(d.room, most)
		}
		own.Assess(state, now, demand, out)
		if demand.Cost <= min(out.Held, most) {
			out.Wait = 0
		}
		out.Used += most - own.Max
	} else {
		// The share is rounded up, so the last unit needs only one to be left.
		d.limit.Assess(state, now, &limiter.Demand{Cost: d.forAll(demand.Cost-1) + 1}, out)
		out.Used = most - ceilDiv(max(0, most-out.Used), d.edges)
	}
	if out.Wait == limiter.Never && demand.Cost <= most {
		out.Wait = outageWait
	}
}

// forAll returns what all edges would take if each took cost.
func (d *debt) forAll(cost int64) int64 {
	if cost < 0 {
		return -1
	}
	return min(cost, limiter.MaxUsage/d.edges) * d.edges
}

func (l shares) Admit(c *engine.Claim, standing *limiter.Standing) error {
	d := c.Entry.(*debt)
	grows := standing.Growth > 0 || d.isLeases() && standing.Held == 0
	if d.size == 0 && !l.takesUnder(5) || grows && !l.takesUnder(6) {
		return engine.ErrOutOfMemory
	}
	return nil
}

func (l shares) Apply(c *engine.Claim, action limiter.Action, demand *limiter.Demand, standing *limiter.Standing) {
	d, now := c.Entry.(*debt), c.Tx.Clocks()
	switch cost := d.forAll(demand.Cost); {
	case action == limiter.Clear:
		twin := d.twin
		d.reset()
		d.twin, d.cleared = twin, true
	case d.isLeases():
		d.state = d.limit.Charge(d.state, now, demand, nil)
		d.noteLease(string(c.ID), standing.Held > 0)
	case action != limiter.Refund:
		d.state = d.limit.Charge(d.state, now, &limiter.Demand{Cost: cost}, nil)
	default:
		d.refundedUntil = d.limit.Charge(limiter.State{}, now, &limiter.Demand{Cost: max(1, d.limit.Max)}, nil).Deadline
		d.refunded = min(d.refunded+max(0, cost-d.usage(d.state, now)), limiter.MaxUsage)
		if d.state.Body != nil {
			d.state = d.limit.Charge(d.state, now, &limiter.Demand{Cost: -cost}, nil)
		}
	}
	d.expire(now)
	l.Assess(c, limiter.Peek, &limiter.Demand{}, standing)
	l.owe(d)
}

func (d *debt) noteLease(id string, known bool) {
	if _, noted := d.taken[id]; noted {
		return
	}
	if d.taken == nil {
		d.taken = map[string]bool{}
	}
	d.taken[id], d.idText = known, d.idText+len(id)
}

func (d *debt) dropLease(id string) {
	if _, noted := d.taken[id]; noted {
		delete(d.taken, id)
		d.idText -= len(id)
	}
}
