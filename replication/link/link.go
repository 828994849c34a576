// Package link is a connection between two nodes that have proved to each other that they know the same secret.
package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"
)

// Format is the version of all that nodes send each other.
const Format = 1

// MaxMessage bounds a message. Memory is taken as its bytes come.
const MaxMessage = 1<<32 - 1

// Conn sends and receives messages, each as its length, its CRC-32C and its bytes. One goroutine may do each.
type Conn struct {
	net.Conn
	// MaxMessage, if not 0, bounds what Receive takes.
	MaxMessage int
	reader     *bufio.Reader
	received   []byte
}

const (
	headerSize = 8
	// maxKeptBuffer is the largest buffer that stays for the next message.
	maxKeptBuffer = 4 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// New returns a Conn on a connection whose handshake is done.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn, reader: bufio.NewReader(conn)} }

// Start empties buf for a message, which is to be appended to it.
func Start(buf []byte) []byte {
	if cap(buf) > maxKeptBuffer {
		buf = nil
	}
	return append(buf[:0], make([]byte, headerSize)...)
}

// Send writes a message that began with Start.
func (c *Conn) Send(message []byte) error {
	if uint64(len(message)-headerSize) > MaxMessage {
		return errors.New("a message is larger than 4 GiB")
	}
	_, err := c.Write(seal(message))
	return err
}

func seal(message []byte) []byte {
	body := message[headerSize:]
	binary.BigEndian.PutUint32(message, uint32(len(body)))
	binary.BigEndian.PutUint32(message[4:], crc32.Checksum(body, castagnoli))
	return message
}

// Append appends the message of a head and a body as Send would write it, so that several can go in one Write.
func Append(dst, head, body []byte) []byte {
	start := len(dst)
	dst = append(append(append(dst, make([]byte, headerSize)...), head...), body...)
	seal(dst[start:])
	return dst
}

// Receive returns the next message, which is valid until the next call. It fails if nothing comes for that long, unless
// that is 0.
func (c *Conn) Receive(patience time.Duration) ([]byte, error) {
	const step = 1 << 20
	body := Start(c.received)
	read := func(into []byte) (err error) {
		if patience > 0 {
			err = c.SetReadDeadline(time.Now().Add(patience))
		}
		if err == nil {
			_, err = io.ReadFull(c.reader, into)
		}
		return err
	}
	if err := read(body); err != nil {
		return nil, err
	}
	size, checksum := int(binary.BigEndian.Uint32(body)), binary.BigEndian.Uint32(body[4:])
	if c.MaxMessage > 0 && size > c.MaxMessage {
		return nil, errors.New("a message is too large")
	}
	for body = body[:0]; len(body) < size; {
		start, n := len(body), min(step, size-len(body))
		if body = slices.Grow(body, n)[:start+n]; read(body[start:]) != nil {
			return nil, io.ErrUnexpectedEOF
		}
	}
	if c.received = body; crc32.Checksum(body, castagnoli) != checksum {
		return nil, errors.New("a message is damaged")
	}
	return body, nil
}
