//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"limitd/internal/sys"
)

// client is one connection of a generator. Go's own poller does not watch it.
type client struct {
	fd     int
	socket *sys.Socket
	// secure is nil without TLS.
	secure *tls.Conn
	// blocking has reads wait, and more says that the socket may have input.
	blocking, more bool
	// unchecked is the start of a reply, and scan how far that has been read.
	unchecked []byte
	scan      scan
	awaited   int
	sentAt    time.Duration
}

// descriptor is a socket that Go's poller does not know.
type descriptor struct {
	syscall.RawConn
	fd int
}

func (d descriptor) Control(use func(fd uintptr)) error {
	use(uintptr(d.fd))
	return nil
}

// dial connects, and shakes hands if secure is set. The caller must close the client.
func dial(port int, secure bool) (*client, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	c := &client{fd: fd, socket: sys.NewSocket(descriptor{fd: fd}), blocking: true}
	err = errors.Join(
		unix.Connect(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetNonblock(fd, true))
	if secure && err == nil {
		c.secure = tls.Client(transport{client: c}, clientTLS)
		err = c.secure.Handshake()
	}
	c.blocking = false
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) close() { unix.Close(c.fd) }

// await waits for the socket to be ready in one way.
func (c *client) await(event int16) error {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: event}}, int(replyTimeout.Milliseconds()))
	if n == 0 {
		return errNoReply
	} else if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// read returns 0 when there is no more for now.
func (c *client) read(b []byte) (n int, err error) {
	if c.secure != nil {
		n, err = c.secure.Read(b)
	} else {
		n, err = transport{client: c}.Read(b)
	}
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return n, err
}

func (c *client) write(b []byte) (err error) {
	if c.secure != nil {
		_, err = c.secure.Write(b)
	} else {
		_, err = transport{client: c}.Write(b)
	}
	return err
}

// transport is a client's socket, with as much of a net.Conn as TLS uses.
type transport struct {
	net.Conn
	*client
}

// Read reports an empty socket as a deadline, because TLS can go on after that.
func (t transport) Read(b []byte) (n int, err error) {
	for {
		if t.more {
			n, t.more, err = t.socket.Read(b)
			if err == nil || !errors.Is(err, sys.ErrWouldBlock) {
				return n, err
			}
		}
		if !t.blocking {
			return 0, os.ErrDeadlineExceeded
		}
		t.more, err = true, t.await(unix.POLLIN)
		if err != nil {
			return 0, err
		}
	}
}

func (t transport) Write(b []byte) (sent int, err error) {
	for {
		n, err := t.socket.Write(b[sent:])
		sent += n
		if sent == len(b) || err != nil && !errors.Is(err, sys.ErrWouldBlock) {
			return sent, err
		}
		if err := t.await(unix.POLLOUT); err != nil {
			return sent, err
		}
	}
}

func (transport) SetWriteDeadline(time.Time) error { return nil }
