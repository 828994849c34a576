package rpc

// A message is a header and a body. The header has the CRC-32C of all that follows it in four bytes, the body's length in four,
// the call's number in eight, and the method in one. Integers are big-endian.

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"time"

	"limitd/engine/budget"
)

// Method names what a call asks for. Those from 1 to 99 are free, and each may have Budgeted added.
type Method byte

// Budgeted marks a method that carries clients' data, which counts against the budget if it is longer than Small. If there is no
// room, such a request fails with ErrNoRoom, a one-way message is dropped, and an answer is truncated to Small.
const Budgeted Method = 128

// Small is the longest message that takes nothing from the budget.
const Small = 64 << 10

// Footprint returns what to reserve for that many bytes on their way between nodes, which are copied once.
func Footprint(size int) int {
	if size <= Small {
		return 0
	}
	return 2 * size
}

// An answer has one of these in the method's place.
const (
	answered Method = 100 + iota
	// failed has the text of an error.
	failed
	noRoom
)

const (
	headerSize = 17
	// oneWay is the number of a message that gets no answer.
	oneWay         = 0
	readBufferSize = 16 << 10
	// transferStep is the most that one read or write moves. So memory is taken only as bytes come, and timeouts measure progress.
	transferStep = 1 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a message is damaged")
)

func sizeOf(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

func appendHeader(dst []byte, id uint64, method Method, parts [][]byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.BigEndian.AppendUint32(dst, uint32(sizeOf(parts)))
	dst = binary.BigEndian.AppendUint64(dst, id)
	dst = append(dst, byte(method))
	sum := crc32.Checksum(dst[start+4:], castagnoli)
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	binary.BigEndian.PutUint32(dst[start:], sum)
	return dst
}

type header struct {
	size   int
	id     uint64
	method Method
	// checksum is the one that was sent, and sum that of the header alone.
	checksum, sum uint32
}

func (c *Conn) readHeader() (header, error) {
	b, err := c.reader.Peek(headerSize)
	if err != nil {
		return header{}, err
	}
	h := header{
		checksum: binary.BigEndian.Uint32(b),
		size:     int(binary.BigEndian.Uint32(b[4:])),
		id:       binary.BigEndian.Uint64(b[8:]),
		method:   Method(b[16]),
		sum:      crc32.Checksum(b[4:], castagnoli),
	}
	if h.size < 0 || c.config.MaxMessage > 0 && h.size > c.config.MaxMessage {
		return h, errors.New("a message is too large")
	}
	_, err = c.reader.Discard(headerSize)
	return h, err
}

// message is the body of one that has been read.
type message struct {
	body []byte
	// dropped counts the bytes after body for which there was no memory.
	dropped int
	memory  budget.Reservation
}

// release keeps a small buffer for the next message.
func (m *message) release() {
	m.memory.Release()
	if cap(m.body) > 2*Small {
		m.body = nil
	}
}

// readBody reads what follows a header into m.
func (c *Conn) readBody(h header, m *message, budgeted bool) error {
	m.body, m.dropped = m.body[:0], 0
	if budgeted && c.config.Budget.Resize(budget.Work, &m.memory, Footprint(h.size)) {
		c.config.Budget.AwaitCollector()
		m.body = slices.Grow(m.body, h.size)
	} else if budgeted {
		m.dropped = h.size - Small
	}
	for kept := h.size - m.dropped; len(m.body) < kept; {
		start, step := len(m.body), min(transferStep, kept-len(m.body))
		m.body = slices.Grow(m.body, step)[:start+step]
		if _, err := io.ReadFull(c.reader, m.body[start:]); err != nil {
			return err
		}
	}
	sum := crc32.Update(h.sum, castagnoli, m.body)
	for left := m.dropped; left > 0; {
		skipped, err := c.reader.Peek(min(left, readBufferSize))
		if err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, skipped)
		left -= len(skipped)
		_, _ = c.reader.Discard(len(skipped)) // they are in the buffer
	}
	if sum != h.checksum {
		return errDamaged
	}
	return nil
}

// socketReader is what fills a Conn's read buffer.
type socketReader struct{ *Conn }

func (r socketReader) Read(into []byte) (int, error) {
	r.flushAnswers()
	n, err := r.readWithin(into, r.config.ReadTimeout)
	// It may be this process that was held up, and bytes are waiting.
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		n, err = r.readWithin(into, r.config.ReadTimeout/10)
	}
	r.received.Add(uint64(n))
	return n, err
}

func (r socketReader) readWithin(into []byte, timeout time.Duration) (int, error) {
	if timeout != 0 {
		_ = r.socket.SetReadDeadline(time.Now().Add(timeout)) // it fails only once reads do
	}
	return r.socket.Read(into)
}
