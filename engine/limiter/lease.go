package limiter

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// LeaseID is a 128-bit digest of a lease's id, which gives all leases one size.
type LeaseID struct{ hi, lo uint64 }

// NewLeaseID returns the digest of id. It is the same in every process.
func NewLeaseID(id []byte) LeaseID {
	sum := xxh3.Hash128(id)
	return LeaseID{sum.Hi, sum.Lo}
}

// openLeases drops the leases of s that have run out, and returns the set with
// the present time in its ticks. The state's deadline is the end of the last
// lease.
func openLeases(s State, now *Now) (set leaseSet, tick Micros) {
	set = leaseSet(s.Body)
	tick = set.end(set.get(setLast)) - s.Deadline.Left(now)
	for first := set.get(setFirst); set.end(first) <= tick; first = set.get(setFirst) {
		set.remove(first)
	}
	return set, tick
}

// closeLeases returns the state that holds set, at a smaller size if it is
// mostly empty.
func closeLeases(set leaseSet, tick Micros, now *Now, spare []byte) State {
	count := int(set.get(setCount))
	if count == 0 {
		return State{}
	}
	if count <= set.capacity()/8 {
		set = set.resized(2*count, spare)
	}
	return State{MonoDeadline(now.Mono + set.end(set.get(setLast)) - tick), set}
}

func (l *Limit) assessLeases(s State, now *Now, d *Demand, out *Standing) {
	set, tick := openLeases(s, now)
	out.Used, out.Reset = set.total(setUnits), s.Deadline.Left(now)
	own := set.find(d.Lease)
	if own != noLease {
		out.Held, out.Repeat = set.cost(own), set.call(own) == d.Call
	} else if set.get(setFree) == noLease {
		out.Growth = len(set)
	}
	if d.Cost > out.Held && l.mustWait(out.Used-out.Held, d.Cost) {
		excess := out.Used - out.Held + d.Cost - l.Max
		last := set.freeing(excess)
		// The end of the caller's own lease makes no room for it.
		if own != noLease && !set.before(last, own) {
			last = set.freeing(excess + out.Held)
		}
		out.Wait = set.end(last) - tick
	}
}

// chargeLeases takes or renews the lease of d, for l.Period from now.
func (l *Limit) chargeLeases(s State, now *Now, d *Demand, spare []byte) State {
	if d.Cost <= 0 {
		return s
	}
	var set leaseSet
	var tick Micros
	if s.Body == nil {
		set = newLeaseSet(1, spare)
	} else {
		set, tick = openLeases(s, now)
	}
	if own := set.find(d.Lease); own != noLease {
		set.remove(own)
	}
	if cost := min(d.Cost, MaxUsage-set.total(setUnits)); cost > 0 {
		if set.get(setFree) == noLease {
			set = set.resized(2*set.capacity(), spare)
		}
		set.add(d.Lease, d.Call, tick+l.Period, cost)
	}
	return closeLeases(set, tick, now, spare)
}

// Holds says whether the state of a Concurrency limit has a live lease with that id.
func Holds(s State, now *Now, id LeaseID) bool {
	if s.Body == nil {
		return false
	}
	set, _ := openLeases(s, now)
	return set.find(id) != noLease
}

// Release ends a lease that s Holds. It treats s.Body and spare as Charge does.
func Release(s State, now *Now, id LeaseID, spare []byte) State {
	set, tick := openLeases(s, now)
	set.remove(set.find(id))
	return closeLeases(set, tick, now, spare)
}

// DemandSize is what Append appends.
const DemandSize = 32

// Append appends d as four little-endian words: the lease's id, the call and the cost.
func (d *Demand) Append(dst []byte) []byte {
	for _, word := range [...]uint64{d.Lease.hi, d.Lease.lo, d.Call, uint64(d.Cost)} {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

// ParseDemand reads what Append wrote.
func ParseDemand(b []byte) Demand {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	return Demand{Lease: LeaseID{word(0), word(1)}, Call: word(2), Cost: int64(word(3))}
}
