package limiter

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"limitd/internal/wire"
)

// Receipt says what one charge took, from which of a key's states, and when. The zero Receipt is empty.
//
// Cancelling aims at the state as if the smaller cost had been charged at first, and never frees more. A state keeps no
// history, so where the receipt and the Credits cannot tell how much that is, Cancel frees the least that it could be.
type Receipt struct {
	// Units is how much of the charge has not been cancelled.
	Units int64
	// at is the monotonic time of the charge.
	at    Micros
	facts facts
	// state is a digest of the limit's identity.
	state uint32
}

// facts is what an algorithm notes about a charge. A monotonic time among them must be relative to the charge's.
type facts [7]uint64

// Credits is what has lowered a state's usage since a charge, other than time.
type Credits struct {
	// Refunded is the units of plain refunds, or Unknown.
	Refunded int64
	// Cancelled is the units that cancelling other receipts has freed, or Unknown.
	Cancelled int64
	// Fastest is at least the highest rate that the state was changed to and has left again.
	Fastest Rate
	// SameClock says that neither the state nor the receipt has been moved to another node's clock.
	SameClock bool
}

// Unknown stands for any number of units in Credits.
const Unknown = MaxUsage

// Faster returns the higher of two rates. The first may be the zero Rate.
func Faster(a, b Rate) Rate {
	if a.Scale == 0 || mul(a.Units, b.Scale).less(mul(b.Units, a.Scale)) {
		return b
	}
	return a
}

// cancellation is the outcome of an algorithm's cancel: the new state, the units freed, and the receipt's new facts.
type cancellation struct {
	state State
	freed int64
	facts facts
}

// Receipt returns the receipt for a Charge with the same arguments, and must be called just before it. It is empty for a
// charge that takes usage past the most that a state can count.
func (l *Limit) Receipt(s State, now *Now, d *Demand) Receipt {
	if d.Cost <= 0 {
		return Receipt{}
	}
	noted, ok := l.Algorithm.operations().receipt(*l, s, *now, *d)
	if !ok {
		return Receipt{}
	}
	return Receipt{Units: d.Cost, at: now.Mono, facts: noted, state: l.identityDigest()}
}

func (l *Limit) identityDigest() uint32 {
	var buf [64]byte
	return uint32(xxh3.Hash(l.AppendIdentity(buf[:0], "")))
}

// ChargedAt returns the monotonic time of the charge.
func (r *Receipt) ChargedAt() Micros { return r.at }

// IsFor says whether r holds units of a limit that shares its state with l.
func (r *Receipt) IsFor(l *Limit) bool { return r.Units > 0 && r.state == l.identityDigest() }

// Cancel lowers the cost of the charge that r is for by up to units, and takes them off r. It returns the new state and how
// many units that freed, rounded up, which may be fewer or none.
//
// It needs only the part of l that ParseIdentity gives, and treats s.Body and spare as Charge does.
func (l *Limit) Cancel(s State, now *Now, r *Receipt, units int64, since Credits, spare []byte) (next State, freed int64) {
	if units <= 0 || !r.IsFor(l) {
		return s, 0
	}
	units = min(units, r.Units)
	since.Refunded = min(max(0, since.Refunded), Unknown)
	since.Cancelled = min(max(0, since.Cancelled), Unknown)
	done := l.Algorithm.operations().cancel(*l, s, *now, *r, units, since, spare)
	r.Units -= units
	r.facts = done.facts
	if r.Units == 0 {
		*r = Receipt{}
	}
	return done.state, done.freed
}

// unchanged is the cancellation that frees nothing.
func (r *Receipt) unchanged(s State) cancellation { return cancellation{state: s, facts: r.facts} }

// unrefunded returns how many of units no plain refund can have freed already.
func (r *Receipt) unrefunded(units int64, since Credits) int64 {
	return max(0, min(units, r.Units-since.Refunded))
}

// Append appends r. Its time is written relative to base, a monotonic time that the reader must know on its own clock.
func (r *Receipt) Append(dst []byte, base Micros) []byte {
	dst = binary.AppendUvarint(dst, uint64(r.Units))
	if r.Units == 0 {
		return dst
	}
	dst = appendUint(dst, uint64(r.state), 4)
	dst = binary.AppendVarint(dst, int64(r.at-base))
	count := len(r.facts)
	for count > 0 && r.facts[count-1] == 0 {
		count--
	}
	dst = append(dst, byte(count))
	for _, fact := range r.facts[:count] {
		dst = binary.AppendUvarint(dst, fact)
	}
	return dst
}

// ReadReceipt reads what Append wrote. Other bytes make in fail, or give a receipt that is safe to pass to Cancel.
func ReadReceipt(in *wire.Reader, base Micros) Receipt {
	r := Receipt{Units: int64(in.Uvarint())}
	if r.Units == 0 {
		return r
	}
	r.state = uint32(readUint(in.Take(4)))
	offset := Micros(in.Varint())
	r.at = base + offset
	count := int(in.Byte())
	in.Require(uint64(r.Units) <= MaxUsage && -farthest < offset && offset < farthest && count <= len(r.facts))
	for i := range min(count, len(r.facts)) {
		r.facts[i] = in.Uvarint()
	}
	if !in.OK() {
		return Receipt{}
	}
	return r
}
