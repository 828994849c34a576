package limiter

// counter is a sliding counter: a ring of the buckets that hold any units.
//
// A bucket need not be a whole number of microseconds long. So time is multiplied
// by the number of buckets, which makes each bucket exactly one period long.
// The state's deadline is the time at which the newest bucket weighs nothing.
type counter struct {
	ring
	buckets, period int64
	newest, current int64 // bucket numbers since the epoch
	overlap         int64 // how much of the oldest bucket is in the window, out of period
}

func (l *Limit) openCounter(c *counter, s State, now *Now) {
	c.buckets, c.period = int64(l.Buckets), int64(l.Period)
	c.newest = int64(s.Deadline.time())*c.buckets/c.period - c.buckets - 1
	// A state restored under an earlier wall clock stays in its own bucket.
	scaled := max(int64(now.WallHigh)*c.buckets, c.newest*c.period)
	c.current, c.overlap = scaled/c.period, c.period-scaled%c.period
	c.open(s.Body, 1)
	c.keepYoungerThan(c.newest + c.buckets + 1 - c.current)
}

// timeAtWeight returns the first time at which a bucket's overlap is down to
// overlap.
func (c *counter) timeAtWeight(bucket, overlap int64) Micros {
	return Micros(((bucket+c.buckets+1)*c.period - overlap + c.buckets - 1) / c.buckets)
}

func (c *counter) merges() bool { return c.count > 0 && c.newest == c.current }

func (l *Limit) assessCounter(s State, now *Now, cost int64, out *Standing) {
	var c counter
	l.openCounter(&c, s, now)
	if c.count == 0 {
		return
	}
	out.Used, out.Reset, out.Growth = c.unitsFrom(0), s.Deadline.Left(now), c.growth(cost, c.merges())
	if c.newest-c.age(0) == c.current-c.buckets {
		whole := c.unitsFrom(1)
		out.Used = whole + int64(mul(uint64(out.Used-whole), uint64(c.overlap)).ceilDiv(uint64(c.period)))
	}
	if l.mustWait(out.Used, cost) {
		i := c.lastToLeave(l.Max - cost)
		newer := c.unitsFrom(i + 1)
		overlap, _ := mul(uint64(l.Max-cost-newer), uint64(c.period)).divMod(uint64(c.unitsFrom(i) - newer))
		out.Wait = c.timeAtWeight(c.newest-c.age(i), int64(overlap.lo)) - now.Wall
	}
}

func (l *Limit) chargeCounter(s State, now *Now, cost int64, spare []byte) State {
	var c counter
	l.openCounter(&c, s, now)
	if cost < 0 {
		c.newest -= c.refund(-cost)
	} else if cost = min(cost, MaxUsage-c.unitsFrom(0)); cost > 0 {
		c.add(c.current-c.newest, cost, c.merges(), c.buckets+1, spare)
		c.newest = c.current
	}
	if c.count == 0 {
		return State{}
	}
	return State{WallDeadline(c.timeAtWeight(c.newest, 0)), c.close()}
}
