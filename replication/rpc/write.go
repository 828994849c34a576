package rpc

// Small messages are copied to a queue, which the connection's own goroutine writes. Two other goroutines may write in its
// place: the reader, with the answers to what it has just read, and the sender of a large message, which is thus not copied.
// Whoever writes sets writing, and holds no lock meanwhile.

import (
	"runtime"
	"slices"
	"time"

	"limitd/engine/budget"
)

const (
	// fullQueue is how much may wait to be written before no more calls are read, and one-way messages are dropped. So it is
	// sooner if the budget is spent.
	fullQueue = 32 << 20
	// maxKeptQueue is the largest buffer that is used again.
	maxKeptQueue = 256 << 10
)

// output is the part of a Conn that writes. Its mu guards it.
type output struct {
	queue, spare []byte
	queueMemory  budget.Reservation
	// queued and written count all bytes since the start.
	queued, written uint64
	writing         bool
	wake            chan struct{}
	// largeAnswers counts those that are not yet written.
	largeAnswers int
}

func (c *Conn) enqueue(id uint64, method Method, parts [][]byte) {
	size := headerSize + sizeOf(parts)
	c.config.Budget.Force(budget.Work, &c.queueMemory, Footprint(len(c.queue)+size))
	c.queue = appendHeader(slices.Grow(c.queue, size), id, method, parts)
	for _, part := range parts {
		c.queue = append(c.queue, part...)
	}
	c.queued += uint64(size)
}

func (c *Conn) isBackedUp() bool {
	return c.largeAnswers > 0 || len(c.queue) >= fullQueue || len(c.queue) > Small && c.config.Budget.Room(budget.Work) < Small
}

func (c *Conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// writeQueued runs until the connection closes.
func (c *Conn) writeQueued() {
	for {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return
		}
		// Goroutines that are ready to run get to add their messages first, which saves a system call for each.
		runtime.Gosched()
		c.flush()
	}
}

// flush writes the queue, unless a write is under way, at whose end that is seen to.
func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing && len(c.queue) > 0 && c.ctx.Err() == nil {
		c.write(nil)
	}
}

// awaitWrite returns once the caller, who holds mu, may write, or the connection is closing.
func (c *Conn) awaitWrite() {
	for (c.writing || c.socket == nil) && c.ctx.Err() == nil {
		c.changed.Wait()
	}
}

// writeInPlace sends a message without copying its body. It follows awaitWrite.
func (c *Conn) writeInPlace(id uint64, method Method, parts [][]byte) {
	c.queue = appendHeader(c.queue, id, method, parts)
	c.queued += uint64(headerSize + sizeOf(parts))
	c.write(parts)
}

// write sends the queue and then the parts. The caller holds mu, which is unlocked meanwhile.
func (c *Conn) write(parts [][]byte) {
	batch, memory := c.queue, c.queueMemory
	c.queue, c.spare = c.spare, nil
	c.queueMemory = budget.Reservation{}
	c.writing = true
	c.mu.Unlock()

	written := c.writeBytes(batch)
	for _, part := range parts {
		written += c.writeBytes(part)
	}
	memory.Release()

	c.mu.Lock()
	c.writing = false
	c.written += uint64(written)
	if cap(batch) <= maxKeptQueue {
		c.spare = batch[:0]
	}
	if len(c.queue) > 0 {
		c.wakeWriter()
	}
	c.changed.Broadcast()
	c.closeIfDrained()
}

// writeBytes returns how many were written. If that is not all, the connection is closing.
func (c *Conn) writeBytes(b []byte) (written int) {
	for written < len(b) && c.ctx.Err() == nil {
		if timeout := c.config.WriteTimeout; timeout != 0 {
			_ = c.socket.SetWriteDeadline(time.Now().Add(timeout)) // it fails only once writes do
		}
		n, err := c.socket.Write(b[written:min(len(b), written+transferStep)])
		written += n
		if err != nil {
			c.cancel(err)
		}
	}
	return written
}
