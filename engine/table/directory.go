package table

import "sync/atomic"

// directory maps the top bits of a hash to a segment (extendible hashing). A
// segment of depth d holds the hashes that share their top d bits. A full segment
// splits alone, so no insertion moves more than a few hundred keys.
//
// The entries are atomic for the sake of Lookahead.
type directory struct {
	depth    uint8
	segments []atomic.Uint32
}

func (d *directory) segment(hash uint64) pageID {
	return pageID(d.segments[hash>>1>>((63-d.depth)&63)].Load())
}

// span returns how many hashes a segment of that depth covers, less one.
func span(depth uint8) uint64 { return ^uint64(0) >> depth }

// assign makes segment the one for its whole range, which includes hash.
func (d *directory) assign(hash uint64, segment pageID) {
	mask := span(segment.info().depth)
	for i := (hash &^ mask) >> (64 - d.depth); i <= (hash|mask)>>(64-d.depth); i++ {
		d.segments[i].Store(uint32(segment))
	}
}

func (d *directory) doubled() *directory {
	next := &directory{d.depth + 1, make([]atomic.Uint32, 2*len(d.segments))}
	for i := range next.segments {
		next.segments[i].Store(d.segments[i/2].Load())
	}
	return next
}

func resetSegment(segment pageID, depth uint8) pageID {
	*segment.bytes() = page{}
	*segment.info() = pageInfo{depth: depth}
	return segment
}

func (t *Table) relink(refs []ref) {
	d := t.directory.Load()
	for _, r := range refs {
		hash := Hash(t.record(r).Key())
		link(d.segment(hash), hash, r)
	}
}

// segmentWithRoom returns the segment for hash, after growing the index if need be.
func (t *Table) segmentWithRoom(hash uint64) pageID {
	d := t.directory.Load()
	if d == nil {
		d = &directory{segments: make([]atomic.Uint32, 1)}
		d.assign(0, resetSegment(t.takePage(), 0))
		t.directory.Store(d)
	}
	if segment := d.segment(hash); segment.info().count < splitCount {
		return segment
	}
	t.split(d, hash)
	return t.segmentWithRoom(hash)
}

func (t *Table) split(d *directory, hash uint64) {
	var buf [splitCount]ref
	segment := d.segment(hash)
	refs := t.appendRefs(buf[:0], segment)
	depth := segment.info().depth + 1
	if depth > d.depth {
		d = d.doubled()
		t.directory.Store(d)
	}
	resetSegment(segment, depth)
	d.assign(hash, resetSegment(t.takePage(), depth))
	t.relink(refs)
}

// mergeIfSparse joins the segment for hash with its sibling while both are mostly empty.
func (t *Table) mergeIfSparse(hash uint64) {
	for d := t.directory.Load(); ; {
		segment := d.segment(hash)
		own := segment.info()
		if own.depth == 0 || own.count > mergeCount/2 {
			return
		}
		sibling := d.segment(hash ^ (span(own.depth) + 1))
		if sibling.info().depth != own.depth || own.count+sibling.info().count > mergeCount {
			return
		}
		var buf [mergeCount]ref
		refs := t.appendRefs(buf[:0], segment)
		sibling.info().depth--
		d.assign(hash, sibling)
		t.returnPage(segment)
		t.relink(refs)
	}
}

// repoint tells the index that the record at from now stands at to.
func (t *Table) repoint(from, to ref) {
	if from != to {
		hash := Hash(t.record(to).Key())
		g, slot := slotOf(t.directory.Load().segment(hash), hash, from, 0)
		g.setRef(slot, to)
	}
}
