package table

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"limitd/internal/sys"
)

// Memory comes from the system in regions, goes back in chunks or less, and goes
// to tables in pages. Like the Go heap, the pool belongs to the process.
const (
	pageSize       = 4 << 10
	pagesPerChunk  = sys.HugePageSize / pageSize
	regionSize     = 64 << 20
	pagesPerRegion = regionSize / pageSize
	maxRegions     = 1 << 15 // 2 TiB

	// keptSparePages is how many unused pages stay resident for the next growth.
	keptSparePages = 256
)

type (
	pageID uint32
	page   = [pageSize]byte
)

// pageInfo belongs to the table that holds the page.
type pageInfo struct {
	// due is a time before which no record in a page of cells expires.
	due Time
	// class is the place of its cells' size in cellSizes.
	class uint8
	// count and depth describe an index segment.
	count uint16
	depth uint8
}

// A region stays mapped for good, so a look-ahead that holds no lock can read
// stale addresses safely.
var regions [maxRegions]struct {
	memory atomic.Pointer[[regionSize]byte]
	info   *[pagesPerRegion]pageInfo
}

func (p pageID) bytes() *page {
	return (*page)(regions[p/pagesPerRegion].memory.Load()[p%pagesPerRegion*pageSize:])
}

func (p pageID) info() *pageInfo { return &regions[p/pagesPerRegion].info[p%pagesPerRegion] }

type pageSet [pagesPerChunk / 64]uint64

func (s *pageSet) has(i int) bool { return s[i/64]>>(i%64)&1 != 0 }
func (s *pageSet) flip(i int)     { s[i/64] ^= 1 << (i % 64) }

// takeFirst removes the lowest member of a set that is not empty.
func (s *pageSet) takeFirst() int {
	w := 0
	for s[w] == 0 {
		w++
	}
	i := 64*w + bits.TrailingZeros64(s[w])
	s.flip(i)
	return i
}

// chunk is one huge page's worth of pages. An unused page is either spare, and
// still resident, or absent.
type chunk struct {
	spare, absent           pageSet
	spareCount, absentCount int
}

var pool struct {
	sync.Mutex
	chunks []chunk
	// No chunk before lowest has an unused page. Taking the lowest page empties
	// the high chunks first.
	lowest int
	spare  int
	// idle is the fewest spare pages since the last Trim: those nobody needed.
	idle int
}

func chunkBytes(index int) []byte {
	first := index * pagesPerChunk
	return regions[first/pagesPerRegion].memory.Load()[first%pagesPerRegion*pageSize:][:sys.HugePageSize]
}

func addChunk() {
	if first := len(pool.chunks) * pagesPerChunk; first%pagesPerRegion == 0 {
		memory, err := sys.Map(regionSize)
		if err != nil {
			panic("out of memory: " + err.Error())
		}
		region := &regions[first/pagesPerRegion]
		region.info = new([pagesPerRegion]pageInfo)
		region.memory.Store((*[regionSize]byte)(memory))
	}
	c := chunk{absentCount: pagesPerChunk}
	for w := range c.absent {
		c.absent[w] = math.MaxUint64
	}
	pool.chunks = append(pool.chunks, c)
}

// takePage returns a page with unspecified contents.
func takePage() pageID {
	pool.Lock()
	defer pool.Unlock()
	for ; ; pool.lowest++ {
		if pool.lowest == len(pool.chunks) {
			addChunk()
		}
		c := &pool.chunks[pool.lowest]
		first := pool.lowest * pagesPerChunk
		// The first chunk has small pages, so that a small server stays small.
		if c.absentCount == pagesPerChunk && pool.lowest > 0 {
			sys.UseHugePages(chunkBytes(pool.lowest))
			*c = chunk{spare: c.absent, spareCount: pagesPerChunk}
			pool.spare += pagesPerChunk
		}
		if c.spareCount > 0 {
			c.spareCount--
			pool.spare--
			pool.idle = min(pool.idle, pool.spare)
			return pageID(first + c.spare.takeFirst())
		}
		if c.absentCount > 0 {
			c.absentCount--
			return pageID(first + c.absent.takeFirst())
		}
	}
}

func returnPage(p pageID) {
	pool.Lock()
	defer pool.Unlock()
	index := int(p / pagesPerChunk)
	pool.chunks[index].spare.flip(int(p % pagesPerChunk))
	pool.chunks[index].spareCount++
	pool.spare++
	pool.lowest = min(pool.lowest, index)
}

// Resident returns the bytes that all tables have from the system, used or spare. Large records are in Go's heap instead.
func Resident() int64 {
	pool.Lock()
	defer pool.Unlock()
	pages := len(pool.chunks) * pagesPerChunk
	for i := range pool.chunks {
		pages -= pool.chunks[i].absentCount
	}
	return int64(pages) * pageSize
}

// Trim gives the system as many pages as have gone unused since the last Trim. It
// calls pause after each short step, with no lock held.
func Trim(pause func()) {
	pool.Lock()
	defer pool.Unlock()
	for i := len(pool.chunks) - 1; i >= 0 && pool.idle > keptSparePages; i-- {
		c := &pool.chunks[i]
		// The chunk that is being filled keeps its huge page.
		if c.spareCount == 0 || i == pool.lowest && c.absentCount == 0 && c.spareCount < pagesPerChunk {
			continue
		}
		pool.spare -= c.spareCount
		pool.idle -= c.spareCount
		c.release(chunkBytes(i))
		pool.Unlock()
		pause()
		pool.Lock()
	}
	pool.idle = pool.spare
}

// release makes the chunk's spare pages absent.
func (c *chunk) release(memory []byte) {
	for w := range c.spare {
		c.absent[w] |= c.spare[w]
	}
	*c = chunk{absent: c.absent, absentCount: c.absentCount + c.spareCount}
	sys.AvoidHugePages(memory)
	for start := 0; start < pagesPerChunk; start++ {
		end := start
		for end < pagesPerChunk && c.absent.has(end) {
			end++
		}
		if end > start {
			sys.Release(memory[start*pageSize : end*pageSize])
			start = end
		}
	}
}
