package respserver

// A connection waits for input without a workspace, and then reads only what has come. This file makes every kind of
// connection work that way.

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"limitd/internal/sys"
)

// source is a connection's input, before any decryption.
type source interface {
	// Read does not wait, but returns sys.ErrWouldBlock. more says that further input may be there.
	Read(b []byte) (n int, more bool, err error)
	// HasEnded says whether the client has closed, even behind input that is not read yet. It may change the read deadline.
	HasEnded() bool
}

// onEachInput sets c.source, and calls serve at once and whenever input comes, until that or the connection fails.
func (c *conn) onEachInput(serve func() error) (err error) {
	if tcp, isTCP := c.socket.(*net.TCPConn); isTCP {
		raw, rawErr := tcp.SyscallConn()
		if rawErr != nil {
			return rawErr
		}
		if c.direct = sys.NewSocket(raw); c.direct != nil {
			c.source = c.direct
			c.out.direct = c.direct
			// The whole session lies inside one read of Go's poller. So it can wait as soon as the socket is empty,
			// without a read that fails, and a batch costs two system calls.
			waitErr := raw.Read(func(uintptr) (done bool) {
				err = serve()
				return err != nil
			})
			return errors.Join(err, waitErr)
		}
	}
	buffered := bufferedSource{c.socket, bufio.NewReaderSize(c.socket, smallPartial)}
	c.source = buffered
	for err == nil {
		if err = serve(); err == nil {
			_, err = buffered.reader.Peek(1)
		}
	}
	return err
}

// bufferedSource serves where the system has no direct calls. It sees the end of the stream only behind as much input
// as its buffer holds.
type bufferedSource struct {
	socket net.Conn
	reader *bufio.Reader
}

func (s bufferedSource) Read(b []byte) (n int, more bool, err error) {
	if s.reader.Buffered() == 0 {
		return 0, false, sys.ErrWouldBlock
	}
	n, err = s.reader.Read(b)
	return n, s.reader.Buffered() > 0, err
}

func (s bufferedSource) HasEnded() bool {
	_ = s.socket.SetReadDeadline(time.Now().Add(briefWait)) // it fails only once reads do
	_, err := s.reader.Peek(s.reader.Size())
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
}

// read is source.Read for the decrypted input.
func (c *conn) read(b []byte) (n int, more bool, err error) {
	if c.secure != nil {
		return c.secure.readFrom(c.source, b)
	}
	return c.source.Read(b)
}

// secure is a TLS connection.
type secure struct {
	*tls.Conn
	below ciphertext
}

func (s *secure) readFrom(from source, b []byte) (n int, more bool, err error) {
	s.below.source = from
	s.below.more = true
	for n < len(b) && err == nil {
		// While nothing is decrypted no reply will follow, so only another read can notice a reset connection.
		s.below.insist = n == 0
		var size int
		size, err = s.Read(b[n:])
		n += size
	}
	s.below.source = nil
	empty := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case n > 0: // TLS repeats a failure at the next read
		return n, !empty, nil
	case empty:
		return 0, false, sys.ErrWouldBlock
	}
	return 0, false, err
}

// ciphertext is what TLS reads from and writes to.
type ciphertext struct {
	net.Conn
	// source, if set, takes the place of Conn's reads. It is read while it has more, or if insist is set.
	source       source
	more, insist bool
}

// Read reports an empty source as a deadline, because TLS can go on after that.
func (t *ciphertext) Read(b []byte) (n int, err error) {
	if t.source == nil {
		return t.Conn.Read(b)
	}
	if t.more || t.insist {
		n, t.more, err = t.source.Read(b)
		if !errors.Is(err, sys.ErrWouldBlock) {
			return n, err
		}
	}
	return 0, os.ErrDeadlineExceeded
}
