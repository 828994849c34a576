package table

import "math/bits"

// Lookahead brings the records of several keys into the processor's cache at once,
// so that their cache misses overlap. It needs no lock: it reads what may be
// changing, and at worst loads the wrong line.
type Lookahead struct {
	groups  []*group
	tags    []byte
	records []Record
	// loaded sums what was read, so that the compiler keeps the reads.
	loaded byte
}

const (
	lineSize = 64
	// maxLoaded is how much of a long record is loaded.
	maxLoaded = 8 * lineSize
)

// HasIndex says whether t may hold any record. It needs no lock.
func (t *Table) HasIndex() bool { return t.directory.Load() != nil }

// Add notes that hash is about to be looked up in t.
func (l *Lookahead) Add(t *Table, hash uint64) {
	if d := t.directory.Load(); d != nil {
		l.groups = append(l.groups, groupAt(d.segment(hash).bytes(), homeOf(hash)))
		l.tags = append(l.tags, tagOf(hash))
	}
}

// Load reads all that was added, and forgets it. The loops that miss the cache do
// nothing else, so that many of their reads are under way together.
//
//go:norace
func (l *Lookahead) Load() {
	var sum byte
	for _, g := range l.groups {
		sum += g[0]
	}
	records := l.records[:0]
	for i, g := range l.groups {
		m := g.match(l.tags[i])
		if m == 0 {
			continue
		}
		r := g.ref(bits.TrailingZeros(m))
		if region := r.page() / pagesPerRegion; r < largeRef && regions[region].memory.Load() != nil {
			records = append(records, r.page().bytes()[r.offset():])
		}
	}
	for _, r := range records {
		// A small record may end in the next line.
		const smallRecord = 32
		sum += r[0] + r[min(len(r), smallRecord)-1]
	}
	for _, r := range records {
		// This is the size of a record with a short key, and otherwise a guess.
		size := int(r[1]) + int(r[2]&0x7f) + int(r[2]>>7)*int(r[3])<<7
		for at := min(size+3, len(r)-1, maxLoaded); at >= lineSize/2; at -= lineSize {
			sum += r[at]
		}
	}
	l.groups = l.groups[:0]
	l.tags = l.tags[:0]
	l.records = records
	l.loaded = sum
}
