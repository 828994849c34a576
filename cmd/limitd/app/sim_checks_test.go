package app_test

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// checks read a run's record once it is over, and call fail for what they find.
var checks = []func(*run){
	checkAdmissions, checkUsageIsKept, checkTurns, checkPolicies, checkOneDecider,
}

// checkAdmissions finds a limit that has admitted more than its size, beyond the shares of edges in an outage.
func checkAdmissions(r *run) {
	for _, l := range r.limits {
		book := r.ledgerOf(l)
		for _, ch := range slices.Backward(book.charges) {
			size := r.sizeAt(l, ch.to)
			share := func(o *outage, freed int) int { return divideUp(size, o.edges) + divideUp(freed, o.edges) }
			if usage, since := book.leastUsage(ch.to, share); usage > size {
				r.fail(l, "admitted too much: the calls on %s from %s to %s need room for %d, and it has %d",
					l, seconds(since), seconds(ch.to), usage, size)
				break
			}
		}
	}
}

// checkUsageIsKept finds a limit whose usage at the end is less than its clients were told.
func checkUsageIsKept(r *run) {
	// A bucket refills on an edge as well, and what has refilled is not reported.
	refilled := func(_ *outage, freed int) int { return freed }
	for _, l := range r.limits {
		if usage, since := r.ledgerOf(l).leastUsage(r.finished, refilled); l.used < usage {
			r.fail(l, "lost usage: %s has %d in use at the end, and the calls since %s leave at least %d", l, l.used, seconds(since), usage)
		}
	}
}

// checkTurns finds two callers of a LEAK whose turns are closer than its rate allows.
func checkTurns(r *run) {
	for _, l := range r.limits {
		if l.interval == 0 || l.takesCredits {
			continue
		}
		// The reply to a chain may have another limit's wait, and that to a repeat has the first one's.
		charges := slices.DeleteFunc(r.ledgerOf(l).charges, func(ch charge) bool {
			return len(ch.call.terms) > 1 || len(ch.call.attempts) > 1 || ch.outage != nil
		})
		for i, a := range charges {
			for _, b := range charges[:i] {
				if certainTurn(a, l).overlaps(certainTurn(b, l)) {
					r.fail(l, "turns collide: %s at %s, and %s at %s", a.call.command, seconds(a.from), b.call.command, seconds(b.from))
				}
			}
		}
	}
}

// certainTurn returns the time that belongs to a call, whenever in its span it was decided. Waits are rounded up to milliseconds.
func certainTurn(ch charge, l *limit) span {
	wait := ch.call.attempts[0].wait
	turn := span{ch.to + wait, ch.from + wait - time.Millisecond + time.Duration(ch.units)*l.interval}
	if turn.to < turn.from {
		return span{never, -never}
	}
	return turn
}

// checkPolicies finds nodes that disagree, and an acknowledged policy that is gone.
func checkPolicies(r *run) {
	names := slices.Sorted(maps.Keys(r.policies))
	for _, name := range names {
		if !slices.Equal(r.policies[name], r.policies[names[0]]) {
			r.fail(nil, "policies differ: %s has %q, and %s has %q", name, r.policies[name], names[0], r.policies[names[0]])
			return
		}
	}
	for _, c := range r.calls {
		acknowledged := slices.ContainsFunc(c.attempts, func(a attempt) bool { return a.outcome == allowed })
		if c.newPolicy != "" && acknowledged && len(names) > 0 && !strings.Contains(strings.Join(r.policies[names[0]], " "), c.newPolicy) {
			r.fail(nil, "lost policy: %s was acknowledged", c.command)
		}
	}
}

// checkOneDecider finds two nodes that decided for a key at the same moment.
func checkOneDecider(r *run) {
	for _, l := range r.limits {
		for i := 1; i < len(l.deciders); i++ {
			if a, b := l.deciders[i-1], l.deciders[i]; a.overlaps(b.span) {
				r.fail(l, "two deciders: %s and %s for %s at %s", a.node, b.node, l.key, seconds(b.from))
				break
			}
		}
	}
}
