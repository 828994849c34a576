package limiter

// Likeness is the old name of Estimate.
func (l *Limit) Likeness(used int64, reset Micros, now *Now, spare []byte) State {
	return l.Estimate(used, reset, now, spare)
}

// Lends is the old name of CanGrantAhead.
func (l *Limit) Lends() bool { return l.CanGrantAhead() }

// LogEarlier is the old name of ChargeEarlier.
func (l *Limit) LogEarlier(s State, now *Now, age Micros, units int64, spare []byte) State {
	return l.ChargeEarlier(s, now, age, units, spare)
}

// GiveBack is Cancel for a caller that has only the Unix time of the charge.
func (l *Limit) GiveBack(s State, now *Now, chargedAt, leeway Micros, units int64, spare []byte) State {
	switch age := now.Wall - chargedAt; {
	case l.HoldsLeases() || l.Algorithm == SlidingLog && age >= l.Period:
		return s
	case l.Algorithm == SlidingLog:
		return l.Charge(s, now, &Demand{Cost: -units}, spare)
	case l.Refills():
		refilled, _ := mul(uint64(min(max(0, age-leeway), maxDrain)), l.Rate.Units).divMod(l.grainsPerUnit(l.Rate))
		return l.Charge(s, now, &Demand{Cost: int64(refilled.atMost(wide{lo: uint64(units)}).lo) - units}, spare)
	}
	return l.Undo(s, now, &Now{Wall: chargedAt, WallHigh: chargedAt}, &Demand{Cost: units}, HeldLease{}, spare)
}

// Undo is Cancel for a caller that has no receipt.
func (l *Limit) Undo(s State, now, charged *Now, d *Demand, replaced HeldLease, spare []byte) State {
	r := l.Receipt(State{}, charged, d)
	switch {
	case l.HoldsLeases():
		r.facts = leaseFacts(*d, l.Period, replaced, charged.Mono)
	case l.Queues():
		r.facts[2], r.facts[3] = 1<<60, 0
	}
	s, _ = l.Cancel(s, now, &r, d.Cost, Credits{}, spare)
	return s
}
