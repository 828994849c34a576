package limiter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"limitd/internal/wire"
)

// The algorithms that drain at a rate. They differ only in that a leaky bucket's callers wait for their turns.
const (
	TokenBucket Algorithm = 0
	LeakyBucket Algorithm = 1
)

var tokenBucket = &bucketAlgorithm{description{
	number: TokenBucket, name: "token_bucket", refills: true, canGrantAhead: true,
	command: &command{
		name: "throttle", maxName: "capacity", valueName: "rate", example: "10 100/m",
		summary: "Takes from a token bucket, which starts full and refills continuously.",
	},
}}

var leakyBucket = &bucketAlgorithm{description{
	number: LeakyBucket, name: "leaky_bucket", refills: true, queues: true,
	command: &command{
		name: "leak", maxName: "capacity", valueName: "rate", example: "10 5/s",
		summary: "Joins a queue that drains at a steady rate, and says when the caller's turn comes.",
	},
}}

type bucketAlgorithm struct{ description }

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

// RefillTime returns how long l takes to refill up to l.Max units, or one. It is 0 unless l Refills.
func (l *Limit) RefillTime(units int64) Micros {
	if !l.Refills() {
		return 0
	}
	return Micros(mul(uint64(min(max(0, units), max(1, l.Max))), l.grainsPerUnit(l.Rate)).ceilDiv(l.Rate.Units))
}

var errSlowBucket = errors.New("the bucket would take more than 100 years to fill; raise the rate or lower the capacity")

func (l *Limit) checkFillTime() error {
	work := mul(uint64(max(l.Max, 1)), uint64(l.Period)*l.Rate.Scale)
	if mul(uint64(maxDrain), l.Rate.Units).less(work) {
		return errSlowBucket
	}
	return nil
}

func (*bucketAlgorithm) parse(l Limit, value []byte) (_ Limit, err error) {
	if l.Rate, l.Period, err = parseRate(value); err != nil {
		return l, err
	}
	if err := l.checkFillTime(); err != nil {
		return l, invalid("rate", value, err)
	}
	return l, nil
}

func (*bucketAlgorithm) text(l Limit) string {
	if l.Rate.Scale > 1 {
		return strconv.FormatFloat(float64(l.Rate.Units)/float64(l.Rate.Scale), 'g', -1, 64)
	}
	return fmt.Sprint(l.Rate.Units, "/", durationText(l.Period))
}

func (*bucketAlgorithm) span(l Limit) Micros { return l.RefillTime(max(l.Max, 1)) }

func (*bucketAlgorithm) accept(l Limit, s State, now Now) bool {
	// Usage is far below this, even if another clock has made it look higher.
	const mostUnits = 1 << 62
	r := wire.NewReader(s.Body)
	head := r.Uvarint()
	rate := Rate{head >> 1, 1}
	if head&1 != 0 {
		rate.Scale = r.Uvarint()
	}
	return r.OK() && l.canRunAt(rate) && len(r.Rest()) == byteWidth(rate.Units-1) &&
		mul(uint64(max(0, s.Deadline.Left(&now))), rate.Units).less(mul(mostUnits, l.grainsPerUnit(rate)))
}

// loadBucket drains s up to now at the rate that it records, and then moves it
// to the rate of l. changed says whether the recorded rate is now out of date.
func (l *Limit) loadBucket(s State, now *Now) (b bucket, changed bool) {
	if s.Body == nil {
		return bucket{rate: l.Rate}, true
	}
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
	_, part := b.grains.divMod(b.rate.Scale)
	needed := b.rate.Scale / gcd(part, b.rate.Scale)
	refine := needed / gcd(needed, l.Rate.Scale)
	refine = min(refine, maxGrain/max(l.grainsPerUnit(l.Rate), l.Rate.Units))
	rate := Rate{l.Rate.Units * refine, l.Rate.Scale * refine}
	return bucket{l.grainsAt(rate, b).atMost(mul(uint64(maxDrain), rate.Units)), rate}
}

// grainsAt returns the usage of b in the grains of another rate, rounded up. It stops at MaxUsage.
func (l *Limit) grainsAt(rate Rate, b bucket) wide {
	whole, part := b.grains.atMost(mul(MaxUsage, l.grainsPerUnit(b.rate))).divMod(b.rate.Scale)
	return whole.times(rate.Scale).plus(wide{lo: mul(part, rate.Scale).ceilDiv(b.rate.Scale)})
}

// mostGrains returns the usage at which forced charges stop adding up.
func (l *Limit) mostGrains(rate Rate) wide {
	return mul(MaxUsage, l.grainsPerUnit(rate)).atMost(mul(uint64(maxDrain), rate.Units))
}

func (*bucketAlgorithm) assess(l Limit, s State, now Now, d Demand) (out Standing) {
	l.assessBucket(s, &now, d.Cost, &out)
	return out
}

