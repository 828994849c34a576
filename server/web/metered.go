package web

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
)

const (
	// What an idle connection costs, without and with TLS.
	plainPrice, securePrice = 40 << 10, 72 << 10
	// freeInput is how much of a request that price covers. Each further byte costs bytePrice, and each line linePrice.
	freeInput, bytePrice, linePrice = 2 << 10, 4, 128
)

// Serve serves a listener's connections, with TLS if that is on, until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if s.site.secure {
		return s.ServeTLS(meteredListener{listener, s.site, securePrice}, "", "")
	}
	return s.Server.Serve(meteredListener{listener, s.site, plainPrice})
}

// meteredListener charges connections and their requests to the memory budget, and closes those that it has no room for.
type meteredListener struct {
	net.Listener
	site  *site
	price int
}

func (l meteredListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.site.host.Store.Budget().Take(budget.Connections, l.price) {
			return &meteredConn{Conn: conn, site: l.site, price: l.price}, nil
		}
		l.site.traffic.refuse(conn, "for want of memory")
	}
}

type meteredConn struct {
	net.Conn
	site *site
	// unanswered counts what has been read since the last write.
	unanswered atomic.Int64

	mu sync.Mutex
	// price is 0 once the connection is closed.
	price, inputPrice int
	input             budget.Hold
}

func (c *meteredConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.unanswered.Add(int64(n)) > freeInput && !c.charge(b[:n]) {
		c.site.traffic.refuse(c, "for want of memory")
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *meteredConn) charge(input []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputPrice += bytePrice*len(input) + linePrice*bytes.Count(input, []byte{'\n'})
	return c.price == 0 || c.site.host.Store.Budget().Resize(budget.Input, &c.input, c.inputPrice)
}

func (c *meteredConn) Write(b []byte) (int, error) {
	if c.unanswered.Swap(0) > freeInput {
		c.mu.Lock()
		c.releaseInput()
		c.mu.Unlock()
	}
	return c.Conn.Write(b)
}

func (c *meteredConn) releaseInput() {
	c.inputPrice = 0
	c.site.host.Store.Budget().Resize(budget.Input, &c.input, 0)
}

func (c *meteredConn) Close() error {
	c.mu.Lock()
	c.releaseInput()
	c.site.host.Store.Budget().Add(budget.Connections, -c.price)
	c.price = 0
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *meteredConn) CloseWrite() error { return closeWrite(c.Conn) }

// closeWrite lets net/http end its reply to an oversized request before the rest has come.
func closeWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
