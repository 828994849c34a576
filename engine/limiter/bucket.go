package limiter

import "encoding/binary"

// bucket is the usage of a token bucket or a leaky bucket, which drains at a
// steady rate. Usage is counted in grains, sized so that each microsecond drains
// exactly rate.Units of them. Nothing is rounded, so nothing drifts.
//
// The state's deadline is the microsecond at which usage reaches zero, and its
// body is
//
//	uvarint  rate.Units<<1 | (rate.Scale > 1)
//	uvarint  rate.Scale, if above 1
//	bytes    slack: the grains that the last microsecond has to spare
type bucket struct {
	grains wide
	rate   Rate
}

// maxGrain bounds the grains in a unit and in a microsecond, which keeps every
// product within 128 bits.
const maxGrain = 1 << 62

func decodeBucket(body []byte) (rate Rate, slack uint64) {
	head, n := binary.Uvarint(body)
	rate = Rate{Units: head >> 1, Scale: 1}
	if head&1 != 0 {
		body = body[n:]
		rate.Scale, n = binary.Uvarint(body)
	}
	return rate, readUint(body[n:])
}

func appendBucket(dst []byte, rate Rate, slack uint64) []byte {
	if rate.Scale == 1 {
		dst = binary.AppendUvarint(dst, rate.Units<<1)
	} else {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, rate.Units<<1|1), rate.Scale)
	}
	return appendUint(dst, slack, byteWidth(rate.Units-1))
}

func (l *Limit) grainsPerUnit(rate Rate) uint64 { return uint64(l.Period) * rate.Scale }

// loadBucket drains s up to now at the rate that it records, and then moves it
// to the rate of l. changed says whether the recorded rate is now out of date.
func (l *Limit) loadBucket(s State, now *Now) (b bucket, changed bool) {
	recorded, slack := decodeBucket(s.Body)
	b = bucket{mul(uint64(s.Deadline.Left(now)), recorded.Units).minus(wide{lo: slack}), recorded}
	if recorded != l.Rate {
		b = l.adoptRate(b)
	}
	return b, b.rate != recorded
}

// adoptRate expresses the usage of b at the rate of l. It picks a grain fine
// enough for both. If maxGrain forbids that, it rounds up by under a billionth of a unit.
func (l *Limit) adoptRate(b bucket) bucket {
	whole, part := b.grains.divMod(b.rate.Scale)
	needed := b.rate.Scale / gcd(part, b.rate.Scale)
	refine := needed / gcd(needed, l.Rate.Scale)
	refine = min(refine, maxGrain/max(l.grainsPerUnit(l.Rate), l.Rate.Units))
	rate := Rate{l.Rate.Units * refine, l.Rate.Scale * refine}
	grains := whole.times(rate.Scale).plus(wide{lo: mul(part, rate.Scale).ceilDiv(b.rate.Scale)})
	return bucket{grains.atMost(mul(uint64(maxDrain), rate.Units)), rate}
}

func (l *Limit) assessBucket(s State, now *Now, cost int64, out *Standing) {
	b, changed := l.loadBucket(s, now)
	unit := l.grainsPerUnit(b.rate)
	out.Used = int64(b.grains.ceilDiv(unit))
	out.Reset = s.Deadline.Left(now)
	if changed {
		out.Stale, out.Reset = true, Micros(b.grains.ceilDiv(b.rate.Units))
	}
	if l.mustWait(out.Used, cost) {
		out.Wait = Micros(b.grains.minus(mul(uint64(l.Max-cost), unit)).ceilDiv(b.rate.Units))
	}
}

func (l *Limit) chargeBucket(s State, now *Now, cost int64, spare []byte) State {
	b, rewrite := bucket{rate: l.Rate}, true
	if s.Body != nil {
		b, rewrite = l.loadBucket(s, now)
	}
	unit := l.grainsPerUnit(b.rate)
	if cost < 0 {
		b.grains = b.grains.minus(mul(uint64(-cost), unit))
	} else {
		b.grains = b.grains.plus(mul(uint64(cost), unit)).
			atMost(mul(MaxUsage, unit)).
			atMost(mul(uint64(maxDrain), b.rate.Units))
	}
	return b.store(s, now, rewrite, spare)
}

// store returns the state that holds b. Without rewrite, s records its rate already.
func (b *bucket) store(s State, now *Now, rewrite bool, spare []byte) State {
	drain := b.grains.ceilDiv(b.rate.Units)
	if drain == 0 {
		return State{}
	}
	slack := drain*b.rate.Units - b.grains.lo
	s.Deadline = MonoDeadline(now.Mono + Micros(drain))
	if rewrite {
		s.Body = replace(s.Body, appendBucket(spare[:0], b.rate, slack))
	} else {
		width := byteWidth(b.rate.Units - 1)
		appendUint(s.Body[:len(s.Body)-width], slack, width)
	}
	return s
}
