package table

import (
	"encoding/binary"
	"math/bits"
)

// A segment is one page of the index: a small hash table of groups. A group is one
// cache line:
//
//	10 bytes  a tag for each slot: part of the hash, or 0 if the slot is empty
//	uint16    how many keys passed this group because it was full
//	2 bytes   unused
//	10 refs   of 5 bytes each
//
// Counting the keys that passed ends a search without tombstones.
const (
	groupSize        = 64
	groupsPerSegment = pageSize / groupSize
	slotsPerGroup    = 10
	passedOffset     = 10
	refsOffset       = 14
	refSize          = 5

	splitCount = groupsPerSegment * slotsPerGroup * 7 / 8
	mergeCount = splitCount / 2
)

type group [groupSize]byte

func tagOf(hash uint64) byte { return max(byte(hash), 1) }
func homeOf(hash uint64) int { return int(hash >> 8 % groupsPerSegment) }

func groupAt(segment *page, i int) *group {
	return (*group)(segment[uint(i)%groupsPerSegment*groupSize:])
}

// match returns a bit for each slot that has the tag.
func (g *group) match(tag byte) uint {
	const ones, lows, gather = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	x := binary.LittleEndian.Uint64(g[:]) ^ ones*uint64(tag)
	y := binary.LittleEndian.Uint64(g[2:]) ^ ones*uint64(tag)
	return uint(^(x&lows+lows|x|lows)*gather>>56 | ^(y&lows+lows|y|lows)*gather>>56<<2)
}

func (g *group) passed() uint16 { return binary.LittleEndian.Uint16(g[passedOffset:]) }

func (g *group) addPassed(n int) {
	binary.LittleEndian.PutUint16(g[passedOffset:], g.passed()+uint16(n))
}

func (g *group) ref(slot int) ref {
	return ref(binary.LittleEndian.Uint64(g[refsOffset+refSize*(slot+1)-8:]) >> 24)
}

func (g *group) setRef(slot int, r ref) {
	b := g[refsOffset+refSize*slot:]
	binary.LittleEndian.PutUint32(b, uint32(r))
	b[4] = byte(r >> 32)
}

// link enters a record in a segment that is not full.
func link(segment pageID, hash uint64, r ref) {
	segment.info().count++
	for memory, i := segment.bytes(), homeOf(hash); ; i++ {
		g := groupAt(memory, i)
		if empty := g.match(0); empty != 0 {
			slot := bits.TrailingZeros(empty)
			g[slot] = tagOf(hash)
			g.setRef(slot, r)
			return
		}
		g.addPassed(1)
	}
}

// slotOf finds a record that is in the segment, and adds delta to the count of each
// group that it passed.
func slotOf(segment pageID, hash uint64, r ref, delta int) (*group, int) {
	for memory, i := segment.bytes(), homeOf(hash); ; i++ {
		g := groupAt(memory, i)
		for m := g.match(tagOf(hash)); m != 0; m &= m - 1 {
			if slot := bits.TrailingZeros(m); g.ref(slot) == r {
				return g, slot
			}
		}
		if g.passed() == 0 {
			panic("table: a record is missing from the index")
		}
		g.addPassed(delta)
	}
}

func unlink(segment pageID, hash uint64, r ref) {
	g, slot := slotOf(segment, hash, r, -1)
	g[slot] = 0
	segment.info().count--
}

// appendRefs appends the segment's records, and starts to load them into the cache.
func (t *Table) appendRefs(refs []ref, segment pageID) []ref {
	start := len(refs)
	for memory, i := segment.bytes(), 0; i < groupsPerSegment; i++ {
		g := groupAt(memory, i)
		for m := ^g.match(0) & (1<<slotsPerGroup - 1); m != 0; m &= m - 1 {
			refs = append(refs, g.ref(bits.TrailingZeros(m)))
		}
	}
	for _, r := range refs[start:] {
		t.loaded += t.record(r)[0]
	}
	return refs
}
