// Package server serves RESP connections: it accepts them, bounds what each can cost, and
// drains them at a stop.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands"
	"limitd/engine/budget"
)

// Every wait has a bound.
const (
	// handshakeTimeout is how long a client has for TLS and its password.
	handshakeTimeout = 30 * time.Second
	// stallTimeout is how long a client may leave a large command half sent, or take none of
	// the replies that wait for it.
	stallTimeout = 60 * time.Second
	// A closing connection discards input until the client has been quiet for lingerQuiet, and
	// for at most lingerTimeout.
	lingerQuiet   = 100 * time.Millisecond
	lingerTimeout = 2 * time.Second
	// acceptRetry is the pause after a failure to accept, such as for lack of descriptors.
	acceptRetry = 20 * time.Millisecond
	// spareTimeout is how long a goroutine waits for another connection. A new one spends longer on growing its stack than on a call.
	spareTimeout = 10 * time.Millisecond
)

const (
	// maxRefusing bounds the connections past the limit that are still being told so.
	maxRefusing = 64
	// maxUnadmitted bounds those that are accepted and have no session, which nothing pays for. More wait in the kernel's queue.
	maxUnadmitted = 2 * maxRefusing
)

// Server serves one listener.
type Server struct {
	host     *commands.Host
	listener net.Listener
	tls      *tls.Config
	budget   *budget.Budget
	unread   backlogs
	refusing atomic.Int32
	// unadmitted has an entry for each connection without a session.
	unadmitted chan struct{}
	loops      loops
	turns      *budget.Queue
	// count is the size of conns.
	count atomic.Int32
	// next hands a connection to a goroutine whose last one has just ended.
	next chan *conn

	mu      sync.Mutex
	conns   map[*conn]struct{}
	stopped bool
	running sync.WaitGroup
}

// New returns a server for a TCP listener. tlsConfig is nil for plain connections.
func New(host *commands.Host, listener net.Listener, tlsConfig *tls.Config) *Server {
	s := &Server{host: host, listener: listener, tls: tlsConfig, conns: map[*conn]struct{}{}, unadmitted: make(chan struct{}, maxUnadmitted)}
	s.budget, s.unread.host = host.Store.Budget(), host
	s.next = make(chan *conn)
	s.turns = s.budget.NewQueue()
	s.loops.init()
	return s
}

// Serve accepts connections until Shutdown.
func (s *Server) Serve() {
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.host.Complain("cannot accept connections", "cause", err)
			time.Sleep(acceptRetry)
			continue
		}
		s.unadmitted <- struct{}{}
		s.start(newConn(s, socket.(halfCloser)))
	}
}

func (s *Server) start(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		c.kill()
		<-s.unadmitted
		return
	}
	s.conns[c] = struct{}{}
	s.count.Add(1)
	s.running.Add(1)
	select {
	case s.next <- c:
	default:
		go s.serveFrom(c)
	}
}

// serveFrom serves c, and then others for as long as they keep coming.
func (s *Server) serveFrom(c *conn) {
	for {
		c.serve()
		s.forget(c)
		select {
		case c = <-s.next:
		case <-time.After(spareTimeout):
			return
		}
	}
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.count.Add(-1)
	s.running.Done()
}

// takeTurn comes before a workspace. Connections keep theirs while they wait for another node, a lock or the collector, which
// matters if they can all wait at once, or are many.
func (s *Server) takeTurn() budget.Reservation {
	const few = 128
	if !s.host.Forwards() && s.count.Load() <= few {
		return budget.Reservation{}
	}
	return s.turns.Enter()
}

// Shutdown stops accepting, answers the commands that were read, and closes the connections.
// When ctx ends it closes those that are left at once. No command runs after it returns.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.listener.Close() // it may be closed already
	s.stopAll((*conn).stopReading)
	defer context.AfterFunc(ctx, func() { s.stopAll((*conn).kill) })()
	s.running.Wait()
}

func (s *Server) stopAll(stop func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for c := range s.conns {
		stop(c)
	}
}
