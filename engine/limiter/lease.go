package limiter

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// Concurrency limits the units that live leases hold.
const Concurrency Algorithm = 5

var concurrency = &leaseAlgorithm{timed{description{
	number: Concurrency, name: "concurrency", holdsLeases: true,
	command: &command{
		name: "acquire", maxName: "limit", valueName: "ttl", example: "10 30s",
		summary: "Takes or renews a lease, of which at most the limit live at once.",
		notes:   "The id names the lease, so only `PEEK`, `CLEAR` and `COST 0` do without one.",
	},
}}}

type leaseAlgorithm struct{ timed }

// Leases returns a limit that charges leases with that ttl, and has no Max.
func Leases(ttl Micros) Limit { return Limit{Algorithm: Concurrency, Period: ttl} }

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

func (*leaseAlgorithm) span(Limit) Micros { return 0 }

func (*leaseAlgorithm) accept(_ Limit, s State, _ Now) bool { return leaseSet(s.Body).accept() }

func (*leaseAlgorithm) assess(l Limit, s State, now Now, d Demand) (out Standing) {
	set, tick := openLeases(s, &now)
	out.Used = set.total(setUnits)
	out.Reset = s.Deadline.Left(&now)
	own := set.find(d.Lease)
	if own != noLease {
		out.Held = set.cost(own)
		out.Repeat = set.call(own) == d.Call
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
	return out
}

func (a *leaseAlgorithm) usage(l Limit, s State, now Now) int64 {
	return a.assess(l, s, now, Demand{}).Used
}

// charge takes or renews the lease of d, for l.Period from now.
func (*leaseAlgorithm) charge(l Limit, s State, now Now, d Demand, spare []byte) State {
	if d.Cost <= 0 {
		return s
	}
	var set leaseSet
	var tick Micros
	if s.Body == nil {
		set = newLeaseSet(1, spare)
	} else {
		set, tick = openLeases(s, &now)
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
	return closeLeases(set, tick, &now, spare)
}

func (*leaseAlgorithm) backdate(_ Limit, _ State, now Now, _ Micros) Now { return now }

// estimate puts all of the usage in one lease, which no id names.
func (a *leaseAlgorithm) estimate(_ Limit, used int64, reset Micros, now Now, spare []byte) State {
	return a.charge(Leases(reset), State{}, now, Demand{Cost: used}, spare)
}

// receipt notes the lease, and the one that it replaces.
func (*leaseAlgorithm) receipt(l Limit, s State, now Now, d Demand) (facts, bool) {
	replaced := FindLease(s, &now, d.Lease)
	return leaseFacts(d, l.Period, replaced, now.Mono), l.Usage(s, &now)-replaced.Cost+d.Cost <= MaxUsage
}

func leaseFacts(d Demand, ttl Micros, replaced HeldLease, at Micros) facts {
	return facts{d.Lease.hi, d.Lease.lo, d.Call, uint64(ttl), uint64(replaced.Cost), replaced.Call, uint64(max(0, replaced.End-at))}
}

// leases reads what leaseFacts noted.
func (r *Receipt) leases() (id LeaseID, taken, replaced HeldLease) {
	f := &r.facts
	taken = HeldLease{r.Units, f[2], r.at + Micros(f[3])}
	replaced = HeldLease{int64(min(f[4], MaxUsage)), f[5], r.at + Micros(f[6])}
	return LeaseID{f[0], f[1]}, taken, replaced
}

// cancel makes the lease smaller. Once none of it is left, the lease that it replaced is put back.
func (a *leaseAlgorithm) cancel(_ Limit, s State, now Now, r Receipt, units int64, since Credits, spare []byte) cancellation {
	id, taken, replaced := r.leases()
	held := FindLease(s, &now, id)
	ranOut := held.Cost == 0 && taken.End <= now.Mono
	// On a replica the two ends can differ a little. There only a later one shows a renewal.
	sameEnd := held.End == taken.End || held.End < taken.End && !since.SameClock
	same := held.Cost == taken.Cost && held.Call == taken.Call && sameEnd
	if !same && !ranOut {
		return r.unchanged(s) // a later call has renewed or released the lease
	}
	next := held
	next.Cost -= units
	if units == r.Units {
		next = replaced
	}
	if next.Cost <= 0 || next.End <= now.Mono {
		return cancellation{EndLease(s, &now, id, spare), held.Cost, r.facts}
	}
	rest := Leases(min(next.End-now.Mono, maxPeriod))
	s = a.charge(rest, s, now, Demand{Cost: next.Cost, Lease: id, Call: next.Call}, spare)
	return cancellation{s, max(0, held.Cost-next.Cost), r.facts}
}

// RenewedSince says whether the call that took the lease of r has renewed it since, so that cancelling r would leave it in s.
func RenewedSince(s State, now *Now, r *Receipt) bool {
	id, taken, _ := r.leases()
	held := FindLease(s, now, id)
	return held.Cost > 0 && held.Call == taken.Call && held.End != taken.End
}

// HeldLease is a lease as it stood at some time. The zero HeldLease is none.
type HeldLease struct {
	Cost int64
	Call uint64
	// End is in monotonic time.
	End Micros
}

// FindLease returns the live lease with that id in the state of a Concurrency limit.
func FindLease(s State, now *Now, id LeaseID) HeldLease {
	if s.Body == nil {
		return HeldLease{}
	}
	set, tick := openLeases(s, now)
	own := set.find(id)
	if own == noLease {
		return HeldLease{}
	}
	return HeldLease{set.cost(own), set.call(own), now.Mono + set.end(own) - tick}
}

// Holds says whether the state of a Concurrency limit has a live lease with that id.
func Holds(s State, now *Now, id LeaseID) bool { return FindLease(s, now, id).Cost > 0 }

// EndLease ends the lease with that id, if s Holds it. It treats s.Body and spare as Charge does.
func EndLease(s State, now *Now, id LeaseID, spare []byte) State {
	if !Holds(s, now, id) {
		return s
	}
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
