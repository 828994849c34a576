package link

import (
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"

	"limitd/engine/budget"
)

// Small is the longest message that takes nothing from the budget.
const Small = 64 << 10

// Charge is what bytes on their way between nodes have of a budget. The zero Charge has nothing.
type Charge struct {
	budget *budget.Budget
	bytes  int
}

// Cover makes the charge suffice for that many bytes and a copy of them, unless there is no room.
func (c *Charge) Cover(b *budget.Budget, size int) bool {
	if size <= Small || 2*size <= c.bytes {
		return true
	}
	if !b.Take(budget.Relayed, 2*size-c.bytes) {
		return false
	}
	c.budget, c.bytes = b, 2*size
	return true
}

// Force is Cover for bytes that cannot be refused.
func (c *Charge) Force(b *budget.Budget, size int) {
	if !c.Cover(b, size) {
		b.Add(budget.Relayed, 2*size-c.bytes)
		c.budget, c.bytes = b, 2*size
	}
}

// Release gives all back.
func (c *Charge) Release() {
	if c.bytes > 0 {
		c.budget.Add(budget.Relayed, -c.bytes)
		c.bytes = 0
	}
}

// Message is one that counts against a budget until it is released.
type Message struct {
	Body []byte
	// Dropped counts the bytes after Body for which there was no memory.
	Dropped int

	charge Charge
	// small is the buffer that is used again.
	small []byte
}

var messages = sync.Pool{New: func() any { return new(Message) }}

// Hold returns a message for bytes that exist already, and so cannot be refused.
func Hold(b *budget.Budget, body []byte) *Message {
	m := messages.Get().(*Message)
	m.Body = body
	m.charge.Force(b, len(body))
	return m
}

// Release ends the use of m and its body. m may be nil.
func (m *Message) Release() {
	if m == nil {
		return
	}
	m.charge.Release()
	*m = Message{small: m.small}
	messages.Put(m)
}

// ReceiveWithin is Receive for a message that may be too large for a budget. Of one that is, and whose start mayCut accepts,
// only the first Small bytes are kept.
func (c *Conn) ReceiveWithin(b *budget.Budget, patience time.Duration, mayCut func(start []byte) bool) (*Message, error) {
	size, checksum, err := c.readHeader(patience)
	if err != nil {
		return nil, err
	}
	m := messages.Get().(*Message)
	m.small, err = c.readUpTo(min(size, Small), m.small[:0], patience)
	m.Body = m.small
	switch {
	case err != nil || size <= Small:
	case !mayCut(m.Body):
		m.Body, err = c.readUpTo(size, slices.Clip(m.Body), patience)
	case m.charge.Cover(b, size):
		m.Body, err = c.readUpTo(size, append(make([]byte, 0, size), m.Body...), patience)
	default:
		m.Dropped = size - Small
	}
	if err == nil {
		err = c.skipAndVerify(m.Body, m.Dropped, checksum, patience)
	}
	if err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

// skipAndVerify checks a message that has that many bytes after start.
func (c *Conn) skipAndVerify(start []byte, rest int, checksum uint32, patience time.Duration) error {
	sum := crc32.Checksum(start, castagnoli)
	for skipped := make([]byte, min(rest, Small)); rest > 0; rest -= len(skipped) {
		skipped = skipped[:min(rest, Small)]
		if c.read(skipped, patience) != nil {
			return io.ErrUnexpectedEOF
		}
		sum = crc32.Update(sum, castagnoli, skipped)
	}
	if sum != checksum {
		return errDamaged
	}
	return nil
}
