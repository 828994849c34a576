package collection

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// ref is the address of a cell, and never 0. It is a chunk's number and an offset in units, or apart and a number.
type ref uint32

const (
	unit       = 8
	offsetBits = 11
	apart      = ref(1 << 31)

	// maxShared is the largest cell that is cut from a chunk.
	maxShared = 256
	minChunk  = 2 * maxShared
	maxChunk  = unit << offsetBits
	maxChunks = int(apart>>offsetBits) - 1

	wordSize  = 8
	sliceSize = 3 * wordSize
)

// cells is the memory of a Large's entries. Short ones lie side by side in chunks, so that they cost the collector
// nothing. A cell that is released serves the next entry of its size.
type cells struct {
	chunks [][]byte
	// cut is how much of the last chunk has been given out.
	cut int
	// spare has the first released cell of each size. It starts with the ref of the next.
	spare [maxShared / unit]ref
	own   numbered[[]byte]
	// held is the bytes of all chunks and cells apart. Of those, used are in cells, and idle in ones that were released.
	held, used, idle int
}

func cellSize(size int) int { return (size + unit - 1) &^ (unit - 1) }

// at returns a cell, and perhaps more after it.
func (c *cells) at(r ref) []byte {
	if r >= apart {
		return c.own.values[r-apart]
	}
	return c.chunks[r>>offsetBits-1][r%(1<<offsetBits)*unit:]
}

// take returns a cell of at least that size, which must not be 0.
func (c *cells) take(size int) ref {
	size = cellSize(size)
	if c.used += size; size <= maxShared {
		if spare := &c.spare[size/unit-1]; *spare != 0 {
			r := *spare
			*spare, c.idle = ref(binary.LittleEndian.Uint32(c.at(r))), c.idle-size
			return r
		}
		if len(c.chunks) > 0 && c.cut+size <= len(c.chunks[len(c.chunks)-1]) || c.addChunk() {
			c.cut += size
			return ref(len(c.chunks)<<offsetBits | (c.cut-size)/unit)
		}
	}
	cell := slices.Grow([]byte(nil), size)
	c.held += cap(cell)
	return apart + ref(c.own.add(cell[:size]))
}

// addChunk grows the memory by a quarter at most. It fails if refs have run out.
func (c *cells) addChunk() bool {
	if len(c.chunks) == maxChunks {
		return false
	}
	size := min(max(minChunk, 1<<bits.Len(uint(c.held/8))), maxChunk)
	c.chunks, c.cut, c.held = append(c.chunks, make([]byte, size)), 0, c.held+size
	return true
}

// release gives back a cell that was taken for that size.
func (c *cells) release(r ref, size int) {
	size = cellSize(size)
	if c.used -= size; r >= apart {
		c.held -= cap(c.at(r))
		c.own.remove(uint32(r - apart))
		return
	}
	spare := &c.spare[size/unit-1]
	binary.LittleEndian.PutUint32(c.at(r), uint32(*spare))
	*spare, c.idle = r, c.idle+size
}

// isSparse says whether more memory waits to be used again than is in use.
func (c *cells) isSparse() bool { return c.idle+sliceSize*len(c.own.spare) > c.used+2*minChunk }

func (c *cells) footprint() int { return c.held + sliceSize*cap(c.chunks) + c.own.footprint(sliceSize) }

// numbered gives values small numbers, and uses those of removed ones again.
type numbered[T any] struct {
	values []T
	spare  []uint32
}

func (n *numbered[T]) add(value T) (number uint32) {
	last := len(n.spare) - 1
	if last < 0 {
		n.values = append(n.values, value)
		return uint32(len(n.values) - 1)
	}
	number, n.spare = n.spare[last], n.spare[:last]
	n.values[number] = value
	return number
}

func (n *numbered[T]) remove(number uint32) {
	clear(n.values[number : number+1])
	n.spare = append(n.spare, number)
}

func (n *numbered[T]) footprint(valueSize int) int { return valueSize*cap(n.values) + 4*cap(n.spare) }
