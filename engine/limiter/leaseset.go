package limiter

import (
	"encoding/binary"
	"math/bits"
)

// leaseSet is a state's body that holds leases, by id and in the order in which
// they end: a header, then a power of two of nodes.
//
// A hash table with chains finds an id. A treap keeps the order. Adding the lease
// that ends last and removing any lease take constant expected time, and a lease
// that ends out of turn takes logarithmic time.
type leaseSet []byte

// lease is a node's number, from 1.
type lease = uint32

const noLease lease = 0

// Offsets in the header. All fields are little-endian.
const (
	setRoot        = 0  // uint32
	setFirst       = 4  // uint32: ends first
	setLast        = 8  // uint32: ends last
	setFree        = 12 // uint32: head of the unused nodes
	setCount       = 16 // uint32
	setSerial      = 20 // uint32: for the next lease
	setCursor      = 24 // uint32: where the last search by freeing stopped
	setUnits       = 28 // uint64: in all leases
	setCursorUnits = 36 // uint64: in the leases up to and including the cursor
	setHeaderSize  = 44
)

// Offsets in a node.
const (
	nodeID     = 0  // 2 x uint64
	nodeCall   = 16 // uint64
	nodeEnd    = 24 // uint64: microseconds from an arbitrary origin
	nodeCost   = 32 // uint64
	nodeLeft   = 40 // uint32
	nodeRight  = 44 // uint32
	nodeParent = 48 // uint32
	nodeChain  = 52 // uint32: the next in its hash chain, or among the unused
	nodeBucket = 56 // uint32: head of the hash chain with this node's number
	nodeSerial = 60 // uint32: orders leases that end together
	nodeSize   = 64
)

// opposite turns nodeLeft into nodeRight and back.
func opposite(side int) int { return nodeLeft + nodeRight - side }

func at(n lease, field int) int { return setHeaderSize + int(n-1)*nodeSize + field }

func (s leaseSet) get(offset int) uint32        { return binary.LittleEndian.Uint32(s[offset:]) }
func (s leaseSet) put(offset int, n uint32)     { binary.LittleEndian.PutUint32(s[offset:], n) }
func (s leaseSet) total(offset int) int64       { return int64(binary.LittleEndian.Uint64(s[offset:])) }
func (s leaseSet) putTotal(offset int, n int64) { binary.LittleEndian.PutUint64(s[offset:], uint64(n)) }

func (s leaseSet) capacity() int       { return (len(s) - setHeaderSize) / nodeSize }
func (s leaseSet) end(n lease) Micros  { return Micros(s.total(at(n, nodeEnd))) }
func (s leaseSet) cost(n lease) int64  { return s.total(at(n, nodeCost)) }
func (s leaseSet) call(n lease) uint64 { return uint64(s.total(at(n, nodeCall))) }

func (s leaseSet) id(n lease) LeaseID {
	return LeaseID{uint64(s.total(at(n, nodeID))), uint64(s.total(at(n, nodeID+8)))}
}

func (s leaseSet) priority(n lease) uint32 { return s.get(at(n, nodeID)) }

// chain returns the offset of the head of the hash chain for id.
func (s leaseSet) chain(id LeaseID) int {
	return at(lease(id.lo&uint64(s.capacity()-1))+1, nodeBucket)
}

func newLeaseSet(atLeast int, spare []byte) leaseSet {
	capacity := 1 << bits.Len(uint(atLeast-1))
	s := leaseSet(zeroed(spare, setHeaderSize+capacity*nodeSize))
	s.put(setFree, 1)
	for n := lease(1); int(n) < capacity; n++ {
		s.put(at(n, nodeChain), n+1)
	}
	return s
}

func (s leaseSet) resized(atLeast int, spare []byte) leaseSet {
	next := newLeaseSet(atLeast, spare)
	for n := s.get(setFirst); n != noLease; n = s.neighbour(n, nodeRight) {
		next.add(s.id(n), s.call(n), s.end(n), s.cost(n))
	}
	return next
}

func (s leaseSet) find(id LeaseID) lease {
	n := s.get(s.chain(id))
	for n != noLease && s.id(n) != id {
		n = s.get(at(n, nodeChain))
	}
	return n
}

func (s leaseSet) before(a, b lease) bool {
	if endA, endB := s.end(a), s.end(b); endA != endB {
		return endA < endB
	}
	return int32(s.get(at(a, nodeSerial))-s.get(at(b, nodeSerial))) < 0
}

// neighbour returns the lease before (nodeLeft) or after (nodeRight) n.
func (s leaseSet) neighbour(n lease, side int) lease {
	if child := s.get(at(n, side)); child != noLease {
		for ; child != noLease; child = s.get(at(n, opposite(side))) {
			n = child
		}
		return n
	}
	parent := s.get(at(n, nodeParent))
	for parent != noLease && s.get(at(parent, side)) == n {
		n, parent = parent, s.get(at(parent, nodeParent))
	}
	return parent
}

