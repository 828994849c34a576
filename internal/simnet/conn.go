package simnet

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// stream is one direction of a connection. It has no goroutine: its reader sleeps on a timer, and whoever changes the stream
// sets that timer to the next moment at which a read could return.
type stream struct {
	network *Network
	link    *link
	id      uint64
	// segments are in the order of their arrival. Once ended is set, the last of them is the end.
	segments []segment
	ended    bool
	// closed says that the reading end is closed.
	closed   bool
	deadline time.Time
	reading  bool
	timer    *time.Timer
}

// segment is the bytes of one write, or the error with which the stream ends.
type segment struct {
	bytes []byte
	end   error
	due   time.Time
}

func newStream(n *Network, l *link, id uint64) *stream {
	s := &stream{network: n, link: l, id: id, timer: time.NewTimer(time.Hour)}
	s.timer.Stop()
	l.streams[s] = true
	return s
}

// arrival returns when what is sent now arrives. All that is sent in one short slot of time arrives together, so it makes no
// difference whether a sender has gathered it into one write.
func (s *stream) arrival() time.Time {
	n := s.network
	if n.maxDelay == 0 {
		return time.Now()
	}
	slot := n.maxDelay / 20
	departure := time.Now().Truncate(slot).Add(slot)
	var name [8]byte
	binary.LittleEndian.PutUint64(name[:], uint64(departure.UnixNano()))
	travel := xxh3.HashSeed(name[:], s.id) % uint64(n.maxDelay-slot)
	return departure.Add(time.Duration(travel))
}

func (s *stream) send(data []byte, end error) {
	if s.ended || s.closed {
		return
	}
	s.segments = append(s.segments, segment{bytes.Clone(data), end, s.arrival()})
	s.ended = end != nil
	s.wakeReader()
}

func (s *stream) reset() {
	s.segments = nil
	s.ended = false
	s.send(nil, syscall.ECONNRESET)
}

// postpone makes all that is waiting travel from now, so that the streams of a link do not all resume at one instant.
func (s *stream) postpone() {
	if len(s.segments) > 0 {
		s.segments[0].due = s.arrival()
	}
	s.wakeReader()
}

// wakeReader sets the timer of a reader that is waiting.
func (s *stream) wakeReader() {
	if !s.reading {
		return
	}
	at := s.deadline
	if s.closed {
		at = time.Now()
	} else if len(s.segments) > 0 && s.link.holds == 0 && (at.IsZero() || s.segments[0].due.Before(at)) {
		at = s.segments[0].due
	}
	if at.IsZero() {
		s.timer.Stop()
	} else {
		s.timer.Reset(time.Until(at))
	}
}

// take returns what has arrived, which is 0 and nil if the reader must wait.
func (s *stream) take(into []byte) (n int, err error) {
	now := time.Now()
	if s.closed {
		return 0, net.ErrClosed
	}
	if !s.deadline.IsZero() && !now.Before(s.deadline) {
		return 0, os.ErrDeadlineExceeded
	}
	for n < len(into) && len(s.segments) > 0 && s.link.holds == 0 && !now.Before(s.segments[0].due) {
		first := &s.segments[0]
		if first.end != nil && n == 0 {
			return 0, first.end
		} else if first.end != nil {
			break
		}
		copied := copy(into[n:], first.bytes)
		n += copied
		first.bytes = first.bytes[copied:]
		if len(first.bytes) == 0 {
			s.segments = s.segments[1:]
		}
	}
	return n, nil
}

// conn is one end of a connection. One goroutine at a time may read. A write never waits for the reader, since the buffer has no bound.
type conn struct {
	network       *Network
	process       *Process
	in, out       *stream
	local, remote address
	// writeTime is how long a write takes. It differs between connections, so goroutines that were woken together, perhaps in
	// the order of a map, go on in an order that the seed gives. Raft's then draw the same random time-outs in each replay.
	writeTime time.Duration
}

func (c *conn) Read(into []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		n, err := c.in.take(into)
		if n > 0 || err != nil || len(into) == 0 {
			return n, err
		}
		c.in.reading = true
		c.in.wakeReader()
		c.network.mu.Unlock()
		<-c.in.timer.C
		c.network.mu.Lock()
		c.in.reading = false
	}
}

func (c *conn) Write(data []byte) (int, error) {
	time.Sleep(c.writeTime)
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.in.closed {
		return 0, net.ErrClosed
	}
	c.out.send(data, nil)
	return len(data), nil
}

// CloseWrite ends the stream to the other end, and keeps the one from it open.
func (c *conn) CloseWrite() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.out.send(nil, io.EOF)
	return nil
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	c.out.send(nil, io.EOF)
	c.in.closed = true
	c.in.wakeReader()
	delete(c.in.link.streams, c.in)
	if c.process != nil {
		delete(c.process.conns, c)
	}
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.in.deadline = t
	c.in.wakeReader()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr              { return c.local }
func (c *conn) RemoteAddr() net.Addr             { return c.remote }
