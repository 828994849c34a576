package collection

import (
	"hash/maphash"
	"slices"
)

// A page doubles from minSlots to maxSlots, and from then on splits. Either happens when it is three quarters full.
const (
	minSlots = 8
	maxSlots = 1024

	slotSize = 8
	pageSize = 48
)

// index finds entries by name. It grows a page at a time, so that no edit takes long.
type index struct {
	seed maphash.Seed
	// pages is chosen from by the top depth bits of a hash. A page of less depth is there several times.
	pages []*page
	depth uint8
	// held is the bytes of the pages.
	held int
}

// page is a hash table with linear probing.
type page struct {
	slots []slot
	count int
	depth uint8
}

// slot is empty if its ref is 0.
type slot struct {
	hash uint32
	ref  ref
}

// location is the slot that has a name, or else the empty one where it belongs. It is valid until the index changes.
type location struct {
	page     *page
	at, hash uint32
}

func (s location) ref() ref { return s.page.slots[s.at].ref }

func (s location) set(r ref) { s.page.slots[s.at] = slot{s.hash, r} }

func newIndex() index {
	x := index{seed: maphash.MakeSeed()}
	x.pages = []*page{x.newPage(minSlots, 0)}
	return x
}

func (x *index) newPage(slots int, depth uint8) *page {
	x.held += pageSize + slotSize*slots
	return &page{slots: make([]slot, slots), depth: depth}
}

func (x *index) pageNumber(hash uint32) int { return int(uint64(hash) << x.depth >> 32) }

func (x *index) find(name string, in *entries) location {
	hash := uint32(maphash.String(x.seed, name))
	p := x.pages[x.pageNumber(hash)]
	mask := uint32(len(p.slots) - 1)
	for at := hash & mask; ; at = (at + 1) & mask {
		if s := p.slots[at]; s.ref == 0 || s.hash == hash && in.name(s.ref) == name {
			return location{p, at, hash}
		}
	}
}

// add fills an empty location.
func (x *index) add(s location, r ref) {
	s.set(r)
	s.page.count++
	if s.page.count > len(s.page.slots)/4*3 {
		x.grow(s.page, s.hash)
	}
}

// grow replaces the page that has a hash.
func (x *index) grow(old *page, hash uint32) {
	x.held -= pageSize + slotSize*len(old.slots)
	if len(old.slots) < maxSlots {
		x.pages[0] = x.newPage(2*len(old.slots), 0)
	} else {
		x.split(old.depth, hash)
	}
	for _, s := range old.slots {
		if s.ref != 0 {
			x.pages[x.pageNumber(s.hash)].put(s)
		}
	}
}

// split puts two empty pages in the place of the one that has a hash.
func (x *index) split(depth uint8, hash uint32) {
	if depth == x.depth {
		doubled := slices.Grow([]*page(nil), 2*len(x.pages))
		for _, p := range x.pages {
			doubled = append(doubled, p, p)
		}
		x.pages = doubled
		x.depth = depth + 1
	}
	halves := [2]*page{x.newPage(maxSlots, depth+1), x.newPage(maxSlots, depth+1)}
	places := 1 << (x.depth - depth)
	first := x.pageNumber(hash) &^ (places - 1)
	for i := range places {
		x.pages[first+i] = halves[2*i/places]
	}
}

func (p *page) put(s slot) {
	mask := uint32(len(p.slots) - 1)
	at := s.hash & mask
	for p.slots[at].ref != 0 {
		at = (at + 1) & mask
	}
	p.slots[at] = s
	p.count++
}

// clear empties a location, and moves up the slots that had to go past it.
func (s location) clear() {
	slots, hole := s.page.slots, s.at
	mask := uint32(len(slots) - 1)
	for at := (hole + 1) & mask; slots[at].ref != 0; at = (at + 1) & mask {
		if (at-slots[at].hash)&mask >= (at-hole)&mask {
			slots[hole], hole = slots[at], at
		}
	}
	slots[hole] = slot{}
	s.page.count--
}

// walk visits all entries, until visit returns false.
func (x *index) walk(in *entries, visit func(Entry) bool) {
	var refs [maxSlots]ref
	for i := 0; i < len(x.pages); i += 1 << (x.depth - x.pages[i].depth) {
		// Gathering them first takes no branch that the processor would guess wrong.
		count := 0
		for _, s := range x.pages[i].slots {
			refs[count] = s.ref
			if s.ref != 0 {
				count++
			}
		}
		if !in.visit(refs[:count], visit) {
			return
		}
	}
}

func (x *index) footprint() int { return x.held + wordSize*cap(x.pages) }
