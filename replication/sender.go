package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"limitd/engine"
	"limitd/replication/link"
)

var errFellBehind = errors.New("the replica has fallen too far behind, and needs a new copy")

// Progress is what a receiver has acknowledged.
type Progress struct {
	// Tokens are those of the shards of which it has a whole copy.
	Tokens Tokens
	// Through is a time before which every change to them has been applied.
	Through time.Time
	// Lead is how much fuller the receiver was, if it has told, than the sender when it sent the frame. It is scaled to the sender's cap.
	// So what the sender has gained since, and is on its way, can be added to it.
	Lead int64

	senderUsed int64
}

// Sender streams a store to one receiver. It works only between calls, so a slow or dead receiver slows none.
type Sender struct {
	store *engine.Store
	conn  *link.Conn
	order func() Order
	// changed is called after each acknowledgement.
	changed func()
	hurry   chan struct{}
	// window has what each unacknowledged frame will prove.
	window chan Progress

	mu       sync.Mutex
	progress Progress

	follower *engine.Follower
	header   frameHeader
	copied   Tokens
	message  []byte
	lastSent time.Time
}

// NewSender returns a sender that asks order before each frame.
func NewSender(store *engine.Store, conn *link.Conn, order func() Order, changed func()) *Sender {
	return &Sender{
		store: store, conn: conn, order: order, changed: changed,
		hurry: make(chan struct{}, 1), window: make(chan Progress, maxUnacknowledged),
	}
}

// Progress returns what the receiver has acknowledged.
func (s *Sender) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// Hurry has a frame sent now.
func (s *Sender) Hurry() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}

// Run streams until ctx ends or the connection fails, and closes it.
func (s *Sender) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { s.conn.Close() })
	go func() { fail(s.readAcknowledgements()) }()
	s.follower = s.store.Follow()
	defer s.follower.Close()
	for ticks, urgent := time.Tick(roundInterval), true; ctx.Err() == nil; {
		if err := s.step(ctx, urgent); err != nil {
			fail(err)
		}
		select {
		case <-ctx.Done():
		case <-ticks:
			urgent = time.Since(s.lastSent) >= heartbeatInterval
		case <-s.hurry:
			urgent = true
		}
	}
	return context.Cause(ctx)
}

func (s *Sender) readAcknowledgements() error {
	for number := uint64(1); ; number++ {
		// Marking or sweeping a large copy takes the receiver a while.
		message, err := s.conn.Receive(6 * silenceTimeout)
		if err != nil {
			return err
		}
		if len(message) != 8 && len(message) != 12 || binary.BigEndian.Uint64(message) != number || len(s.window) == 0 {
			return errors.New("an acknowledgement is out of order")
		}
		proved := <-s.window
		if told := message[8:]; len(told) > 0 {
			proved.Lead = int64(float64(binary.BigEndian.Uint32(told))/wholeCap*float64(s.store.MaxMemory())) - proved.senderUsed
		}
		s.mu.Lock()
		s.progress = proved
		s.mu.Unlock()
		s.changed()
	}
}

// step copies the shards that are newly wanted, or else sends a round.
func (s *Sender) step(ctx context.Context, urgent bool) error {
	order, h := s.order(), &s.header
	h.Version, h.Shards = order.Version, order.Tokens.Shards()
	for i, token := range order.Tokens {
		if token != s.copied[i] {
			s.copied[i] = 0
			h.Copying |= h.Shards & (1 << i)
		}
	}
	h.Begin = h.Copying
	if h.Copying == 0 {
		return s.send(ctx, nil, urgent)
	}
	for part := range s.store.Copy(h.Copying, copyPartSize, engine.NewPacer().Pause) {
		if err := s.send(ctx, part, true); err != nil {
			return err
		}
		h.Begin = 0
	}
	h.End, s.copied = h.Copying, order.Tokens
	err := s.send(ctx, nil, true)
	h.Copying, h.End = 0, 0
	return err
}

// send writes a frame with part and the latest rounds. Unless it is urgent, an empty one is left out.
func (s *Sender) send(ctx context.Context, part engine.Changes, urgent bool) error {
	proves := Progress{Tokens: s.copied, Through: time.Now(), senderUsed: s.store.DataMemory()}
	rounds, lost := s.follower.AfterCopy(s.header.End, engine.NewPacer().Pause)
	if lost {
		return errFellBehind
	}
	size := frameHeaderSize + len(part)
	for _, round := range rounds {
		size += round.Size()
	}
	s.message = slices.Grow(link.Start(s.message), size)
	start := len(s.message)
	s.message = append(append(s.message, make([]byte, frameHeaderSize)...), part...)
	for _, round := range rounds {
		s.message = round.AppendFor(s.message, s.header.Shards)
	}
	s.follower.Done(rounds)
	if len(s.message) == start+frameHeaderSize && !urgent {
		return nil
	}
	select {
	case s.window <- proves:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	s.header.Number++
	s.header.Mono, s.lastSent = s.store.Now().Mono, time.Now()
	if _, err := binary.Encode(s.message[start:], binary.BigEndian, &s.header); err != nil {
		return err
	}
	return s.conn.Send(s.message)
}