func (l *Limit) assessBucket(s State, now *Now, cost int64, out *Standing) {
	b, changed := l.loadBucket(s, now)
	unit := l.grainsPerUnit(b.rate)
	out.Used = int64(b.grains.ceilDiv(unit))
	out.Reset = s.Deadline.Left(now)
	if changed {
		out.Stale = true
		out.Reset = Micros(b.grains.ceilDiv(b.rate.Units))
	}
	if l.mustWait(out.Used, cost) {
		out.Wait = Micros(b.grains.minus(mul(uint64(l.Max-cost), unit)).ceilDiv(b.rate.Units))
	}
}

func (a *bucketAlgorithm) usage(l Limit, s State, now Now) int64 {
	l.Rate, _ = decodeBucket(s.Body)
	return a.assess(l, s, now, Demand{}).Used
}

func (*bucketAlgorithm) charge(l Limit, s State, now Now, d Demand, spare []byte) State {
	return l.chargeBucket(s, &now, d.Cost, spare)
}

func (l *Limit) chargeBucket(s State, now *Now, cost int64, spare []byte) State {
	b, rewrite := l.loadBucket(s, now)
	unit := l.grainsPerUnit(b.rate)
	if cost < 0 {
		b.grains = b.grains.minus(mul(uint64(-cost), unit))
	} else {
		b.grains = b.grains.plus(mul(uint64(cost), unit)).atMost(l.mostGrains(b.rate))
	}
	return b.store(s, now, rewrite, spare)
}

func (*bucketAlgorithm) backdate(_ Limit, _ State, now Now, _ Micros) Now { return now }

func (*bucketAlgorithm) estimate(l Limit, used int64, reset Micros, now Now, spare []byte) State {
	b := bucket{mul(uint64(min(reset, maxDrain)), l.Rate.Units), l.Rate}
	// A reply does not show usage past the limit, but the reset does.
	if used < l.Max {
		b.grains = b.grains.atMost(mul(uint64(used), l.grainsPerUnit(l.Rate)))
	}
	return b.store(State{}, &now, true, spare)
}

// A bucket's receipt notes the bucket just after the charge.
func (b *bucket) facts() facts { return facts{b.rate.Units, b.rate.Scale, b.grains.hi, b.grains.lo} }

func (f *facts) bucket() bucket { return bucket{wide{f[2], f[3]}, Rate{f[0], f[1]}} }

func (*bucketAlgorithm) receipt(l Limit, s State, now Now, d Demand) (facts, bool) {
	b, _ := l.loadBucket(s, &now)
	b.grains = b.grains.plus(mul(uint64(d.Cost), l.grainsPerUnit(b.rate)))
	return b.facts(), !l.mostGrains(b.rate).less(b.grains)
}

// cancel frees no more than the lowest usage since the charge: with a smaller cost the bucket would have been full at that
// moment, and the rest of the refill lost. There are two lower bounds for it. One starts from the charge's own units. The other
// starts from all usage just after the charge, some of which others may have cancelled. Both fall by refill and refunds.
func (a *bucketAlgorithm) cancel(l Limit, s State, now Now, r Receipt, units int64, since Credits, spare []byte) cancellation {
	after := r.facts.bucket()
	if s.Body == nil || !l.canRunAt(after.rate) {
		return r.unchanged(s)
	}
	l.Rate, _ = decodeBucket(s.Body)
	b, _ := l.loadBucket(s, &now)
	unit := l.grainsPerUnit(b.rate)
	drained := l.mostRefill(b.rate, now.Mono-r.at, after.rate, since.Fastest).plus(mul(uint64(since.Refunded), unit))
	all := l.grainsAt(b.rate, after)
	if b.rate.Scale%after.rate.Scale != 0 {
		all = all.minus(wide{lo: 1}) // it was rounded up
	}
	if !a.queues {
		all = all.minus(mul(uint64(since.Cancelled), unit))
	} else if all.minus(drained).less(b.grains) {
		return r.unchanged(s) // others queue behind it, and have been told their turns
	}
	lowest := all.atLeast(mul(uint64(r.Units), unit)).minus(drained)
	freed := bucket{mul(uint64(units), unit).atMost(lowest).atMost(b.grains), b.rate}
	b.grains = b.grains.minus(freed.grains)
	after.grains = after.grains.minus(l.grainsAt(after.rate, freed))
	return cancellation{b.store(s, &now, false, spare), int64(freed.grains.ceilDiv(unit)), after.facts()}
}

// mostRefill returns what the fastest of some rates refills in that time, in the grains of the present one.
func (l *Limit) mostRefill(present Rate, elapsed Micros, earlier ...Rate) wide {
	micros := uint64(max(0, elapsed))
	most := mul(micros, present.Units)
	for _, rate := range earlier {
		if l.canRunAt(rate) {
			most = most.atLeast(l.grainsAt(present, bucket{mul(micros, rate.Units), rate}))
		}
	}
	return most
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
