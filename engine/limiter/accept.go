package limiter

// The algorithms trust their limits and states. This file vets those that come as bytes, from a disk or another node. It asks
// for what the algorithms need in order to end and not to panic, and so cannot tell a wrong count from a right one.

// hasValidIdentity says whether the grammar can make a limit with the identity of l.
func (l *Limit) hasValidIdentity() bool {
	traits := l.Algorithm.traits()
	c := l.Calendar
	switch {
	case int(l.Algorithm) >= NumAlgorithms:
		return false
	case traits.hasBuckets && (l.Buckets < 1 || l.Buckets > MaxBuckets):
		return false
	case c.Unit != NoCalendar:
		return traits.closes && c.Month <= 12 && c.Day <= 31
	}
	return traits.holdsLeases || l.hasValidPeriod()
}

func (l *Limit) hasValidPeriod() bool { return minPeriod <= l.Period && l.Period <= maxPeriod }

func (l *Limit) canRunAt(rate Rate) bool {
	return rate.Units-1 < maxGrain && rate.Scale-1 < maxGrain/uint64(l.Period)
}

// isValid says whether the algorithms can run l.
func (l *Limit) isValid() bool {
	return l.hasValidIdentity() && l.hasValidPeriod() && uint64(l.Max) <= MaxCount &&
		(!l.Refills() || l.canRunAt(l.Rate) && l.checkFillTime() == nil)
}

// Accept says whether s can be the state of a limit with the identity of l, from now on. It may change the bytes of the body,
// but not their meaning.
func (l *Limit) Accept(s State, now *Now) bool {
	return l.hasValidIdentity() && s.Deadline.onWallClock() == l.Algorithm.traits().onWallClock &&
		l.Algorithm.operations().accept(*l, s, *now)
}
