package table

import "math/bits"

// Lookahead brings the records of several keys into the processor's cache at once,
// so that their cache misses overlap. It needs no lock: it reads what may be
// changing, and at worst loads the wrong line.
type Lookahead struct {
	groups []*group
	tags   []byte
	lines  []*byte
	// loaded sums what was read, so that the compiler keeps the reads.
	loaded byte
}

// Add notes that hash is about to be looked up in t, which may be nil.
func (l *Lookahead) Add(t *Table, hash uint64) {
	if t == nil {
		return
	}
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
	lines := l.lines[:0]
	for i, g := range l.groups {
		m := g.match(l.tags[i])
		if m == 0 {
			continue
		}
		address := g.ref(bits.TrailingZeros(m)) * cellAlign
		if region := address / regionSize; region < maxRegions {
			if memory := regions[region].memory.Load(); memory != nil {
				// A small record may end in the next line.
				const smallRecord = 32
				lines = append(lines, &memory[address%regionSize], &memory[(address+smallRecord-1)%regionSize])
			}
		}
	}
	for _, line := range lines {
		sum += *line
	}
	l.groups, l.tags, l.lines, l.loaded = l.groups[:0], l.tags[:0], lines, sum
}
