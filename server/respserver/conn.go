package respserver

import (
	"context"
	"crypto/tls"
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

const (
	// handshakeTimeout is how long a client has for TLS and its password.
	handshakeTimeout = 30 * time.Second
	// stallTimeout is how long a client may leave a large command half sent, or take none of the replies that wait for it.
	stallTimeout = 60 * time.Second
	// A closing connection discards input until the client has been quiet for lingerQuiet, and for at most lingerTimeout.
	lingerQuiet   = 100 * time.Millisecond
	lingerTimeout = 2 * time.Second
	// hangUpCheck is how often a blocked command's client is checked for having gone.
	hangUpCheck = 100 * time.Millisecond
	// What an idle connection takes, in the process and the kernel.
	plainIdleBytes, tlsIdleBytes = 16 << 10, 64 << 10
)

var (
	// errDone ends a connection in good order, at a stop or at the client's wish.
	errDone  = errors.New("the connection is done")
	errPanic = errors.New("a command has panicked")
)

// conn is one client's connection.
type conn struct {
	server  *Server
	session *commands.Session
	socket  net.Conn
	source  source
	// direct is source, if that is the system's own socket.
	direct *sys.Socket
	out    outbox
	// secure is nil without TLS. stream is secure or out, whichever takes the replies.
	secure *secure
	stream net.Conn
	// busy is held while commands run or replies are written.
	busy sync.Mutex
	// notified counts the notices of messages that have not been acted on.
	notified atomic.Int64

	framer resp.Framer
	// partial is the start of a command whose rest has not come yet.
	partial       []byte
	partialMemory budget.Reservation
	// bulkRead is the size for the next read while large commands keep coming, and otherwise 0.
	bulkRead int
	// readTimeout is what the read deadline was last set by.
	readTimeout time.Duration

	stopping atomic.Bool
	// connected ends once no command is to block any more, because the client has gone or the connection is stopping.
	connected  context.Context
	disconnect context.CancelFunc

	// loop is the one that serves it, if any. probation counts the quick batches that it still needs to join one.
	loop      atomic.Pointer[loop]
	probation int
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, probation: s.loops.minProbation}
	c.connected, c.disconnect = context.WithCancel(context.Background())
	c.out = outbox{Conn: socket, all: &s.unread}
	c.out.progress.L = &c.out.mu
	c.stream = &c.out
	if s.tls != nil {
		c.secure = &secure{below: ciphertext{Conn: &c.out}}
		c.secure.Conn = tls.Server(&c.secure.below, s.tls)
		c.stream = c.secure.Conn
	}
	return c
}

func (c *conn) serve() {
	defer c.socket.Close()
	defer c.survivePanic()
	peer := commands.Peer{
		Addr: c.socket.RemoteAddr().String(), LocalAddr: c.socket.LocalAddr().String(),
		Kill: c.kill, Notify: c.notify, Blocked: c.watchForHangUp, IdleBytes: plainIdleBytes,
		Send: func(replies []byte) { _, _ = c.stream.Write(replies) }, // the next write fails too
	}
	if c.secure != nil {
		peer.IdleBytes = tlsIdleBytes
	}
	var err error
	c.session, err = c.server.host.Open(peer)
	if err != nil {
		c.refuse(err)
		return
	}
	<-c.server.unadmitted
	err = c.runSession()
	// The connection outlives its session, which has held this memory until now.
	c.server.budget.Add(budget.Connections, peer.IdleBytes)
	defer c.server.budget.Add(budget.Connections, -peer.IdleBytes)
	if takeOver := c.session.TakeOver(); takeOver != nil {
		takeOver(c.stream)
	} else {
		c.finish(err)
	}
}

// survivePanic keeps a fault in one command from ending the process.
func (c *conn) survivePanic() {
	if cause := recover(); cause != nil {
		c.server.host.Log.Error("closing a connection after an internal fault", "cause", cause, "stack", string(debug.Stack()))
	}
}

func (c *conn) runSession() error {
	defer c.session.Close()
	defer c.dropPartial()
	if c.secure != nil {
		c.setReadTimeout(handshakeTimeout)
		if err := c.secure.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) && !c.stopping.Load() {
				c.server.host.Complain("a TLS handshake failed", "client", c.socket.RemoteAddr(), "cause", err)
			}
			return err
		}
	}
	return c.onEachInput(c.serveInput)
}

// watchForHangUp is Peer.Blocked. Nothing reads the connection while a command blocks, so a goroutine looks for its end.
func (c *conn) watchForHangUp() (connected context.Context, done func()) {
	watching, stop := context.WithCancel(c.connected)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks := time.Tick(hangUpCheck); watching.Err() == nil; {
			select {
			case <-watching.Done():
			case <-ticks:
				c.readTimeout = unknownTimeout
				if c.source.HasEnded() {
					c.disconnect()
				}
			}
		}
	})
	return c.connected, func() {
		stop()
		watcher.Wait()
	}
}

// refuse tells a client why it gets no session. While there are too many such clients, it spends no waiting on any.
func (c *conn) refuse(cause error) {
	defer func() { <-c.server.unadmitted }()
	c.server.host.Complain("refusing connections", "cause", cause)
	crowded := c.server.refusing.Add(1) > maxRefusing
	defer c.server.refusing.Add(-1)
	if crowded && c.secure != nil {
		return
	}
	c.setReadTimeout(lingerTimeout)
	err := c.reject(cause)
	if !crowded {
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

// finish sends what is left and ends the stream. Closing a socket with unread input would reset it, which can destroy
// the last replies, so input is discarded for a moment first.
func (c *conn) finish(cause error) {
	c.busy.Lock()
	defer c.busy.Unlock()
	if c.secure != nil {
		_ = c.secure.CloseWrite() // there is nobody to tell of a failure
	}
	c.out.drain()
	socket, canHalfClose := c.socket.(interface{ CloseWrite() error })
	if errors.Is(cause, io.EOF) || !canHalfClose || socket.CloseWrite() != nil {
		return
	}
	for end := time.Now().Add(lingerTimeout); time.Now().Before(end); {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerQuiet)) // it fails only once reads do
		if n, _ := io.CopyN(io.Discard, c.socket, readSize); n == 0 {
			return
		}
	}
}

// unknownTimeout says that the read deadline may have been changed by other means than setReadTimeout.
const noTimeout, unknownTimeout time.Duration = 0, -1

// nextTimeout returns how long the connection may wait for what it needs next.
func (c *conn) nextTimeout() time.Duration {
	switch {
	case !c.session.Authenticated():
		return handshakeTimeout
	case c.hasLargeBuffer():
		return stallTimeout
	}
	return noTimeout
}

// setReadTimeout sets the read deadline, if the kind of wait has changed.
func (c *conn) setReadTimeout(timeout time.Duration) {
	if timeout == c.readTimeout {
		return
	}
	c.readTimeout = timeout
	var deadline time.Time
	if timeout != noTimeout {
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
	c.disconnect()
	_ = c.socket.SetReadDeadline(time.Now()) // it fails only once reads do
	c.leaveLoop()
}

// kill closes the connection at once. Close waits for the connection's own goroutine, which may be busy killing the caller's.
func (c *conn) kill() {
	c.stopping.Store(true)
	c.disconnect()
	go func() {
		c.leaveLoop()
		c.socket.Close()
	}()
}
