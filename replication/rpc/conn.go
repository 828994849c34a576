// Package rpc carries calls between nodes: within a cluster, from a primary to its replicas, and from edges to their upstream.
//
// A Conn starts after a handshake in which both sides prove the same secret. Either side may then call the other's methods.
// Many calls are open at once, each with a number that its answer repeats, so answers come in any order. A message without a
// number is one-way. Messages that pile up while one is written go out together in the next write.
//
// Messages on one connection wait for each other's bytes. So a node opens one connection for each purpose, and large values
// delay no lease or decision.
//
// A call fails in one of two ways. If the error wraps ErrNotSent or is ErrNoRoom, the call has not run. After any other, it may have.
package rpc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine/budget"
)

var (
	// ErrNotSent is wrapped by the error of a call that has not reached the other node, and may be repeated.
	ErrNotSent = errors.New("the node cannot be reached")
	// ErrNoRoom is the error of a call that the other node had no memory to read.
	ErrNoRoom = errors.New("the node has no memory for so large a call")
	// ErrTimeout is the error of a call whose answer has not come in time.
	ErrTimeout = errors.New("the node has not answered in time")
)

// Classify wraps a call's error in notRun if the call is sure not to have run, and otherwise in uncertain.
func Classify(err, notRun, uncertain error) error {
	if errors.Is(err, ErrNotSent) || errors.Is(err, ErrNoRoom) {
		return fmt.Errorf("%w: %w", notRun, err)
	}
	return fmt.Errorf("%w (%w)", uncertain, err)
}

// Config sets a Conn up.
type Config struct {
	// Handlers serve the other side's calls. MaxConcurrent bounds how many run at once, unless it is 0.
	Handlers      map[Method]Handler
	MaxConcurrent int
	// MaxMessage bounds what is read, unless it is 0.
	MaxMessage int
	// The connection fails if a read or a write makes no progress for that long, unless that is 0.
	ReadTimeout, WriteTimeout time.Duration
	Budget                    *budget.Budget
	// Log is for handlers that panic.
	Log *slog.Logger
}

// Conn is a connection to another node. It is safe for concurrent use.
type Conn struct {
	config Config
	// ctx ends when the connection starts to close, and done is closed when it has.
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	// socket is nil until the connection is open.
	socket net.Conn
	// reader belongs to the goroutine that reads, which closes readEnded if it is the last.
	reader    *bufio.Reader
	readEnded chan struct{}
	received  atomic.Uint64
	// unflushed says that the reader has queued answers, and has not woken the writer.
	unflushed atomic.Bool
	// slow counts the Quick handlers that have had to leave the reading to another goroutine, and still run.
	slow atomic.Int32
	// spareCalls is not global, since a channel cannot leave the simulation that made it.
	spareCalls sync.Pool

	mu sync.Mutex
	// changed is signalled when a write or a handler ends, and when the connection starts to close.
	changed sync.Cond
	output
	lastID uint64
	// open has the calls without an answer, and serving counts the other side's.
	open         map[uint64]*Call
	serving      int
	shuttingDown bool
}

// New returns a Conn on a socket whose handshake is done. It closes when ctx ends.
func New(ctx context.Context, socket net.Conn, config Config) *Conn {
	return Dial(ctx, func(context.Context) (net.Conn, error) { return socket, nil }, config)
}

// Dial is New for a socket that is opened in the background. Messages wait for it, and are not sent if that fails.
func Dial(ctx context.Context, open func(context.Context) (net.Conn, error), config Config) *Conn {
	c := &Conn{config: config, done: make(chan struct{}), readEnded: make(chan struct{}), open: map[uint64]*Call{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.changed.L = &c.mu
	c.wake = make(chan struct{}, 1)
	go c.run(open)
	return c
}

func (c *Conn) run(open func(context.Context) (net.Conn, error)) {
	defer c.finish()
	socket, err := open(c.ctx)
	if err != nil {
		c.cancel(err)
		return
	}
	c.mu.Lock()
	c.socket = socket
	c.changed.Broadcast()
	c.mu.Unlock()
	context.AfterFunc(c.ctx, func() {
		socket.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed.Broadcast()
	})
	c.reader = bufio.NewReaderSize(socketReader{c}, readBufferSize)
	go c.read()
	c.writeQueued()
	<-c.readEnded
}

// finish fails the open calls, once it is known how much of them was written.
func (c *Conn) finish() {
	defer close(c.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
	for c.writing {
		c.changed.Wait()
	}
	c.queue = nil
	c.queueMemory.Release()
	for _, id := range slices.Sorted(maps.Keys(c.open)) {
		call := c.open[id]
		if call.end > c.written {
			c.complete(call, c.notSent())
		} else {
			c.complete(call, c.Err())
		}
	}
	for c.serving > 0 {
		c.changed.Wait()
	}
}

func (c *Conn) notSent() error { return fmt.Errorf("%w: %w", ErrNotSent, c.Err()) }

// Close fails the open calls. It does not wait.
func (c *Conn) Close() { c.cancel(net.ErrClosed) }

// Shutdown ignores further calls from the other side, and closes the connection once all that are open have been answered.
// It does not wait.
func (c *Conn) Shutdown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shuttingDown = true
	c.closeIfDrained()
}

func (c *Conn) closeIfDrained() {
	if c.shuttingDown && len(c.open) == 0 && c.serving == 0 && c.written == c.queued {
		c.Close()
	}
}

// Done is closed once the connection has closed, its calls have ended and its handlers have returned.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection is closing, or nil if it is not.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Received counts the bytes that have come.
func (c *Conn) Received() uint64 { return c.received.Load() }

// Busy says whether any call waits for its answer.
func (c *Conn) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open) > 0
}
