package server

import (
	"limitd/engine/budget"
	"limitd/internal/resp"
)

const (
	// A full read whose commands take bulkyCommand each, on average, is followed by a read of at least minBulkRead.
	bulkyCommand = 2 << 10
	minBulkRead  = 256 << 10
	// bulkReserve is the room for half-sent commands that such reads leave alone, because they could do without.
	bulkReserve = 16 << 20
)

// noteRead sets the size of the next read, after one in which that many commands took consumed of read bytes.
func (c *conn) noteRead(read, consumed, commands int) {
	if commands == 0 {
		return
	}
	c.bulkRead = 0
	if read >= readSize && consumed/commands >= bulkyCommand {
		c.bulkRead = largeCapacity(max(minBulkRead, consumed/commands))
		c.startProbation() // a loop could only hand it back
	}
}

// widen makes c.partial as large as the next read should be, if there is memory to spare. That saves a read and a
// write for every few commands, and the copies of a growing buffer. keep must follow the read.
func (c *conn) widen() (widened bool) {
	if c.bulkRead <= cap(c.partial) {
		return false
	}
	// Nothing is known yet of the arguments that will come.
	price, b := inputPrice(c.bulkRead, resp.Authenticated.Args), c.server.budget
	if b.Room(budget.Input) < int64(bulkReserve+price) || !b.Resize(budget.Input, &c.hold, price) {
		return false
	}
	c.large = true
	c.movePartial(c.bulkRead)
	return true
}

// narrow is keep for a read into a widened buffer. The connection then pays only for the command that is unfinished.
func (c *conn) narrow(rest []byte, inPlace bool) error {
	inPlace = inPlace && len(rest) > smallPartial
	if inPlace {
		c.server.budget.Resize(budget.Input, &c.hold, inputPrice(cap(c.partial), c.framer.Args()))
	}
	return c.keep(rest, inPlace)
}
