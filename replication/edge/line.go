package edge

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/internal/wire"
	"limitd/replication/link"
)

// exchange is a question that waits for its answer. It can be used again once done has been received from.
type exchange struct {
	done   chan struct{}
	answer []byte
	err    error
	// forCommands has the answer left in its message, which may be cut, and which the asker releases.
	forCommands bool
	message     *link.Message
}

func newExchange() exchange { return exchange{done: make(chan struct{}, 1)} }

// line is the edge's end of a connection on which many questions are open at once.
type line struct {
	conn   *link.Conn
	outbox *outbox
	// heard counts the bytes that have come.
	heard  atomic.Uint64
	closed chan struct{}

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]*exchange
	// err is why the line has closed. retired says that it is to close once nothing waits.
	err     error
	retired bool
}

type countingConn struct {
	net.Conn
	read *atomic.Uint64
}

func (c countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(uint64(n))
	return n, err
}

func newLine(conn net.Conn, b *budget.Budget, deliver func(message []byte)) *line {
	l := &line{closed: make(chan struct{}), waiting: map[uint64]*exchange{}}
	l.conn = link.New(countingConn{conn, &l.heard})
	l.outbox = newOutbox(l.conn, b)
	go l.read(b, deliver)
	return l
}

// send never waits.
func (l *line) send(x *exchange, kind byte, question []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	x.answer, x.err = x.answer[:0], nil
	if l.err != nil {
		x.err = ErrDown
		x.done <- struct{}{}
		return
	}
	l.last++
	l.waiting[l.last] = x
	l.outbox.add(l.last, kind, question)
}

func (l *line) isBusy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting) > 0
}

// retire closes the line once its questions are answered.
func (l *line) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retired = true
	if len(l.waiting) == 0 {
		l.conn.Close()
	}
}

func (l *line) read(b *budget.Budget, deliver func(message []byte)) {
	for mayCut := l.mayCut; ; {
		message, err := l.conn.ReceiveWithin(b, 0, mayCut)
		if err != nil {
			l.close(err)
			return
		}
		r := wire.NewReader(message.Body)
		if number, kind := r.Uvarint(), r.Byte(); kind != published {
			l.answer(number, r.Rest(), message)
			continue
		}
		if message.Dropped == 0 {
			deliver(r.Rest())
		}
		message.Release()
	}
}

// mayCut spares decisions and settings.
func (l *line) mayCut(start []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := wire.NewReader(start)
	x := l.waiting[r.Uvarint()]
	return x == nil || x.forCommands
}

func (l *line) answer(number uint64, answer []byte, message *link.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	x := l.waiting[number]
	delete(l.waiting, number)
	switch {
	case x == nil:
		message.Release()
	case x.forCommands:
		x.answer, x.message = answer, message
		x.done <- struct{}{}
	default:
		x.answer = append(x.answer, answer...)
		message.Release()
		x.done <- struct{}{}
	}
	if l.retired && len(l.waiting) == 0 {
		l.conn.Close()
	}
}

func (l *line) close(cause error) {
	l.conn.Close()
	l.outbox.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = cause
	for _, x := range l.waiting {
		x.err = fmt.Errorf("%w (%w)", ErrUncertain, cause)
		x.done <- struct{}{}
	}
	l.waiting = nil
	close(l.closed)
}
