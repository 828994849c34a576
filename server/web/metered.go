package web

import (
	"bytes"
	"net"
	"sync"

	"limitd/engine/budget"
)

// Estimates of the memory that net/http uses.
const (
	// An idle connection, without and with TLS. That includes the first includedInput bytes of a request.
	plainConnBytes = 40 << 10
	tlsConnBytes   = 72 << 10
	includedInput  = 2 << 10
	// Each further byte and line of a request, until it is answered.
	bytesPerByte = 4
	bytesPerLine = 128
	// Input past maxKeptInput can only be a body that is being discarded.
	maxKeptInput = 2 * (maxHeaderSize + maxBodySize)
)

// meteredListener counts connections, and charges them and their requests to the memory budget.
// It closes at once those that it has no room for, so that a proxy need not wait to fail open.
type meteredListener struct {
	net.Listener
	server    *Server
	connBytes int
}

func (l meteredListener) Accept() (net.Conn, error) {
	s := l.server
	for {
		conn, err := l.Listener.Accept()
		switch {
		case err != nil:
			return nil, err
		case int(s.connections.Load()) >= s.options.MaxClients:
			s.refuse(conn, "past --max-http-clients")
		case !s.node.Store.Budget().Take(budget.Connections, l.connBytes):
			s.refuse(conn, "for want of memory")
		default:
			s.connections.Add(1)
			return &meteredConn{Conn: conn, server: s, connBytes: l.connBytes}, nil
		}
	}
}

func (s *Server) refuse(conn net.Conn, reason string) {
	s.refused.Add(1)
	conn.Close()
	s.node.Complain("refusing HTTP connections "+reason, "max_http_clients", s.options.MaxClients)
}

type meteredConn struct {
	net.Conn
	server    *Server
	connBytes int

	mu     sync.Mutex
	closed bool
	// unanswered counts the bytes read since the last write, and inputBytes the memory charged for them.
	unanswered, inputBytes int
	input                  budget.Reservation
}

func (c *meteredConn) Read(b []byte) (int, error) {
	c.server.node.Store.Budget().AwaitCollector()
	n, err := c.Conn.Read(b)
	if n > 0 && !c.chargeInput(b[:n]) {
		c.server.refuse(c, "for want of memory")
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *meteredConn) chargeInput(input []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered += len(input)
	if c.closed || c.unanswered <= includedInput || c.unanswered > maxKeptInput {
		return true
	}
	c.inputBytes += bytesPerByte*len(input) + bytesPerLine*bytes.Count(input, []byte{'\n'})
	return c.server.node.Store.Budget().Resize(budget.Input, &c.input, c.inputBytes)
}

// releaseInput needs c.mu.
func (c *meteredConn) releaseInput() {
	if c.inputBytes > 0 {
		c.server.node.Store.Budget().Resize(budget.Input, &c.input, 0)
	}
	c.unanswered = 0
	c.inputBytes = 0
}

func (c *meteredConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	c.releaseInput()
	c.mu.Unlock()
	return c.Conn.Write(b)
}

func (c *meteredConn) Close() error {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		c.releaseInput()
		c.server.node.Store.Budget().Add(budget.Connections, -c.connBytes)
		c.server.connections.Add(-1)
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets net/http end its reply to an oversized request before the rest has come.
func (c *meteredConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
