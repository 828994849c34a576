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
	header     [headerSize]byte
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
	size, checksum, err := c.readHeader(patience)
	if err != nil {
		return nil, err
	}
	if c.received, err = c.readUpTo(size, Start(c.received)[:0], patience); err != nil {
		return nil, err
	}
	if crc32.Checksum(c.received, castagnoli) != checksum {
		return nil, errDamaged
	}
	return c.received, nil
}

var errDamaged = errors.New("a message is damaged")

func (c *Conn) read(into []byte, patience time.Duration) (err error) {
	if patience > 0 {
		err = c.SetReadDeadline(time.Now().Add(patience))
	}
	if err == nil {
		_, err = io.ReadFull(c.reader, into)
	}
	return err
}

func (c *Conn) readHeader(patience time.Duration) (size int, checksum uint32, err error) {
	err = c.read(c.header[:], patience)
	size, checksum = int(binary.BigEndian.Uint32(c.header[:])), binary.BigEndian.Uint32(c.header[4:])
	if err == nil && c.MaxMessage > 0 && size > c.MaxMessage {
		err = errors.New("a message is too large")
	}
	return size, checksum, err
}

// readUpTo appends to body until it has that size.
func (c *Conn) readUpTo(size int, body []byte, patience time.Duration) ([]byte, error) {
	const step = 1 << 20
	for len(body) < size {
		start, n := len(body), min(step, size-len(body))
		body = slices.Grow(body, n)[:start+n]
		if c.read(body[start:], patience) != nil {
			return nil, io.ErrUnexpectedEOF
		}
	}
	return body, nil
}
