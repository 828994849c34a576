package limiter

// Likeness returns a state with that usage, for a node that has only been told how another's stands. What it cannot know it
// takes to be recent, so the usage lasts at least as long as the original's. It is not for leases.
func (l *Limit) Likeness(used int64, reset Micros, now *Now, spare []byte) State {
	if used <= 0 || reset <= 0 {
		return State{}
	}
	if l.Algorithm.isBucket() {
		b := bucket{mul(uint64(min(reset, maxDrain)), l.Rate.Units), l.Rate}
		// A reply does not show usage past the limit, but the reset does.
		if used < l.Max {
			b.grains = b.grains.atMost(mul(uint64(used), l.grainsPerUnit(l.Rate)))
		}
		return b.store(State{}, now, true, spare)
	}
	s := l.Charge(State{}, now, &Demand{Cost: used}, spare)
	switch {
	case l.Algorithm == SlidingLog:
		s.Deadline = MonoDeadline(now.Mono + min(reset, l.Period))
	case l.Algorithm == FixedWindow && s.Deadline.Left(now) > reset+l.Period/2:
		return State{} // that window has closed on the way
	}
	return s
}

// Lends says whether units can be charged ahead of their use, which takes a limit that keeps only sums.
func (l *Limit) Lends() bool {
	return l.Algorithm == TokenBucket || l.Algorithm == FixedWindow || l.Algorithm == SlidingCounter
}

// ClosesIn returns the time until a fixed window closes, or most if that is sooner or l is none.
func (l *Limit) ClosesIn(now *Now, most Micros) Micros {
	if l.Algorithm == FixedWindow {
		return min(most, l.windowEnd(now)-now.Wall)
	}
	return most
}

// GiveBack takes units off a state that were charged at that Unix time and never used. It gives nothing back to a later window,
// nor what a bucket has refilled beyond some leeway. It treats s.Body and spare as Charge does.
func (l *Limit) GiveBack(s State, now *Now, chargedAt, leeway Micros, units int64, spare []byte) State {
	switch age := now.Wall - chargedAt; {
	case l.Algorithm == Concurrency || l.Algorithm == SlidingLog && age >= l.Period:
		return s
	case l.Algorithm == SlidingLog:
		return l.chargeLog(s, now, -units, spare)
	case l.Algorithm.isBucket():
		refilled, _ := mul(uint64(min(max(0, age-leeway), maxDrain)), l.Rate.Units).divMod(l.grainsPerUnit(l.Rate))
		return l.chargeBucket(s, now, int64(refilled.atMost(wide{lo: uint64(units)}).lo)-units, spare)
	}
	return l.Undo(s, now, &Now{Wall: chargedAt, WallHigh: chargedAt}, &Demand{Cost: units}, HeldLease{}, spare)
}

// LogEarlier adds units to a sliding log as of some time ago, or as of its newest entry if that is later. It treats s.Body and
// spare as Charge does.
func (l *Limit) LogEarlier(s State, now *Now, age Micros, units int64, spare []byte) State {
	then := Now{Mono: now.Mono - min(age, l.Period-1)}
	if s.Body != nil {
		then.Mono = min(now.Mono, max(then.Mono, s.Deadline.time()-l.Period))
	}
	return l.chargeLog(s, &then, units, spare)
}
