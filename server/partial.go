package server

import (
	"errors"
	"math/bits"
	"time"

	"limitd/engine/budget"
	"limitd/internal/resp"
)

var errNoInputMemory = errors.New("the memory for half-sent commands is used up; try again later")

// keep holds on to the start of an unfinished command. inPlace says that rest is c.partial,
// grown by the last read.
func (c *conn) keep(rest []byte, inPlace bool) error {
	switch {
	case inPlace:
		c.partial = rest
	case len(rest) <= cap(c.partial) && !c.large:
		c.partial = append(c.partial[:0], rest...)
		if len(rest) == 0 && c.partial != nil {
			c.settlePartial()
		}
	default:
		defer spare(c.partial)
		// A command has ended, so the next has a new time to arrive in.
		c.dropPartial()
		if c.readTimeout == stallTimeout {
			c.boundReads(0)
		}
		if len(rest) > 0 {
			if err := c.growPartial(len(rest)); err != nil {
				return err
			}
			c.partial = append(c.partial, rest...)
		}
	}
	c.boundReads(c.patience())
	return nil
}

// growPartial makes room for at least size bytes. The buffer follows the bytes that have come,
// never the length that a client announces.
func (c *conn) growPartial(size int) error {
	capacity := max(size, 2*cap(c.partial))
	c.large = size > smallPartial
	if c.large {
		capacity = max(size, largeCapacity(capacity))
	} else {
		capacity = min(capacity, smallPartial)
	}
	if !c.server.budget.Resize(budget.Input, &c.hold, inputPrice(capacity, c.framer.Args())) {
		c.server.host.Complain("refusing large commands", "cause", errNoInputMemory)
		c.dropPartial()
		c.busy.Lock()
		defer c.busy.Unlock()
		return c.reject(errNoInputMemory)
	}
	c.movePartial(capacity)
	return nil
}

func (c *conn) movePartial(capacity int) {
	c.server.budget.AwaitCollector()
	old := c.partial
	c.partial = append(takeBuffer(capacity), old...)
	spare(old)
}

// largeCapacity rounds up to the size of a spare buffer, but not past what the largest command needs.
func largeCapacity(size int) int {
	const longestHeader = 32
	return min(1<<bits.Len(uint(size-1)), resp.Authenticated.Bytes+longestHeader)
}

// inputPrice returns what a buffer takes, together with a command of up to that many arguments while it runs.
func inputPrice(capacity, args int) int {
	const shortestArg, argPrice = len("$0\r\n\r\n"), 128
	return capacity + argPrice*min(args, capacity/shortestArg)
}

// settlePartial gives back what an ended command took. A connection that is not read directly goes on reading into the buffer.
func (c *conn) settlePartial() {
	if c.direct != nil {
		c.dropPartial()
	} else {
		c.server.budget.Resize(budget.Input, &c.hold, cap(c.partial))
	}
}

func (c *conn) dropPartial() {
	c.server.budget.Resize(budget.Input, &c.hold, 0)
	c.partial, c.large = nil, false
}

// patience returns how long the connection may wait for what it needs next, or 0 for ever.
func (c *conn) patience() time.Duration {
	switch {
	case !c.session.Authenticated():
		return handshakeTimeout
	case c.large:
		return stallTimeout
	}
	return 0
}
