package app_test

// This file turns a run's record into what is certain about each limit. A charge counts only if a client was told that it was
// allowed, and if no fault that really happened may have lost it. Every figure here is the manual's.

import (
	"cmp"
	"slices"
	"time"
)

const (
	// From cluster.md, "What each failure loses".
	replicationInterval = 20 * time.Millisecond
	mostReplicaLag      = time.Second
	nodeLease           = 2 * time.Second
	harmlessPause       = 1500 * time.Millisecond
	// From persistence.md: a crash loses the interval, plus the time that a snapshot takes.
	snapshotTime = time.Millisecond
	// From edge.md: an edge returns unused quota after grantLifetime. It holds at most a tenth of a limit that takes more than a
	// second to fill, and none of one that is less than 100 times the cost.
	grantLifetime     = time.Second
	quotaDivisor      = 10
	leastGrantedLimit = 100
	// recoveryTime is how long after a fault replicas may still be catching up, or an edge be reconnecting.
	recoveryTime = 3 * time.Second
)

// lossWindows returns the times whose charges on a limit may be lost. That takes a fault of the key's decider, after which
// another process decided.
func (r *run) lossWindows(l *limit) (windows []span) {
	for i := 1; i < len(l.deciders); i++ {
		old := l.deciders[i-1]
		stopped := old.to + deciderInterval
		change := span{old.to, l.deciders[i].from}
		for _, f := range r.faults {
			// A node may lose its slots just after its fault has ended, if its lease runs out first.
			if !slices.Contains(f.nodes, old.node) || !change.overlaps(span{f.from, f.to + nodeLease/4}) {
				continue
			}
			alone := r.isAlone(f, change.to)
			lag := r.mostLag(alone)
			switch {
			case f.harm == crashed, f.harm == paused && r.isCluster() && (!alone || f.to-f.from >= harmlessPause):
				windows = append(windows, span{r.lastSureReport(f) - lag, f.from})
			case f.harm == cutOff && r.isCluster():
				windows = append(windows, span{max(f.from, old.to-nodeLease) - lag, stopped})
			case f.harm == removed && !alone:
				// It may have counted as dead, and then loses whatever its replica had not received.
				windows = append(windows, span{0, stopped})
			}
		}
	}
	return windows
}

// isAlone says that f has left the replicas running, and that no other fault touched a server from shortly before it until a time.
func (r *run) isAlone(f *fault, until time.Duration) bool {
	if f.harm == crashed && len(f.nodes) > 1 {
		return false
	}
	return !slices.ContainsFunc(r.faults, func(other *fault) bool {
		return other != f && other.touchesServer() && other.overlaps(span{f.from - recoveryTime, until})
	})
}

func (f *fault) touchesServer() bool {
	return slices.ContainsFunc(f.nodes, func(n *node) bool { return !n.isEdge() })
}

// lastSureReport returns until when the node that f ends could tell the leader that its replica is behind. An earlier fault
// may have left it without a leader, and it then decides on for the rest of its lease.
func (r *run) lastSureReport(f *fault) time.Duration {
	last := f.from
	for _, other := range r.faults {
		if r.isCluster() && other != f && other.touchesServer() && other.overlaps(span{f.from - nodeLease, f.from}) {
			last = min(last, max(other.from, f.from-nodeLease))
		}
	}
	return last
}

// mostLag returns the age of the oldest change that the replica or the disk may lack.
func (r *run) mostLag(faultIsAlone bool) time.Duration {
	switch {
	case !r.isCluster():
		return snapshotInterval + snapshotTime
	case faultIsAlone:
		return replicationInterval + r.maxDelay
	}
	return max(mostReplicaLag, snapshotInterval+snapshotTime)
}

// outageOf returns the outage in which an edge may have decided an attempt, or nil. An outage with no fault to cause it
// excuses nothing.
func (r *run) outageOf(n *node, during span) *outage {
	for _, o := range slices.Backward(r.outages) {
		causes := func(f *fault) bool { return o.overlaps(span{f.from, f.to + recoveryTime}) }
		if o.edge == n && o.overlaps(during) && slices.ContainsFunc(r.faults, causes) {
			return o
		}
	}
	return nil
}

// charge is units that were certainly taken at some moment of a span. Refunds by id are deducted as if they had never been
// charged, which is the most that such a refund may give back.
type charge struct {
	span
	call  *call
	units int
	// heldUntil is when a lease may have ended, and never for other charges.
	heldUntil time.Duration
	// outage is not nil if an edge may have admitted the call by its share.
	outage *outage
	// granted says that an edge may have taken the units from its local quota.
	granted bool
}

// ledger is what is certain about one limit.
type ledger struct {
	*limit
	// charges are ordered by the start of their spans, latest first.
	charges []charge
	// credits are the refunds without an id that may have been applied.
	credits []charge
	// localQuota is the most that all edges hold together.
	localQuota int
}

