// Package respserver serves RESP connections: it accepts them, bounds what each can cost, and drains them at a stop.
//
// Each connection has a goroutine, which reads what has come (read.go), runs it in batches, and writes the replies
// without waiting for the client (outbox.go). On Linux, busy connections join an event loop for as long as they need
// nothing unusual (loop.go).
package respserver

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

const (
	// acceptRetry is the pause after a failure to accept, such as for lack of descriptors.
	acceptRetry = 20 * time.Millisecond
	// idleTimeout is how long a goroutine waits for another connection. A new one spends longer on growing its stack than on a call.
	idleTimeout = 10 * time.Millisecond
	// maxRefusing bounds the connections past the limit that are still being told so.
	maxRefusing = 64
	// maxUnadmitted bounds those that have no session, and so are not in the budget. More wait in the kernel's queue.
	maxUnadmitted = 2 * maxRefusing
	// fewConnections is how many a single server serves without counting the buffers of their batches.
	fewConnections = 128
)

// Server serves one listener.
type Server struct {
	host     *commands.Host
	listener net.Listener
	tls      *tls.Config
	budget   *budget.Budget
	batches  *budget.Queue
	unread   backlogs
	loops    *loops
	refusing atomic.Int32
	// unadmitted has an entry for each connection without a session.
	unadmitted chan struct{}
	// next hands a connection to a goroutine whose last one has just ended.
	next chan *conn
	// count is the size of conns.
	count atomic.Int32

	mu      sync.Mutex
	conns   map[*conn]struct{}
	stopped bool
	running sync.WaitGroup
}

// New returns a server for a listener. tlsConfig is nil for plain connections.
func New(host *commands.Host, listener net.Listener, tlsConfig *tls.Config) *Server {
	memory := host.Store.Budget()
	return &Server{
		host: host, listener: listener, tls: tlsConfig, loops: newLoops(),
		budget: memory, batches: memory.NewQueue(), unread: backlogs{host: host, budget: memory},
		unadmitted: make(chan struct{}, maxUnadmitted), next: make(chan *conn), conns: map[*conn]struct{}{},
	}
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
		s.budget.AwaitCollector()
		s.unadmitted <- struct{}{}
		s.start(newConn(s, socket))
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
		case <-time.After(idleTimeout):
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

// reserveWorkspace waits until a connection may take a workspace. It keeps that while it waits for another node, a lock or
// the collector, which matters if all connections can wait at once, or are many.
func (s *Server) reserveWorkspace() budget.Reservation {
	if !s.host.Forwards() && s.count.Load() <= fewConnections {
		return budget.Reservation{}
	}
	return s.batches.Enter()
}

// Shutdown stops accepting, answers the commands that were read, and closes the connections.
// When ctx ends it closes those that are left at once. No command runs after it returns.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.listener.Close() // it may be closed already
	s.stopAll((*conn).stopReading)
	cancelKill := context.AfterFunc(ctx, func() { s.stopAll((*conn).kill) })
	defer cancelKill()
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
