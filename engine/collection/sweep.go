package collection

// sweepPace is the bytes of chunks that a sweep empties for each byte that edits release.
const sweepPace = 4

// sweeper is the state of a sweep, which moves all entries to new chunks a few at a time, and drops the old ones.
type sweeper struct {
	// draining is the number of chunks that are left to empty. None has a lower number than next.
	draining, next uint32
	// released is the bytes that edits have released, and that the sweep has yet to keep pace with.
	released int
}

// reclaim follows each edit. It starts a sweep when a third of the cells' memory is idle. The index and the tables of
// numbers shrink only by a copy, which is made once they are most of the memory.
func (l *Large) reclaim() {
	const perEntry, fixed = 40, 1 << 10 // about what a new Large takes beside its cells
	c := &l.entries.cells
	if c.released == 0 {
		return
	}
	for c.released > 0 && (c.draining > 0 || c.idle > c.used/2+2*minChunk) {
		if c.draining == 0 {
			c.drainAll()
		}
		l.sweepChunk()
	}
	c.released = min(c.released, 0)
	if l.Footprint() > 4*int64(c.used+perEntry*l.len()+fixed) {
		l.fill(l.entries.kind, l.AppendPacked(make([]byte, 0, headerSize+c.used)))
	}
}

func (c *cells) drainAll() {
	c.open = 0
	c.spare = [len(c.spare)]ref{}
	c.idle = 0
	c.next = 0
	for i := range c.chunks.Values {
		if chunk := &c.chunks.Values[i]; chunk.bytes != nil {
			chunk.draining = true
			c.draining++
		}
	}
}

// sweepChunk empties the next draining chunk, and drops it.
func (l *Large) sweepChunk() {
	c := &l.entries.cells
	for !c.chunks.Values[c.next].draining {
		c.next++
	}
	bytes := c.chunks.Values[c.next].bytes
	for at := 0; at < len(bytes); {
		size := releasedSize(bytes[at:])
		if size == 0 {
			size = l.move(firstRef(c.next) + ref(at/unit))
		}
		at += size
	}
	c.chunks.Remove(c.next)
	c.draining--
	c.held -= cap(bytes)
	c.released -= cap(bytes) / sweepPace
}

// move copies an entry of a draining chunk to a new cell, whose size it returns.
func (l *Large) move(old ref) (size int) {
	var e Entry
	size = cellSize(l.entries.read(old, &e))
	l.entries.used -= size
	moved := l.entries.take(size)
	copy(l.entries.at(moved), l.entries.at(old)[:size])
	if l.entries.kind != List {
		l.find(e.Name).set(moved)
	}
	if l.entries.kind != Hash {
		c := l.order.cursorOf(old)
		c.leaf.refs[c.at] = moved
		c.leaf.noteAbove(0)
	}
	return size
}
