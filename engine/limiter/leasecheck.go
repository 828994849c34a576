package limiter

import (
	"cmp"
	"slices"
)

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
	path := make([]lease, 0, 64)
	first := noLease
	last := noLease
	cursor := s.get(setCursor)
	count, units := uint32(0), int64(0)
	for parent, n := noLease, s.get(setRoot); n != noLease || len(path) > 0; {
		if n != noLease {
			if !advance(uses, n, unseen, inOrder) || s.get(at(n, nodeParent)) != parent {
				return false
			}
			path = append(path, n)
			parent = n
			n = s.get(at(n, nodeLeft))
			continue
		}
		n, path = path[len(path)-1], path[:len(path)-1]
		if end, cost := s.end(n), s.cost(n); cost < 1 || cost > MaxUsage-units || end < -farthest || end > farthest || count > 0 && end < s.end(last) {
			return false
		}
		units += s.cost(n)
		if n == cursor && units == s.total(setCursorUnits) {
			cursor = noLease
		}
		s.put(at(n, nodeSerial), count)
		first = cmp.Or(first, n)
		last = n
		count++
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
