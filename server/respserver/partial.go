package respserver

// The start of an unfinished command waits in conn.partial, which counts against the budget. A small one is copied to the
// workspace for the next read. A large one has a buffer that is read into, and that grows with the bytes that have come,
// never with the length that a client announces.

import (
	"errors"
	"math/bits"
	"sync"

	"limitd/engine/budget"
	"limitd/internal/resp"
)

const (
	// smallPartial is no less than the longest command before AUTH.
	smallPartial = 16 << 10
	// A full read whose commands take bulkyCommand each, on average, is followed by a read of at least minBulkRead. That
	// saves a read and a write for every few commands, and the copies of a growing buffer.
	bulkyCommand = 2 << 10
	minBulkRead  = 256 << 10
	// bulkReserve is the room for half-sent commands that such reads leave alone, because they could do without.
	bulkReserve = 16 << 20
)

var errNoInputMemory = errors.New("the memory for half-sent commands is used up; try again later")

func (c *conn) hasLargeBuffer() bool { return cap(c.partial) > smallPartial }

// readBuffer returns the partial command, with room after it for a read. keepPartial must follow.
func (c *conn) readBuffer(w *workspace) ([]byte, error) {
	if c.bulkRead > cap(c.partial) {
		// Nothing is known yet of the arguments that will come.
		size := inputFootprint(c.bulkRead, resp.Authenticated.Args)
		memory := c.server.budget
		if memory.Room(budget.Input) >= int64(bulkReserve+size) && memory.Resize(budget.Input, &c.partialMemory, size) {
			c.movePartial(c.bulkRead)
		}
	}
	if !c.hasLargeBuffer() {
		return append(w.input[:0], c.partial...), nil
	}
	var err error
	if len(c.partial) == cap(c.partial) {
		err = c.growPartial(len(c.partial) + 1)
	}
	return c.partial, err
}

// planBulkRead sets the size of the next read, after one in which that many commands took consumed of read bytes.
func (c *conn) planBulkRead(read, consumed, commands int) {
	if commands == 0 {
		return
	}
	c.bulkRead = 0
	if read >= readSize && consumed/commands >= bulkyCommand {
		c.bulkRead = largeCapacity(max(minBulkRead, consumed/commands))
		c.startProbation() // a loop could only hand it back
	}
}

// keepPartial holds on to what a read has left. sameCommand says that this is all of readBuffer's result and the read.
func (c *conn) keepPartial(rest []byte, sameCommand bool) error {
	switch {
	case c.partial == nil && len(rest) == 0:
	case c.hasLargeBuffer() && sameCommand && len(rest) > smallPartial:
		c.partial = rest
		// This gives back what a bulk read took for arguments that did not come.
		c.server.budget.Resize(budget.Input, &c.partialMemory, inputFootprint(cap(rest), c.framer.Args()))
	case !c.hasLargeBuffer() && len(rest) > 0 && len(rest) <= cap(c.partial):
		c.partial = append(c.partial[:0], rest...)
	default:
		defer recycle(c.partial)
		c.dropPartial()
		// If a large command has ended, the next gets its own time to arrive.
		c.setReadTimeout(c.nextTimeout())
		if len(rest) > 0 {
			if err := c.growPartial(len(rest)); err != nil {
				return err
			}
			c.partial = append(c.partial, rest...)
		}
	}
	c.setReadTimeout(c.nextTimeout())
	return nil
}

// growPartial makes room for at least size bytes, or tells the client that there is none.
func (c *conn) growPartial(size int) error {
	if size > smallPartial {
		size = max(size, largeCapacity(size))
	}
	if !c.server.budget.Resize(budget.Input, &c.partialMemory, inputFootprint(size, c.framer.Args())) {
		c.server.host.Complain("refusing large commands", "cause", errNoInputMemory)
		c.dropPartial()
		c.busy.Lock()
		defer c.busy.Unlock()
		return c.reject(errNoInputMemory)
	}
	c.movePartial(size)
	return nil
}

func (c *conn) movePartial(capacity int) {
	c.server.budget.AwaitCollector()
	old := c.partial
	c.partial = append(takeBuffer(capacity), old...)
	recycle(old)
}

func (c *conn) dropPartial() {
	c.partialMemory.Release()
	c.partial = nil
}

// largeCapacity rounds up to a power of two, but not past what the largest command needs.
func largeCapacity(size int) int {
	const longestHeader = 32
	return min(1<<bits.Len(uint(size-1)), resp.Authenticated.Bytes+longestHeader)
}

// inputFootprint returns what a buffer takes, together with a command of up to that many arguments while it runs.
func inputFootprint(capacity, args int) int {
	const shortestArg, bytesPerArg = len("$0\r\n\r\n"), 128
	return capacity + bytesPerArg*min(args, capacity/shortestArg)
}

// recycled holds, for each power of two, large buffers of that size that were used a moment ago. Fresh memory costs more
// than the copying that it is for.
var recycled [bits.UintSize]sync.Pool

func isRecyclable(capacity int) bool { return capacity > smallPartial && capacity&(capacity-1) == 0 }

// takeBuffer returns an empty buffer with that capacity.
func takeBuffer(capacity int) []byte {
	if isRecyclable(capacity) {
		if b, ok := recycled[bits.Len(uint(capacity))].Get().(*[]byte); ok {
			return (*b)[:0]
		}
	}
	return make([]byte, 0, capacity)
}

// recycle takes a buffer that nothing refers to any more.
func recycle(b []byte) {
	if isRecyclable(cap(b)) {
		recycled[bits.Len(uint(cap(b)))].Put(new(b))
	}
}
