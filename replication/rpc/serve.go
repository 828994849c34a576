package rpc

// One goroutine at a time reads a connection. It hands each answer to its call, and serves each request as its handler's
// Mode says.

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"limitd/engine/budget"
)

// Handler serves a method.
type Handler struct {
	// Serve appends the answer, and keeps neither slice. The caller gets the text of its error.
	Serve func(request, answer []byte) ([]byte, error)
	Mode  Mode
	// Queue, if not nil, bounds the memory of the calls that run in goroutines of their own.
	Queue *budget.Queue
}

// Mode says on which goroutine a handler runs.
type Mode uint8

// The modes.
const (
	// Concurrent gives each call a goroutine. It is for handlers that wait for other nodes.
	Concurrent Mode = iota
	// Quick is for handlers that seldom wait. They run on the goroutine that reads. If one takes longer than quickTime, another
	// goroutine goes on reading, and treats Quick as Concurrent until that call has ended.
	Quick
	// Ordered calls run one after another, and nothing is read meanwhile. An error closes the connection, so that no later one runs.
	Ordered
)

const quickTime = 2 * time.Millisecond

var errPanic = errors.New("the call met an internal fault")

// request is a call from the other side.
type request struct {
	message
	id     uint64
	answer []byte
}

var spareRequests = sync.Pool{New: func() any { return new(request) }}

// read runs until the connection fails, or another goroutine takes over.
func (c *Conn) read() {
	takeOver := time.AfterFunc(time.Hour, func() {
		c.slow.Add(1)
		c.read()
	})
	takeOver.Stop()
	for {
		r, handler, err := c.nextRequest()
		switch {
		case err != nil:
			c.cancel(err)
			close(c.readEnded)
			return
		case handler.Mode == Ordered:
			if err := c.call(handler, r); err != nil {
				c.cancel(err)
			}
			c.reply(r, answered, false)
		case handler.Mode == Quick && c.slow.Load() == 0:
			takeOver.Reset(quickTime)
			outcome := c.serve(handler, r)
			stillReads := takeOver.Stop()
			c.reply(r, outcome, stillReads)
			if !stillReads {
				c.slow.Add(-1)
				return
			}
		default:
			c.serveApart(handler, r)
		}
	}
}

func (c *Conn) serveApart(handler Handler, r *request) {
	var memory budget.Reservation
	if handler.Queue != nil {
		memory = handler.Queue.Enter()
	}
	go func() {
		defer memory.Release()
		c.reply(r, c.serve(handler, r), false)
	}()
}

// nextRequest reads until there is a request to serve, which must then get its reply.
func (c *Conn) nextRequest() (*request, Handler, error) {
	for c.ctx.Err() == nil {
		h, err := c.readHeader()
		if err != nil {
			return nil, Handler{}, err
		}
		if h.method >= answered && h.method <= noRoom {
			if err := c.readAnswer(h); err != nil {
				return nil, Handler{}, err
			}
			continue
		}
		handler, known := c.config.Handlers[h.method]
		if !known {
			return nil, Handler{}, fmt.Errorf("the other node called the unknown method %d", h.method)
		}
		admitted := c.admit(h)
		r := spareRequests.Get().(*request)
		r.id, r.answer = h.id, r.answer[:0]
		if err := c.readBody(h, &r.message, h.method&Budgeted != 0); err != nil {
			c.cancel(err)
		}
		switch {
		case !admitted || c.ctx.Err() != nil:
			r.id = oneWay
			c.reply(r, failed, false)
		case r.dropped > 0:
			c.reply(r, noRoom, false)
		default:
			return r, handler, nil
		}
	}
	return nil, Handler{}, c.Err()
}

func (c *Conn) readAnswer(h header) error {
	c.mu.Lock()
	call := c.open[h.id]
	c.mu.Unlock()
	if call == nil {
		return errors.New("an answer belongs to no call")
	}
	if err := c.readBody(h, &call.buffer, call.method&Budgeted != 0); err != nil {
		return err
	}
	var err error
	switch h.method {
	case failed:
		err = errors.New(string(call.buffer.body))
	case noRoom:
		err = ErrNoRoom
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complete(call, err)
	return nil
}

// admit waits until there is room for another request and its answer, and says whether it is to be served. A one-way message
// does not wait for the queue, or two nodes could each wait for the other to read.
func (c *Conn) admit(h header) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	most := c.config.MaxConcurrent
	for (most > 0 && c.serving >= most || h.id != oneWay && c.isBackedUp()) && c.ctx.Err() == nil {
		c.wakeWriter()
		c.changed.Wait()
	}
	c.serving++
	return !c.shuttingDown
}

// serve runs a handler, and returns which kind of answer r then has.
func (c *Conn) serve(handler Handler, r *request) Method {
	if err := c.call(handler, r); err != nil {
		r.answer = append(r.answer[:0], err.Error()...)
		return failed
	}
	return answered
}

func (c *Conn) call(handler Handler, r *request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.config.Log.Error("a call from another node met an internal fault", "cause", cause, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	r.answer, err = handler.Serve(r.body, r.answer)
	return err
}

// reply sends r's answer, and releases r. If batched is set, the caller is the reader, which writes small answers before it
// next waits for the socket.
func (c *Conn) reply(r *request, outcome Method, batched bool) {
	c.config.Budget.Force(budget.Work, &r.memory, Footprint(len(r.answer)))
	c.mu.Lock()
	switch parts := [][]byte{r.answer}; {
	case r.id == oneWay || c.ctx.Err() != nil:
	case len(r.answer) > Small:
		c.largeAnswers++
		c.awaitWrite()
		if c.ctx.Err() == nil {
			c.writeInPlace(r.id, outcome, parts)
		}
		c.largeAnswers--
	default:
		c.enqueue(r.id, outcome, parts)
		if batched && len(c.queue) <= Small {
			c.unflushed.Store(true)
		} else {
			c.wakeWriter()
		}
	}
	r.release()
	c.serving--
	c.changed.Broadcast()
	c.closeIfDrained()
	c.mu.Unlock()
	if cap(r.answer) > 2*Small {
		r.answer = nil
	}
	spareRequests.Put(r)
}

// flushAnswers writes what the reader has batched.
func (c *Conn) flushAnswers() {
	if c.unflushed.Swap(false) {
		c.flush()
	}
}
