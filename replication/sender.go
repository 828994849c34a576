package replication

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/replication/rpc"
)

var errFellBehind = errors.New("the replica has fallen too far behind, and needs a new copy")

// Progress is what a receiver has acknowledged.
type Progress struct {
	// Tokens are those of the shards of which it has a whole copy.
	Tokens Tokens
	// Through is a time before which every change to them has been applied.
	Through time.Time
	// Lead is how much fuller the receiver was than the sender when it sent the frame. It is scaled to the sender's cap.
	// So what the sender has gained since, and is on its way, can be added to it.
	Lead int64

	senderUsed int64
}

// Sender streams a store to one receiver. It works only between calls, so a slow or dead receiver slows none.
type Sender struct {
	store *engine.Store
	order func() Order
	// changed is called after each acknowledgement.
	changed func()
	hurry   chan struct{}
	window  chan sentFrame

	mu       sync.Mutex
	progress Progress
	// readingSince is when the sender began to make its next frame from the store, or zero while it does something else.
	readingSince time.Time

	conn     *rpc.Conn
	follower *feed.Follower
	header   frameHeader
	copied   Tokens
	message  []byte
	lastSent time.Time
}

// sentFrame is one that is not acknowledged yet, with what its answer will prove.
type sentFrame struct {
	call   *rpc.Call
	proves Progress
}

// NewSender returns a sender that asks order before each frame.
func NewSender(store *engine.Store, order func() Order, changed func()) *Sender {
	return &Sender{
		store: store, order: order, changed: changed,
		hurry: make(chan struct{}, 1), window: make(chan sentFrame, maxUnacknowledged),
	}
}

// Progress returns what the receiver has acknowledged.
func (s *Sender) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// KeepsUp says whether the receiver is at most that far behind. The time for which the sender has now been waiting for its own
// store does not count. So if a shard is stuck, the receiver stays as it was, and may take over.
func (s *Sender) KeepsUp(maxLag time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.readingSince, time.Now()).Sub(s.progress.Through) <= maxLag
}

func (s *Sender) setReadingSince(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readingSince = t
}

// Hurry has a frame sent now.
func (s *Sender) Hurry() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}

// Open starts a stream that lasts no longer than ctx. The receiver gets the name, and may refuse it. Otherwise Run must follow.
func (s *Sender) Open(ctx context.Context, socket net.Conn, name []byte) error {
	// Marking or sweeping a large copy takes the receiver a while.
	const timeout = 6 * silenceTimeout
	s.conn = rpc.New(ctx, socket, rpc.Config{ReadTimeout: timeout, WriteTimeout: timeout, Budget: s.store.Budget()})
	call := s.conn.Start(methodOpen, name)
	defer call.Release()
	err := call.Result(silenceTimeout)
	if err != nil {
		s.conn.Close()
	}
	return err
}

// Run streams until the connection ends, and returns why it has.
func (s *Sender) Run() error {
	var acknowledgements sync.WaitGroup
	acknowledgements.Go(s.readAcknowledgements)
	err := s.stream()
	s.conn.Close()
	close(s.window)
	acknowledgements.Wait()
	return err
}

func (s *Sender) stream() error {
	s.follower = s.store.Feed().Follow()
	defer s.follower.Close()
	for ticks, urgent := time.Tick(batchInterval), true; ; {
		if err := s.step(urgent); err != nil {
			return err
		}
		select {
		case <-s.conn.Done():
			return s.conn.Err()
		case <-ticks:
			urgent = time.Since(s.lastSent) >= heartbeatInterval
		case <-s.hurry:
			urgent = true
		}
	}
}

func (s *Sender) readAcknowledgements() {
	for frame := range s.window {
		if frame.call.Result(0) == nil {
			fullness, _ := binary.Uvarint(frame.call.Answer)
			frame.proves.Lead = int64(float64(fullness)/wholeCap*float64(s.store.MaxMemory())) - frame.proves.senderUsed
			s.mu.Lock()
			s.progress = frame.proves
			s.mu.Unlock()
			s.changed()
		}
		frame.call.Release()
	}
}

// step copies the shards that are newly wanted, or else sends the latest change batches.
func (s *Sender) step(urgent bool) error {
	s.setReadingSince(time.Now())
	defer s.setReadingSince(time.Time{})
	order := s.order()
	h := &s.header
	h.Version = order.Version
	h.Shards = order.Tokens.Shards()
	for i, token := range order.Tokens {
		if token != s.copied[i] {
			s.copied[i] = 0
			h.Copying |= h.Shards & (1 << i)
		}
	}
	h.Begin = h.Copying
	if h.Copying == 0 {
		return s.send(nil, urgent)
	}
	for part := range s.store.Copy(h.Copying, copyPartSize, engine.NewPacer().Pause) {
		if err := s.send(part, true); err != nil {
			return err
		}
		h.Begin = 0
	}
	h.End = h.Copying
	s.copied = order.Tokens
	err := s.send(nil, true)
	h.Copying, h.End = 0, 0
	return err
}

// send writes a frame with part and the latest change batches. Unless it is urgent, an empty one is left out.
func (s *Sender) send(part feed.Changes, urgent bool) error {
	proves := Progress{Tokens: s.copied, Through: time.Now(), senderUsed: s.store.DataMemory()}
	batches, lost := s.store.AfterCopy(s.follower, s.header.End, engine.NewPacer().Pause)
	if lost {
		return errFellBehind
	}
	size := frameHeaderSize + len(part)
	for _, batch := range batches {
		size += batch.Size()
	}
	message := slices.Grow(s.message, size)[:frameHeaderSize]
	message = append(message, part...)
	for _, batch := range batches {
		message = engine.AppendChanges(message, batch, s.header.Shards)
	}
	s.follower.Done(batches)
	if cap(message) <= maxKeptFrame {
		s.message = message[:0]
	}
	if len(message) == frameHeaderSize && !urgent {
		return nil
	}
	s.header.Mono = s.store.Now().Mono
	s.lastSent = time.Now()
	if _, err := binary.Encode(message, binary.BigEndian, &s.header); err != nil {
		return err
	}
	s.setReadingSince(time.Time{})
	s.window <- sentFrame{s.conn.StartLarge(methodFrame, message), proves}
	s.setReadingSince(time.Now())
	return s.conn.Err()
}
