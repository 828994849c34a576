package server

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands"
	"limitd/engine/budget"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

// conn is one client's connection, served by one goroutine, which may lend it to a loop.
type conn struct {
	server *Server
	socket halfCloser
	out    outbox
	// stream is out, or secure over it.
	stream net.Conn
	secure *secure
	// direct is nil unless the socket is read without the net package.
	direct *sys.Socket
	// busy is held while commands run or replies are written.
	busy sync.Mutex
	// notified counts the notices of messages that have not been acted on.
	notified atomic.Int64
	session  *commands.Session
	framer   resp.Framer
	// partial is the start of a command whose rest has not come yet. large says that it is
	// past smallPartial.
	partial []byte
	large   bool
	hold    budget.Reservation
	turn    budget.Reservation
	// bulkRead is the size for the next read while large commands keep coming, and otherwise 0.
	bulkRead int
	// readTimeout is the bound that the read deadline was last set by, or 0.
	readTimeout time.Duration
	stopping    atomic.Bool
	// loop is the one that it is lent to. probation counts the quick batches that it needs for that.
	loop      atomic.Pointer[loop]
	probation int
}

func newConn(s *Server, socket halfCloser) *conn {
	c := &conn{server: s, socket: socket, probation: s.loops.probation}
	c.out.init(socket, &s.unread)
	c.stream = &c.out
	if s.tls != nil {
		c.secure = newSecure(&c.out, s.tls)
		c.stream = c.secure.Conn
	}
	return c
}

// errDone ends a connection in good order, at a stop or at the client's wish.
var errDone = errors.New("the connection is done")

// errFault ends a connection whose command has panicked.
var errFault = errors.New("an internal fault")

func (c *conn) serve() {
	defer c.socket.Close()
	defer c.survivePanic()
	var err error
	c.session, err = c.server.host.Open(commands.Peer{
		Addr: c.socket.RemoteAddr().String(), LocalAddr: c.socket.LocalAddr().String(), Kill: c.kill, Notify: c.notify,
		Send: func(replies []byte) { _, _ = c.stream.Write(replies) }, IdleBytes: c.price(),
		Blocked: func() (context.Context, func()) { return context.WithCancel(context.Background()) },
	})
	if err != nil {
		defer func() { <-c.server.unadmitted }()
		c.refuse(err)
		return
	}
	<-c.server.unadmitted
	err = c.converse()
	// The session has paid until now.
	c.server.budget.Add(budget.Connections, c.price())
	defer c.server.budget.Add(budget.Connections, -c.price())
	if takeOver := c.session.TakeOver(); takeOver != nil {
		takeOver(c.stream)
	} else {
		c.finish(err)
	}
}

// price returns what an idle connection takes, in the process and the kernel.
func (c *conn) price() int {
	if c.server.tls != nil {
		return 64 << 10
	}
	return 16 << 10
}

// survivePanic keeps a fault in one command from ending the process.
func (c *conn) survivePanic() {
	if cause := recover(); cause != nil {
		c.server.host.Log.Error("closing a connection after an internal fault", "cause", cause, "stack", string(debug.Stack()))
	}
}

func (c *conn) converse() error {
	defer c.session.Close()
	defer c.dropPartial()
	defer c.turn.Release()
	if c.secure != nil {
		c.boundReads(handshakeTimeout)
		if err := c.secure.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) && !c.stopping.Load() {
				c.server.host.Complain("a TLS handshake failed", "client", c.socket.RemoteAddr(), "cause", err)
			}
			return err
		}
	}
	if served, err := c.readDirectly(); served {
		return err
	}
	return c.readStream()
}

func (c *conn) refuse(cause error) {
	c.server.host.Complain("refusing connections", "cause", cause)
	defer c.server.refusing.Add(-1)
	if c.server.refusing.Add(1) > maxRefusing && c.server.tls != nil {
		return
	}
	c.boundReads(lingerTimeout)
	if err := c.reject(cause); c.server.refusing.Load() <= maxRefusing {
		c.finish(err)
	}
}

// reject sends the error that a connection closes with.
func (c *conn) reject(cause error) error {
	var reply resp.Writer
	reply.Error("ERR " + cause.Error())
	c.server.host.CountError("ERR")
	_, err := c.stream.Write(reply.Buf)
	return errors.Join(cause, err)
}

// finish sends what is left and says goodbye. Closing a socket with unread input would reset
// it, which can destroy the last replies, so input is discarded for a moment first.
func (c *conn) finish(cause error) {
	c.busy.Lock()
	defer c.busy.Unlock()
	if c.secure != nil {
		_ = c.secure.CloseWrite() // there is nobody to tell of a failure
	}
	c.out.drain()
	if errors.Is(cause, io.EOF) || c.socket.CloseWrite() != nil {
		return
	}
	for end := time.Now().Add(lingerTimeout); time.Now().Before(end); {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerQuiet)) // it fails only once reads do
		if n, _ := io.CopyN(io.Discard, c.socket, readSize); n == 0 {
			return
		}
	}
}

// boundReads sets the read deadline when the kind of wait has changed. 0 is no bound.
func (c *conn) boundReads(timeout time.Duration) {
	if timeout == c.readTimeout {
		return
	}
	var deadline time.Time
	c.readTimeout = timeout
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = c.socket.SetReadDeadline(deadline) // it fails only once reads do
	if c.stopping.Load() {
		c.stopReading()
	}
}

// stopReading makes the connection finish once it has answered what it has read.
func (c *conn) stopReading() {
	c.stopping.Store(true)
	_ = c.socket.SetReadDeadline(time.Now()) // it fails only once reads do
	c.recall()
}

// kill closes the connection at once. Close waits for the connection's own goroutine, which
// may be busy killing the caller's.
func (c *conn) kill() {
	c.stopping.Store(true)
	go func() {
		c.recall()
		c.socket.Close()
	}()
}

// halfCloser is a TCP connection, or a simulated one.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}
