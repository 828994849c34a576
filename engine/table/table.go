// Package table is a hash table of byte records that lives outside the Go heap.
//
// The collector never scans it. It grows and shrinks a page at a time, so no
// operation stalls, and it knows to the page how much memory it holds. It also
// keeps track of when records may expire, so a sweep reads only pages that are due.
package table

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
)

var seed = maphash.MakeSeed()

// Hash returns the hash under which key is stored. It differs between processes, so
// clients cannot pick keys that collide.
func Hash(key []byte) uint64 { return maphash.Bytes(seed, key) }

// Time is a time on the owner's clock.
type Time int64

// Forever is the expiry of a record that has none.
const Forever Time = math.MaxInt64

// Table maps keys to records. Its owner locks it, and calls Clear before dropping it.
type Table struct {
	directory atomic.Pointer[directory]
	count     int
	// earliest is a time before which no record expires.
	earliest Time
	used     *atomic.Int64
	cells    []cellList
	large    []largeRecord
	sweep    sweepPosition
	// loaded sums bytes that were read only to bring them into the cache.
	loaded byte
}

// New returns an empty table that adds the bytes that it holds to used.
func New(used *atomic.Int64) *Table { return &Table{used: used, earliest: Forever} }

// Len returns the number of records, expired or not.
func (t *Table) Len() int { return t.count }

// Entry is a record and its place. Its Record is nil if there is none.
type Entry struct {
	Record
	ref ref
}

// Find looks key up. hash must be Hash(key), here and in every other method.
func (t *Table) Find(hash uint64, key []byte) Entry {
	d := t.directory.Load()
	if d == nil {
		return Entry{}
	}
	memory, tag, home := d.segment(hash).bytes(), tagOf(hash), homeOf(hash)
	for i := home; i < home+groupsPerSegment; i++ {
		g := groupAt(memory, i)
		for m := g.match(tag); m != 0; m &= m - 1 {
			r := g.ref(bits.TrailingZeros(m))
			if record := t.record(r); string(record.Key()) == string(key) {
				return Entry{record, r}
			}
		}
		if g.passed() == 0 {
			break
		}
	}
	return Entry{}
}

// Put stores a copy of key and value in place of old, which is what Find gives for
// key. Neither may point into the table. The record does not expire before expiry.
func (t *Table) Put(old Entry, hash uint64, flags byte, key, value []byte, expiry Time) Entry {
	size := recordSize(key, value)
	e := old
	if old.Record == nil || !old.fits(size) {
		e.ref = t.allocate(size)
		e.Record = t.record(e.ref)
	}
	e.write(flags, key, value)
	t.Hasten(e, expiry)
	if old.Record == nil {
		link(t.segmentWithRoom(hash), hash, e.ref)
		t.count++
	} else if e.ref != old.ref {
		g, slot := slotOf(t.directory.Load().segment(hash), hash, old.ref, 0)
		g.setRef(slot, e.ref)
		t.free(old.ref)
		if old.ref&e.ref&largeRef != 0 {
			e.ref = old.ref // it was the last large record, so it filled the gap
		}
	}
	return e
}

// fits says whether a record of that size belongs in the place of e. One that has shrunk only a little stays, so that
// one whose size wavers does not keep moving.
func (e Entry) fits(size int) bool {
	room := len(e.Record)
	if e.ref&largeRef == 0 {
		room = cellSizes[e.ref.page().info().class]
	}
	return size <= room && (size > room*3/4-cellAlign || room == cellSizes[0])
}

// Hasten notes that e may expire as early as expiry. A later expiry needs no notice.
func (t *Table) Hasten(e Entry, expiry Time) {
	due := t.due(e.ref)
	*due = min(*due, expiry)
	t.earliest = min(t.earliest, expiry)
}

// Delete removes a record that exists.
func (t *Table) Delete(e Entry, hash uint64) {
	unlink(t.directory.Load().segment(hash), hash, e.ref)
	t.free(e.ref)
	t.count--
	t.mergeIfSparse(hash)
}

// Clear removes all records and gives all memory back.
func (t *Table) Clear() {
	if d := t.directory.Swap(nil); d != nil {
		for i := 0; i < len(d.segments); {
			segment := pageID(d.segments[i].Load())
			i += 1 << (d.depth - segment.info().depth)
			t.returnPage(segment)
		}
	}
	for _, list := range t.cells {
		for _, p := range list.pages {
			t.returnPage(p)
		}
	}
	for _, large := range t.large {
		t.used.Add(-int64(cap(large.record) + largeOverhead))
	}
	t.count = 0
	t.earliest = Forever
	t.cells = nil
	t.large = nil
	t.sweep = sweepPosition{}
}

// Scan visits a few hundred records at most, starting from cursor 0, and returns the
// cursor for the next call, or 0 at the end. Records come in the order of their
// hashes, so one that exists throughout comes exactly once, whatever else changes.
// Only the top 32 bits of a cursor are ever set. visit must not change the table.
func (t *Table) Scan(cursor uint64, visit func(Record)) (next uint64) {
	d := t.directory.Load()
	if d == nil {
		return 0
	}
	var buf [splitCount]ref
	segment := d.segment(cursor)
	mask := span(segment.info().depth)
	for _, r := range t.appendRefs(buf[:0], segment) {
		if record := t.record(r); cursor&mask == 0 || Hash(record.Key()) >= cursor {
			visit(record)
		}
	}
	return (cursor | mask) + 1
}

// Sample returns the record that a random number picks, or nil if there is none.
func (t *Table) Sample(random uint64) Record {
	if t.count == 0 {
		return nil
	}
	n := int(random % uint64(t.count))
	for class, list := range t.cells {
		size := cellSizes[class]
		perPage := pageSize / size
		if len(list.pages) > 0 {
			count := (len(list.pages)-1)*perPage + list.end/size
			if n < count {
				return t.record(cellRef(list.pages[n/perPage], n%perPage*size))
			}
			n -= count
		}
	}
	return t.large[n].record
}
