package limiter

import "fmt"

// SlidingCounter estimates a sliding window from a few fixed buckets. SLIDE's option BUCKETS selects it.
const SlidingCounter Algorithm = 3

var slidingCounter = &counterAlgorithm{timed{description{
	number: SlidingCounter, name: "sliding_counter", command: slideCommand, canGrantAhead: true, onWallClock: true, hasBuckets: true,
}}}

type counterAlgorithm struct{ timed }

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
	c.newest = int64(s.Deadline.Time())*c.buckets/c.period - c.buckets - 1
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

func (c *counter) state() State {
	if c.count == 0 {
		return State{}
	}
	return State{WallDeadline(c.timeAtWeight(c.newest, 0)), c.close()}
}

func (*counterAlgorithm) text(l Limit) string {
	return fmt.Sprint(durationText(l.Period), " BUCKETS ", l.Buckets)
}

func (*counterAlgorithm) accept(_ Limit, s State, _ Now) bool { return acceptRing(s.Body, 1) }

func (*counterAlgorithm) assess(l Limit, s State, now Now, d Demand) (out Standing) {
	var c counter
	l.openCounter(&c, s, &now)
	if c.count == 0 {
		return out
	}
	out.Used = c.unitsFrom(0)
	out.Reset = s.Deadline.Left(&now)
	out.Growth = c.growth(d.Cost, c.merges())
	if c.newest-c.age(0) == c.current-c.buckets {
		whole := c.unitsFrom(1)
		out.Used = whole + int64(mul(uint64(out.Used-whole), uint64(c.overlap)).ceilDiv(uint64(c.period)))
	}
	if l.mustWait(out.Used, d.Cost) {
		i := c.lastToLeave(l.Max - d.Cost)
		newer := c.unitsFrom(i + 1)
		overlap, _ := mul(uint64(l.Max-d.Cost-newer), uint64(c.period)).divMod(uint64(c.unitsFrom(i) - newer))
		out.Wait = c.timeAtWeight(c.newest-c.age(i), int64(overlap.lo)) - now.Wall
	}
	return out
}

func (a *counterAlgorithm) usage(l Limit, s State, now Now) int64 {
	return a.assess(l, s, now, Demand{}).Used
}

func (*counterAlgorithm) charge(l Limit, s State, now Now, d Demand, spare []byte) State {
	var c counter
	l.openCounter(&c, s, &now)
	if d.Cost < 0 {
		_, older := c.remove(c.count, -d.Cost)
		c.newest -= older
	} else if cost := min(d.Cost, MaxUsage-c.unitsFrom(0)); cost > 0 {
		c.add(c.current-c.newest, cost, c.merges(), c.buckets+1, spare)
		c.newest = c.current
	}
	return c.state()
}

func (*counterAlgorithm) backdate(_ Limit, _ State, now Now, _ Micros) Now { return now }

func (a *counterAlgorithm) estimate(l Limit, used int64, _ Micros, now Now, spare []byte) State {
	return a.charge(l, State{}, now, Demand{Cost: used}, spare)
}

// receipt notes the number of the bucket that is charged.
func (*counterAlgorithm) receipt(l Limit, s State, now Now, d Demand) (facts, bool) {
	var c counter
	l.openCounter(&c, s, &now)
	return facts{uint64(c.current)}, c.unitsFrom(0)+d.Cost <= MaxUsage
}

func (*counterAlgorithm) cancel(l Limit, s State, now Now, r Receipt, units int64, since Credits, _ []byte) cancellation {
	var c counter
	l.openCounter(&c, s, &now)
	end := c.firstYoungerThan(c.newest - int64(r.facts[0]))
	freed, older := c.remove(end, r.unrefunded(units, since))
	c.newest -= older
	return cancellation{c.state(), freed, r.facts}
}