func (r *run) ledgerOf(l *limit) *ledger {
	book := &ledger{limit: l, localQuota: len(r.edges) * l.size / quotaDivisor}
	losses := r.lossWindows(l)
	for _, c := range r.calls {
		switch {
		case c.costOn(l) == 0:
		case c.kind == charging:
			if ch, certain := r.chargeOf(c, l, losses); certain {
				book.charges = append(book.charges, ch)
			}
		case c.kind == credit && c.attempts[0].outcome != refused:
			book.credits = append(book.credits, r.creditOf(c, l))
		}
	}
	slices.SortFunc(book.charges, func(a, b charge) int { return cmp.Compare(b.from, a.from) })
	return book
}

func (r *run) chargeOf(c *call, l *limit, losses []span) (ch charge, certain bool) {
	first := slices.IndexFunc(c.attempts, func(a attempt) bool { return a.outcome == allowed })
	if first < 0 {
		return ch, false
	}
	admitted := c.attempts[first]
	ch = charge{span: span{c.attempts[0].from, admitted.to}, call: c, heldUntil: never}
	ch.units = c.costOn(l) - r.mostRefunded(c, l)
	ch.outage = r.outageOf(admitted.node, ch.span)
	ch.granted = admitted.node.isEdge() && !slices.Contains(c.command, "ID") && l.size >= leastGrantedLimit*c.costOn(l)
	if isLease(l) {
		ch.heldUntil = r.leaseEnd(c, first, l, losses)
	}
	// The upstream charges a grant before the call, and hears of an outage's usage after it.
	atUpstream := ch.span
	if ch.granted {
		atUpstream.from -= grantLifetime
	}
	if ch.outage != nil {
		atUpstream.to = max(ch.to, ch.outage.to)
	}
	lost := slices.ContainsFunc(losses, atUpstream.overlaps) || ch.outage != nil && ch.outage.unreported
	return ch, !lost && ch.units > 0
}

func (r *run) mostRefunded(c *call, l *limit) int {
	if c.refund == nil || !slices.ContainsFunc(c.refund.attempts, func(a attempt) bool { return a.outcome != refused }) {
		return 0
	}
	// In an outage a call can count twice, but a refund never gives back more than its charge.
	if slices.ContainsFunc(c.refund.attempts, func(a attempt) bool { return r.outageOf(a.node, a.span) != nil }) {
		return c.costOn(l)
	}
	return min(c.refund.costOn(l), c.costOn(l))
}

// leaseEnd follows a lease's renewals for as long as each is certain.
func (r *run) leaseEnd(c *call, first int, l *limit, losses []span) time.Duration {
	end := c.attempts[first].from + l.ttl
	for _, a := range c.attempts[first+1:] {
		if a.outcome == allowed && a.to < end && !slices.ContainsFunc(losses, a.overlaps) && r.outageOf(a.node, a.span) == nil {
			end = a.from + l.ttl
		}
	}
	if c.release != nil && len(c.release.attempts) > 0 {
		end = min(end, c.release.attempts[0].from)
	}
	return end
}

func (r *run) creditOf(c *call, l *limit) charge {
	a := c.attempts[0]
	given := charge{span: a.span, units: c.costOn(l)}
	if a.outcome == unknown {
		given.to = never
	}
	// An edge reports the refund later, and the upstream may have had it too.
	if r.outageOf(a.node, a.span) != nil {
		given.to = never
		given.units *= 2
	}
	return given
}

// leastUsage returns the usage that a limit must have at a time, and since when the charges that prove it were made.
//
// It tries each charge as the first: the units since then, less all that may have been freed or credited since then, are still
// in use. exempt says how many of an outage's units do not count, given the units freed.
func (book *ledger) leastUsage(at time.Duration, exempt func(o *outage, freed int) int) (usage int, since time.Duration) {
	charged := 0
	inOutage := map[*outage]int{}
	granted := 0
	for _, ch := range book.charges {
		if ch.to > at || ch.heldUntil <= at {
			continue
		}
		freed := book.freed(ch.from, at)
		if freed == everything {
			break
		}
		charged += ch.units
		if ch.outage != nil {
			inOutage[ch.outage] += ch.units
		}
		if ch.granted && book.grantsAddBurst {
			granted += ch.units
		}
		left := charged - freed - book.credited(span{ch.from, at}) - min(granted, book.localQuota)
		for o, units := range inOutage {
			left -= min(units, exempt(o, freed))
		}
		if left > usage {
			usage, since = left, ch.from
		}
	}
	return usage, since
}

func (book *ledger) credited(during span) (units int) {
	for _, given := range book.credits {
		if given.overlaps(during) {
			units += given.units
		}
	}
	return units
}

// sizeAt returns the highest size that a limit may have had up to a time.
func (r *run) sizeAt(l *limit, at time.Duration) int {
	size := l.size
	if l.command != "LIMIT" {
		return size
	}
	for _, c := range r.calls {
		if c.kind == policyChange && len(c.attempts) > 0 && c.attempts[0].from <= at {
			size = max(size, c.planSize)
		}
	}
	return size
}
