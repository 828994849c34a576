package collection

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// ref is the address of a cell, and never 0. It is a chunk's number and an offset in units, or the bit separate and a number.
type ref uint32

const (
	unit       = 8
	offsetBits = 11
	separate   = ref(1 << 31)

	// maxShared is the largest cell that is taken from a chunk.
	maxShared = 256
	minChunk  = 2 * maxShared
	maxChunk  = unit << offsetBits
	maxChunks = int(separate>>offsetBits) - 1

	wordSize  = 8
	sliceSize = 3 * wordSize
	chunkSize = sliceSize + wordSize
)

// A released cell starts with a word that has these bits, and its size in units in the third byte. No cell in use does,
// as that would be too long a name or too high a leaf's number. The ref of the next spare cell follows.
const releasedMark = 0xff00ffff

// cells is the memory of a Large's entries. Short ones lie side by side in chunks, so that they cost the collector
// nothing. A cell that is released serves the next entry of its size, or is given back by a sweep.
type cells struct {
	chunks Numbered[chunk]
	// open is the first ref of the chunk that new cells are taken from, or 0.
	open ref
	// spare has the first released cell of each size, and idle the bytes of all.
	spare [maxShared / unit]ref
	idle  int
	own   Numbered[[]byte]
	// held is the bytes of all chunks and separate cells. Of those, used are in cells.
	held, used int
	sweeper
}

type chunk struct {
	// bytes is the cells that have been taken from it.
	bytes []byte
	// draining says that a sweep is going to empty it.
	draining bool
}

func cellSize(size int) int { return (size + unit - 1) &^ (unit - 1) }

func firstRef(chunk uint32) ref { return ref(chunk+1) << offsetBits }

func (c *cells) chunkOf(r ref) *chunk { return &c.chunks.Values[r>>offsetBits-1] }

// at returns a cell, and perhaps more after it.
func (c *cells) at(r ref) Packed {
	if r >= separate {
		return c.own.Values[r-separate]
	}
	return c.chunkOf(r).bytes[r%(1<<offsetBits)*unit:]
}

// take returns a cell of at least that size, which must not be 0.
func (c *cells) take(size int) ref {
	size = cellSize(size)
	c.used += size
	if size <= maxShared {
		if spare := &c.spare[size/unit-1]; *spare != 0 {
			r := *spare
			*spare = ref(binary.LittleEndian.Uint32(c.at(r)[4:]))
			c.idle -= size
			return r
		}
		if c.open != 0 && len(c.chunkOf(c.open).bytes)+size <= cap(c.chunkOf(c.open).bytes) || c.addChunk() {
			open := c.chunkOf(c.open)
			offset := len(open.bytes)
			open.bytes = open.bytes[:offset+size]
			return c.open + ref(offset/unit)
		}
	}
	cell := slices.Grow([]byte(nil), size)
	c.held += cap(cell)
	return separate + ref(c.own.Add(cell[:size]))
}

// addChunk adds a quarter of the memory in use at most. It fails if refs have run out.
func (c *cells) addChunk() bool {
	if len(c.chunks.Values)-len(c.chunks.spare) == maxChunks {
		return false
	}
	size := min(max(minChunk, 1<<bits.Len(uint(c.used/8))), maxChunk)
	c.open = firstRef(c.chunks.Add(chunk{bytes: make([]byte, 0, size)}))
	c.held += size
	return true
}

// release gives back a cell that was taken for that size.
func (c *cells) release(r ref, size int) {
	size = cellSize(size)
	cell := c.at(r)
	c.used -= size
	c.released += size
	if r >= separate {
		c.held -= cap(cell)
		c.own.Remove(uint32(r - separate))
		return
	}
	binary.LittleEndian.PutUint32(cell, releasedMark|uint32(size/unit)<<16)
	if !c.chunkOf(r).draining {
		spare := &c.spare[size/unit-1]
		binary.LittleEndian.PutUint32(cell[4:], uint32(*spare))
		*spare = r
		c.idle += size
	}
}

// releasedSize returns the size of a cell of a chunk if it has been released, and otherwise 0.
func releasedSize(cell []byte) int {
	if binary.LittleEndian.Uint32(cell)&releasedMark != releasedMark {
		return 0
	}
	return int(cell[2]) * unit
}

func (c *cells) footprint() int {
	return c.held + c.chunks.footprint(chunkSize) + c.own.footprint(sliceSize)
}
