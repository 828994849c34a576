package server

import (
	"errors"
	"math/bits"
	"time"

	"limitd/internal/resp"
)

var errNoInputMemory = errors.New("the memory for half-sent commands is used up; try again later")

// keep holds on to the start of an unfinished command. inPlace says that rest is c.partial,
// grown by the last read.
func (c *conn) keep(rest []byte, inPlace bool) error {
	switch {
	case inPlace:
		c.partial = rest
	case len(rest) <= cap(c.partial) && c.charged == 0:
		c.partial = append(c.partial[:0], rest...)
	default:
		defer spare(c.partial)
		// A command has ended, so the next has a new time to arrive in.
		if c.dropPartial(); c.readTimeout == stallTimeout {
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
	const longestHeader = 32
	largest, capacity := resp.Authenticated.Bytes+longestHeader, max(size, 2*cap(c.partial))
	if size <= smallPartial {
		capacity = min(capacity, smallPartial)
	} else {
		capacity = max(size, min(1<<bits.Len(uint(capacity-1)), largest))
		c.server.halfSent.add(capacity - c.charged)
		if c.charged = capacity; c.server.halfSent.exceeded() {
			c.server.complain("refusing large commands", "cause", errNoInputMemory)
			c.dropPartial()
			c.busy.Lock()
			defer c.busy.Unlock()
			return c.reject(errNoInputMemory)
		}
	}
	old := c.partial
	c.partial = append(takeBuffer(capacity), old...)
	spare(old)
	return nil
}

func (c *conn) dropPartial() {
	c.server.halfSent.add(-c.charged)
	c.partial, c.charged = nil, 0
}

// patience returns how long the connection may wait for what it needs next, or 0 for ever.
func (c *conn) patience() time.Duration {
	switch {
	case !c.session.Authenticated():
		return handshakeTimeout
	case c.charged > 0:
		return stallTimeout
	}
	return 0
}
