package rpc

import (
	"sync/atomic"
	"time"

	"limitd/engine/budget"
)

// Call is a call to the other side. One goroutine at a time may use it, and must release it.
type Call struct {
	// Err or Answer is set once the call has ended. Dropped counts the bytes after Answer for which there was no memory.
	Err     error
	Answer  []byte
	Dropped int

	conn   *Conn
	method Method
	id     uint64
	// end is how many bytes the connection has written once the request is out, and received how many had come before it.
	end, received uint64
	// buffer holds Answer.
	buffer message
	ended  atomic.Bool
	done   chan struct{}
	timer  *time.Timer
	// abandoned says that the call was released before it ended.
	abandoned bool
}

// Start makes a call whose request is the parts together. It copies them, and never waits.
func (c *Conn) Start(method Method, parts ...[]byte) *Call { return c.start(method, parts, false) }

// StartLarge is Start for a caller that can wait. It copies no request that is longer than Small, but returns once that is written.
func (c *Conn) StartLarge(method Method, parts ...[]byte) *Call { return c.start(method, parts, true) }

func (c *Conn) start(method Method, parts [][]byte, mayWait bool) *Call {
	call, reused := c.spareCalls.Get().(*Call)
	if !reused {
		call = &Call{conn: c, done: make(chan struct{}, 1)}
	}
	call.method = method
	call.received = c.Received()
	size := sizeOf(parts)
	inPlace := mayWait && size > Small
	c.mu.Lock()
	defer c.mu.Unlock()
	if inPlace {
		c.awaitWrite()
	}
	if c.ctx.Err() != nil {
		c.complete(call, c.notSent())
		return call
	}
	c.lastID++
	call.id = c.lastID
	call.end = c.queued + uint64(headerSize+size)
	c.open[call.id] = call
	if inPlace {
		c.writeInPlace(call.id, method, parts)
	} else {
		c.enqueue(call.id, method, parts)
		c.wakeWriter()
	}
	return call
}

// Send queues a one-way message, and never waits. The message is dropped if too much is queued, or the connection fails.
func (c *Conn) Send(method Method, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil && len(c.queue) < fullQueue && c.config.Budget.Resize(budget.Work, &c.queueMemory, Footprint(len(c.queue)+len(body))) {
		c.enqueue(oneWay, method, [][]byte{body})
		c.wakeWriter()
	}
}

// complete ends a call. The caller holds mu.
func (c *Conn) complete(call *Call, err error) {
	delete(c.open, call.id)
	c.closeIfDrained()
	if call.abandoned {
		call.recycle()
		return
	}
	call.Err = err
	if err == nil {
		call.Answer, call.Dropped = call.buffer.body, call.buffer.dropped
	}
	call.ended.Store(true)
	call.done <- struct{}{}
}

// Done gives one value when the call has ended.
func (call *Call) Done() <-chan struct{} { return call.done }

// Wait returns true once the call has ended. It returns false if cancel is closed first, or a timeout other than 0 passes. The
// call is then still open, and a later Wait can get its answer.
func (call *Call) Wait(timeout time.Duration, cancel <-chan struct{}) bool {
	if call.ended.Load() {
		return true
	}
	var expired <-chan time.Time
	if timeout != 0 {
		if call.timer == nil {
			call.timer = time.NewTimer(timeout)
		}
		call.timer.Reset(timeout)
		defer call.timer.Stop()
		expired = call.timer.C
	}
	select {
	case <-call.done:
	case <-expired:
	case <-cancel:
	}
	return call.ended.Load()
}

// Result is Wait for a caller that has no use for a late answer, and returns the call's error or ErrTimeout. If nothing at all
// has come since the call started, it takes the connection for dead and closes it.
func (call *Call) Result(timeout time.Duration) error {
	if call.Wait(timeout, nil) {
		return call.Err
	}
	if call.conn.Received() == call.received {
		call.conn.cancel(ErrTimeout)
	}
	return ErrTimeout
}

// Release ends the use of the call and its answer. If the call is still open, its answer will be discarded.
func (call *Call) Release() {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.ended.Load() {
		call.recycle()
	} else {
		call.abandoned = true
	}
}

func (call *Call) recycle() {
	select {
	case <-call.done:
	default:
	}
	call.buffer.release()
	*call = Call{conn: call.conn, buffer: call.buffer, done: call.done, timer: call.timer}
	call.conn.spareCalls.Put(call)
}
