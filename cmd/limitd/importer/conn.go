package importer

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"limitd/internal/resp"
)

const (
	// idleTimeout is how long a server may stay silent.
	idleTimeout = 30 * time.Second
	// maxRead bounds the memory of one reply, and of the values of one page of keys.
	maxRead = 64 << 20
)

// Server is how to reach a server.
type Server struct {
	Addr, User, Password string
	// TLS is nil for plain text.
	TLS *tls.Config
}

// timeoutConn fails when the other side is silent for too long, however long a transfer takes.
type timeoutConn struct{ net.Conn }

func (c timeoutConn) Read(b []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(b)
}

func (c timeoutConn) Write(b []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(b)
}

// conn is a pipelined RESP2 connection. Its first failure stays in err, and after it every reply is
// empty, so a caller checks once for a whole exchange.
type conn struct {
	// name starts its errors.
	name   string
	socket net.Conn
	in     *bufio.Reader
	out    resp.Writer
	err    error
}

func dial(role string, server Server) (*conn, error) {
	c := &conn{name: role + " at " + server.Addr}
	socket, err := net.DialTimeout("tcp", server.Addr, idleTimeout)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	c.socket = timeoutConn{socket}
	if server.TLS != nil {
		c.socket = tls.Client(c.socket, server.TLS)
	}
	c.in = bufio.NewReaderSize(c.socket, 64<<10)
	if server.User != "" {
		c.do("AUTH", server.User, server.Password)
	} else if server.Password != "" {
		c.do("AUTH", server.Password)
	}
	return c, nil
}

func (c *conn) fail(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s: %w", c.name, err)
	}
}

// refusal is an error reply that ends the import.
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("%.300q", string(r)) }

func (c *conn) send(args ...string) { c.out.Strings(args...) }

func (c *conn) flush() {
	if c.err == nil && len(c.out.Buf) > 0 {
		_, err := c.socket.Write(c.out.Buf)
		c.fail(err)
	}
	c.out.Buf = c.out.Buf[:0]
}

// receiveWithin returns the next reply, which may be an error, unless it does not fit in budget.
func (c *conn) receiveWithin(budget *int) (reply resp.Reply, fits bool) {
	c.flush()
	if c.err != nil {
		return reply, true
	}
	reply, err := resp.ReadReply(c.in, budget)
	if errors.Is(err, resp.ErrReplyTooLarge) {
		return reply, false
	} else if err != nil {
		c.fail(fmt.Errorf("no reply (is it running, and is TLS on at both ends or at neither?): %w", err))
	}
	return reply, true
}

// receive returns the next reply, which may be an error.
func (c *conn) receive() resp.Reply {
	budget := maxRead
	reply, fits := c.receiveWithin(&budget)
	if !fits {
		c.fail(resp.ErrReplyTooLarge)
	}
	return reply
}

// good fails if the reply is an error.
func (c *conn) good(reply resp.Reply) resp.Reply {
	if reply.IsError() {
		c.fail(refusal(reply.Text))
	}
	return reply
}

func (c *conn) do(args ...string) resp.Reply {
	c.send(args...)
	return c.good(c.receive())
}

// pair returns the items of a reply that must have two.
func (c *conn) pair(reply resp.Reply) (first, second resp.Reply) {
	if len(c.good(reply).Items) != 2 {
		c.fail(fmt.Errorf("an unexpected reply: %.100q", reply))
		return first, second
	}
	return reply.Items[0], reply.Items[1]
}

func (c *conn) integer(reply resp.Reply) int64 {
	n, err := strconv.ParseInt(c.good(reply).Text, 10, 64)
	c.fail(err)
	return n
}

// clock is a server's time at an instant of this machine's monotonic clock.
type clock struct{ theirs, ours time.Time }

func (c *conn) readClock() clock {
	asked := time.Now()
	seconds, micros := c.pair(c.do("TIME"))
	return clock{time.Unix(c.integer(seconds), c.integer(micros)*1000), asked}
}

func (c clock) at(instant time.Time) time.Time { return c.theirs.Add(instant.Sub(c.ours)) }
