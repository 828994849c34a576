// Package link is a connection between two nodes that have proved to each other that they know the same secret.
package link

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"
)

// Format is the version of all that nodes send each other.
const Format = 1

const (
	handshakeTimeout = 2 * time.Second
	// MaxMessage bounds a message. Memory is taken as its bytes come.
	MaxMessage = 1<<32 - 1
	magic      = "limitd"
	nonceSize  = 16
)

// ErrSecret is the error of a node that does not know the secret.
var ErrSecret = errors.New("the nodes' passwords differ; give them the same --password and --admin-password")

// Security is what nodes know each other by.
type Security struct {
	Secret string
	// TLS is for dialling. It is nil for plain connections.
	TLS *tls.Config
}

// Connect opens a connection, with TLS if that is on. The name is resolved each time.
func (s Security) Connect(ctx context.Context, address string) (net.Conn, error) {
	if s.TLS != nil {
		return (&tls.Dialer{Config: s.TLS}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// greeting is what each side sends first. Only the caller's purpose means anything.
type greeting struct {
	Magic   [len(magic)]byte
	Format  uint16
	Purpose byte
	Nonce   [nonceSize]byte
}

func exchangeGreetings(conn net.Conn, purpose byte) (own, other greeting, err error) {
	own = greeting{Magic: [len(magic)]byte([]byte(magic)), Format: Format, Purpose: purpose}
	rand.Read(own.Nonce[:])
	if err = errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), binary.Write(conn, binary.BigEndian, &own)); err == nil {
		err = binary.Read(conn, binary.BigEndian, &other)
	}
	switch {
	case err != nil:
	case other.Magic != own.Magic:
		err = errors.New("the other side is no limitd node, or only one side has TLS on")
	case other.Format != Format:
		err = fmt.Errorf("the other node speaks format %d, and this one %d", other.Format, Format)
	}
	return own, other, err
}

func (s Security) proof(role string, caller, callee *greeting) []byte {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write(slices.Concat([]byte(role), []byte{caller.Purpose}, caller.Nonce[:], callee.Nonce[:]))
	return mac.Sum(nil)
}

func expectProof(conn net.Conn, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return ErrSecret
	}
	return conn.SetDeadline(time.Time{})
}

// Call is the caller's handshake. The secret never travels.
func (s Security) Call(conn net.Conn, purpose byte) error {
	own, other, err := exchangeGreetings(conn, purpose)
	if err == nil {
		_, err = conn.Write(s.proof("caller", &own, &other))
	}
	if err != nil {
		return err
	}
	return expectProof(conn, s.proof("callee", &own, &other))
}

// Answer is the callee's handshake. A stranger gets nothing that depends on the secret.
func (s Security) Answer(conn net.Conn) (purpose byte, err error) {
	own, other, err := exchangeGreetings(conn, 0)
	if err != nil {
		return 0, err
	}
	proof := s.proof("callee", &other, &own)
	if err = expectProof(conn, s.proof("caller", &other, &own)); err != nil {
		clear(proof)
	}
	_, writeErr := conn.Write(proof)
	return other.Purpose, errors.Join(err, writeErr)
}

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