// linkTo returns the offset of the link from parent to its child n.
func (s leaseSet) linkTo(n, parent lease) int {
	switch {
	case parent == noLease:
		return setRoot
	case s.get(at(parent, nodeLeft)) == n:
		return at(parent, nodeLeft)
	default:
		return at(parent, nodeRight)
	}
}

// attach makes child the child of parent through the link at that offset.
func (s leaseSet) attach(child, parent lease, link int) {
	s.put(link, child)
	if child != noLease {
		s.put(at(child, nodeParent), parent)
	}
}

// lift rotates n above its parent.
func (s leaseSet) lift(n, parent lease) {
	side := nodeLeft
	if s.get(at(parent, nodeRight)) == n {
		side = nodeRight
	}
	grandparent := s.get(at(parent, nodeParent))
	s.attach(n, grandparent, s.linkTo(parent, grandparent))
	s.attach(s.get(at(n, opposite(side))), parent, at(parent, side))
	s.attach(parent, n, at(n, opposite(side)))
}

// addToTotals adds units, which belong to n, to the totals that cover n.
func (s leaseSet) addToTotals(n lease, units int64) {
	s.putTotal(setUnits, s.total(setUnits)+units)
	if cursor := s.get(setCursor); cursor != noLease && !s.before(cursor, n) {
		s.putTotal(setCursorUnits, s.total(setCursorUnits)+units)
	}
}

// add inserts a lease whose id is not in s. There must be an unused node.
func (s leaseSet) add(id LeaseID, call uint64, end Micros, cost int64) {
	n := s.get(setFree)
	s.put(setFree, s.get(at(n, nodeChain)))
	s.putTotal(at(n, nodeID), int64(id.hi))
	s.putTotal(at(n, nodeID+8), int64(id.lo))
	s.putTotal(at(n, nodeCall), int64(call))
	s.putTotal(at(n, nodeEnd), int64(end))
	s.putTotal(at(n, nodeCost), cost)
	s.put(at(n, nodeLeft), noLease)
	s.put(at(n, nodeRight), noLease)
	s.put(at(n, nodeSerial), s.get(setSerial))
	s.put(setSerial, s.get(setSerial)+1)
	chain := s.chain(id)
	s.put(at(n, nodeChain), s.get(chain))
	s.put(chain, n)
	s.put(setCount, s.get(setCount)+1)
	s.addToTotals(n, cost)
	s.placeInOrder(n)
}

func (s leaseSet) placeInOrder(n lease) {
	parent, link := noLease, setRoot
	if last := s.get(setLast); last == noLease {
		s.put(setLast, n)
	} else if s.before(last, n) {
		s.put(setLast, n)
		parent, link = last, at(last, nodeRight)
	}
	if first := s.get(setFirst); first == noLease || s.before(n, first) {
		s.put(setFirst, n)
	}
	for s.get(link) != noLease {
		parent = s.get(link)
		link = at(parent, nodeRight)
		if s.before(n, parent) {
			link = at(parent, nodeLeft)
		}
	}
	s.attach(n, parent, link)
	for ; parent != noLease && s.priority(n) > s.priority(parent); parent = s.get(at(n, nodeParent)) {
		s.lift(n, parent)
	}
}

func (s leaseSet) remove(n lease) {
	s.addToTotals(n, -s.cost(n))
	s.put(setCount, s.get(setCount)-1)
	if s.get(setFirst) == n {
		s.put(setFirst, s.neighbour(n, nodeRight))
	}
	for _, mark := range [...]int{setLast, setCursor} {
		if s.get(mark) == n {
			s.put(mark, s.neighbour(n, nodeLeft))
		}
	}
	s.takeOutOfOrder(n)

	link := s.chain(s.id(n))
	for s.get(link) != n {
		link = at(s.get(link), nodeChain)
	}
	s.put(link, s.get(at(n, nodeChain)))
	s.put(at(n, nodeChain), s.get(setFree))
	s.put(setFree, n)
}

func (s leaseSet) takeOutOfOrder(n lease) {
	for {
		left, right := s.get(at(n, nodeLeft)), s.get(at(n, nodeRight))
		switch {
		case left == noLease || right == noLease:
			parent := s.get(at(n, nodeParent))
			s.attach(left|right, parent, s.linkTo(n, parent))
			return
		case s.priority(left) > s.priority(right):
			s.lift(left, n)
		default:
			s.lift(right, n)
		}
	}
}

// freeing returns the first lease at whose end at least units have been freed.
// It starts from its last answer, so a run of denials after a limit was lowered
// walks the leases once.
func (s leaseSet) freeing(units int64) lease {
	n, freed := s.get(setCursor), s.total(setCursorUnits)
	if n == noLease {
		n = s.get(setFirst)
		freed = s.cost(n)
	}
	for freed < units {
		n = s.neighbour(n, nodeRight)
		freed += s.cost(n)
	}
	for freed-s.cost(n) >= units {
		freed -= s.cost(n)
		n = s.neighbour(n, nodeLeft)
	}
	s.put(setCursor, n)
	s.putTotal(setCursorUnits, freed)
	return n
}
