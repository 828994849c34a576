package web

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine/budget"
)

// Estimates of the memory that fasthttp uses.
const (
	// An idle connection, without and with TLS. That includes its read buffer, and the first includedInput bytes of a request.
	plainConnBytes = maxHeaderSize + 24<<10
	tlsConnBytes   = plainConnBytes + 32<<10
	includedInput  = 2 << 10
	// Each further byte and line of a request, until it is answered.
	bytesPerByte = 4
	bytesPerLine = 128
	// Input past maxKeptInput can only be a body that is being discarded.
	maxKeptInput = 2 * (maxHeaderSize + maxBodySize)
)

const (
	acceptRetry = 20 * time.Millisecond
	// lingerTime is how long a client may go on sending after its connection's last reply.
	lingerTime = 500 * time.Millisecond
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
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			s.node.Complain("cannot accept HTTP connections", "cause", err)
			time.Sleep(acceptRetry)
		case int(s.connections.Load()) >= s.options.MaxClients:
			conn.Close()
			s.noteRefusal("past --max-http-clients")
		case !s.node.Store.Budget().Take(budget.Connections, l.connBytes):
			conn.Close()
			s.noteRefusal("for want of memory")
		default:
			s.connections.Add(1)
			return &meteredConn{Conn: conn, server: s, connBytes: l.connBytes}, nil
		}
	}
}

func (s *Server) noteRefusal(reason string) {
	s.refused.Add(1)
	s.node.Complain("refusing HTTP connections "+reason, "max_http_clients", s.options.MaxClients)
}

type meteredConn struct {
	net.Conn
	server    *Server
	connBytes int

	mu     sync.Mutex
	closed bool
	// sentMuch says that there has been a large request, which the server may not have read to its end.
	sentMuch atomic.Bool
	// unanswered counts the bytes read since the last write, and inputBytes the memory charged for them.
	unanswered, inputBytes int
	input                  budget.Reservation
}

func (c *meteredConn) Read(b []byte) (int, error) {
	c.server.node.Store.Budget().AwaitCollector()
	n, err := c.Conn.Read(b)
	if n > 0 && !c.chargeInput(b[:n]) {
		c.closeNow()
		c.server.noteRefusal("for want of memory")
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
	c.sentMuch.Store(true)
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

// Close lets a client read the refusal of a request that it is still sending. Closing at once would reset the connection.
func (c *meteredConn) Close() error {
	socket, canCloseHalf := c.Conn.(interface{ CloseWrite() error })
	if !c.sentMuch.Load() || !canCloseHalf {
		c.closeNow()
		return nil
	}
	go func() {
		// Each of these fails only if the connection has gone already.
		_ = socket.CloseWrite()
		_ = c.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.Conn)
		c.closeNow()
	}()
	return nil
}

func (c *meteredConn) closeNow() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		c.releaseInput()
		c.server.node.Store.Budget().Add(budget.Connections, -c.connBytes)
		c.server.connections.Add(-1)
	}
	c.mu.Unlock()
	c.Conn.Close()
}
