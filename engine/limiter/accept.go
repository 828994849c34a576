package limiter

import (
	"cmp"
	"slices"

	"limitd/internal/wire"
)

// The algorithms trust their limits and states. This file vets those that come as bytes, from a disk or another node. It asks
// for what the algorithms need in order to end and not to panic, and so cannot tell a wrong count from a right one.

// hasValidIdentity says whether the grammar can make a limit with the identity of l.
func (l *Limit) hasValidIdentity() bool {
	switch c := l.Calendar; {
	case l.Algorithm >= Concurrency:
		return l.Algorithm == Concurrency && c.Unit == NoCalendar
	case l.Algorithm == SlidingCounter && (l.Buckets < 1 || l.Buckets > MaxBuckets):
		return false
	case c.Unit != NoCalendar:
		return l.Algorithm == FixedWindow && c.Month <= 12 && c.Day <= 31
	}
	return l.hasValidPeriod()
}

func (l *Limit) hasValidPeriod() bool { return minPeriod <= l.Period && l.Period <= maxPeriod }

func (l *Limit) canRunAt(rate Rate) bool {
	return rate.Units-1 < maxGrain && rate.Scale-1 < maxGrain/uint64(l.Period)
}

// isValid says whether the algorithms can run l.
func (l *Limit) isValid() bool {
	return l.hasValidIdentity() && l.hasValidPeriod() && uint64(l.Max) <= MaxCount &&
		(!l.Algorithm.isBucket() || l.canRunAt(l.Rate) && l.checkFillTime() == nil)
}

// Accept says whether s can be the state of a limit with the identity of l, from now on. It may change the bytes of the body,
// but not their meaning.
func (l *Limit) Accept(s State, now *Now) bool {
	aligned := l.Algorithm == FixedWindow || l.Algorithm == SlidingCounter
	if !l.hasValidIdentity() || s.Deadline.onWallClock() != aligned {
		return false
	}
	switch l.Algorithm {
	case TokenBucket, LeakyBucket:
		return l.acceptBucket(s, now)
	case SlidingLog:
		return acceptRing(s.Body, byteWidth(uint64(l.Period)))
	case SlidingCounter:
		return acceptRing(s.Body, 1)
	case FixedWindow:
		return len(s.Body) <= 8 && readUint(s.Body)-1 < MaxUsage
	}
	return leaseSet(s.Body).accept()
}

func (l *Limit) acceptBucket(s State, now *Now) bool {
	// Usage is far below this, even if another clock has made it look higher.
	const mostUnits = 1 << 62
	r := wire.NewReader(s.Body)
	head := r.Uvarint()
	rate := Rate{head >> 1, 1}
	if head&1 != 0 {
		rate.Scale = r.Uvarint()
	}
	return r.OK() && l.canRunAt(rate) && len(r.Rest()) == byteWidth(rate.Units-1) &&
		mul(uint64(max(0, s.Deadline.Left(now))), rate.Units).less(mul(mostUnits, l.grainsPerUnit(rate)))
}

func acceptRing(body []byte, tickWidth int) bool {
	// No ring needs half of this, and twice this still fits its header.
	const maxCapacity = 1 << 14
	if len(body) < ringHeaderSize {
		return false
	}
	var r ring
	r.open(body, tickWidth)
	if r.count < 1 || r.count > r.capacity || r.head >= r.capacity || r.capacity > maxCapacity || r.sumWidth > byteWidth(MaxUsage) ||
		len(body) != ringHeaderSize+r.sumWidth+r.capacity*(tickWidth+r.sumWidth) {
		return false
	}
	for i, older := 0, int64(MaxUsage+1); r.sumWidth > 0 && i < r.count; i++ {
		units := r.unitsFrom(i)
		if units >= older || units == 0 {
			return false
		}
		older = units
	}
	return true
}

// nodeUse is what a walk of a lease set has found a node to be.
type nodeUse uint8

const (
	unseen nodeUse = iota
	inOrder
	inChain
)

func (s leaseSet) accept() bool {
	capacity := s.capacity()
	if capacity < 1 || capacity&(capacity-1) != 0 || len(s) != setHeaderSize+capacity*nodeSize {
		return false
	}
	var few [64]nodeUse
	uses := slices.Grow(few[:0], capacity)[:capacity]
	return s.acceptOrder(uses) && s.acceptChains(uses)
}

// advance moves a node from one use to the next, unless it does not exist or has another. So no walk goes in circles.
func advance(uses []nodeUse, n lease, from, to nodeUse) bool {
	if uint64(n-1) >= uint64(len(uses)) || uses[n-1] != from {
		return false
	}
	uses[n-1] = to
	return true
}

// acceptOrder walks the treap. It numbers the leases anew, since any serial numbers might be right.
func (s leaseSet) acceptOrder(uses []nodeUse) bool {
	const latestEnd = 1 << 60
	path := make([]lease, 0, 64)
	first, last, cursor := noLease, noLease, s.get(setCursor)
	count, units := uint32(0), int64(0)
	for parent, n := noLease, s.get(setRoot); n != noLease || len(path) > 0; {
		if n != noLease {
			if !advance(uses, n, unseen, inOrder) || s.get(at(n, nodeParent)) != parent {
				return false
			}
			path, parent, n = append(path, n), n, s.get(at(n, nodeLeft))
			continue
		}
		n, path = path[len(path)-1], path[:len(path)-1]
		if end, cost := s.end(n), s.cost(n); cost < 1 || cost > MaxUsage-units || end < -latestEnd || end > latestEnd || count > 0 && end < s.end(last) {
			return false
		}
		units += s.cost(n)
		if n == cursor && units == s.total(setCursorUnits) {
			cursor = noLease
		}
		s.put(at(n, nodeSerial), count)
		first, last, count = cmp.Or(first, n), n, count+1
		parent, n = n, s.get(at(n, nodeRight))
	}
	s.put(setSerial, count)
	return count > 0 && count == s.get(setCount) && units == s.total(setUnits) &&
		first == s.get(setFirst) && last == s.get(setLast) && cursor == noLease
}

// acceptChains checks that each lease is in its hash chain, and that each other node is among the unused.
func (s leaseSet) acceptChains(uses []nodeUse) bool {
	for bucket := range lease(len(uses)) {
		chain := at(bucket+1, nodeBucket)
		for n := s.get(chain); n != noLease; n = s.get(at(n, nodeChain)) {
			if !advance(uses, n, inOrder, inChain) || s.chain(s.id(n)) != chain {
				return false
			}
		}
	}
	for n := s.get(setFree); n != noLease; n = s.get(at(n, nodeChain)) {
		if !advance(uses, n, unseen, inChain) {
			return false
		}
	}
	return !slices.ContainsFunc(uses, func(use nodeUse) bool { return use != inChain })
}
