package respserver

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"limitd/internal/sys"
)

const (
	// maxUnread is how many bytes of replies can wait for one client before its commands are no
	// longer read.
	maxUnread = 32 << 20
	// chunkSize is the unit in which waiting replies are kept and sent.
	chunkSize = 32 << 10
	// briefWait is how long a read or write may block where the system has no direct call.
	briefWait = time.Millisecond
)

// outbox is a connection whose writes do not wait for the client, up to a bound. Many clients
// send a whole pipeline before they read, and would deadlock with a server that blocked at the
// first full socket buffer. Past the bound a write does wait, which pushes back on the client.
type outbox struct {
	net.Conn
	// direct, if set, writes without the poller.
	direct *sys.Socket
	all    *backlogs
	// backedUp says that replies are queued, or that sending failed.
	backedUp atomic.Bool

	mu       sync.Mutex
	progress sync.Cond
	chunks   [][]byte
	queued   int
	// progressed is when the client last took some of the queue, or the queue began.
	progressed time.Time
	err        error
}

// Write is for one goroutine at a time.
func (o *outbox) Write(b []byte) (sent int, err error) {
	if !o.backedUp.Load() {
		sent, err = o.writeNow(b)
		if sent == len(b) || err != nil {
			return sent, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.enqueue(b[sent:])
	}
	for o.queued > 0 {
		exceeded := o.all.exceeded()
		if !exceeded && o.queued <= maxUnread {
			break
		}
		if exceeded && !o.all.shedding.Swap(true) {
			go o.all.shed()
		}
		// The caller's buffers wait too.
		o.all.add(cap(b) + readSize)
		o.progress.Wait()
		o.all.add(-cap(b) - readSize)
	}
	return len(b), o.err
}

// writeNow writes what the socket has room for.
func (o *outbox) writeNow(b []byte) (sent int, err error) {
	if o.direct != nil {
		sent, err = o.direct.WriteIfOpen(b)
	} else {
		sent, err = o.writeWithin(briefWait, b)
	}
	if err != nil && (errors.Is(err, sys.ErrWouldBlock) || errors.Is(err, os.ErrDeadlineExceeded)) {
		err = nil
	}
	return sent, err
}

func (o *outbox) writeWithin(timeout time.Duration, b []byte) (int, error) {
	if err := o.Conn.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	return o.Conn.Write(b)
}

// SetWriteDeadline ignores the deadlines of TLS, which would cut queued replies short.
func (o *outbox) SetWriteDeadline(time.Time) error { return nil }

func (o *outbox) enqueue(b []byte) {
	o.queued += len(b)
	o.all.add(len(b))
	for len(b) > 0 {
		if len(o.chunks) == 0 || len(o.chunks[len(o.chunks)-1]) == chunkSize {
			o.chunks = append(o.chunks, takeBuffer(chunkSize))
		}
		last := &o.chunks[len(o.chunks)-1]
		n := min(len(b), chunkSize-len(*last))
		*last = append(*last, b[:n]...)
		b = b[n:]
	}
	if !o.backedUp.Swap(true) {
		o.progressed = time.Now()
		o.all.outboxes.Store(o, nil)
		go o.sendQueued()
	}
}

func (o *outbox) sendQueued() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.chunks) > 0 {
		chunk := o.chunks[0]
		o.chunks[0] = nil
		o.chunks = o.chunks[1:]
		o.mu.Unlock()
		_, err := o.writeWithin(stallTimeout, chunk)
		recycle(chunk)
		o.mu.Lock()
		done := len(chunk)
		if err != nil {
			o.err = err
			o.chunks = nil
			done = o.queued
			go o.Close() // wakes the connection's goroutine if it waits for input
		}
		o.queued -= done
		o.progressed = time.Now()
		o.all.add(-done)
		o.progress.Broadcast()
	}
	o.all.outboxes.Delete(o)
	o.backedUp.Store(o.err != nil)
}

// drain waits until all replies are sent, or cannot be.
func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued > 0 {
		o.progress.Wait()
	}
}
