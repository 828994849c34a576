package server

import (
	"crypto/tls"
	"errors"
	"os"

	"limitd/internal/sys"
)

// ciphertext is what TLS reads from and writes to.
type ciphertext struct {
	*outbox
	// direct, if set, has reads take only what is there. more says that the socket may have some.
	direct *sys.Socket
	more   bool
	// starved says that nothing has been decrypted yet. No reply will follow, so only a read can notice a reset connection.
	starved bool
}

// Read reports an empty socket as a deadline, because TLS can go on after that.
func (t *ciphertext) Read(b []byte) (n int, err error) {
	if t.direct == nil {
		return t.outbox.Read(b)
	}
	if t.more || t.starved {
		n, t.more, err = t.direct.Read(b)
		if err == nil || !errors.Is(err, sys.ErrWouldBlock) {
			return n, err
		}
	}
	return 0, os.ErrDeadlineExceeded
}

// secure is a TLS connection.
type secure struct {
	*tls.Conn
	below ciphertext
}

func newSecure(out *outbox, config *tls.Config) *secure {
	s := &secure{below: ciphertext{outbox: out}}
	s.Conn = tls.Server(&s.below, config)
	return s
}

// readDirectly is sys.Socket.Read for the decrypted stream.
func (s *secure) readDirectly(socket *sys.Socket, b []byte) (n int, more bool, err error) {
	s.below.direct, s.below.more = socket, true
	for n < len(b) && err == nil {
		var size int
		s.below.starved = n == 0
		size, err = s.Read(b[n:])
		n += size
	}
	s.below.direct = nil
	empty := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case n > 0: // TLS repeats a failure at the next read
		return n, !empty, nil
	case empty:
		return 0, false, sys.ErrWouldBlock
	}
	return 0, false, err
}
