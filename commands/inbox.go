package commands

import (
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/internal/resp"
)

const (
	// maxUnreadMessages bounds what waits for one subscriber, which is closed beyond it.
	maxUnreadMessages = 32 << 20
	// What a message costs beyond its frame, and what each of its receivers adds.
	parcelOverhead, receiverOverhead = 64, 16
)

// parcel is a message's frame, which is charged to the budget once, until the last of its receivers is done with it.
type parcel struct {
	frame   []byte
	price   int
	holders atomic.Int32
}

func (p *parcel) release(b *budget.Budget) {
	if p.holders.Add(-1) == 0 {
		b.Add(budget.Messages, -p.price)
	}
}

// inbox is the messages that wait for a session.
type inbox struct {
	mu      sync.Mutex
	parcels []*parcel
	// The first taken of them are being sent.
	taken int
	// unread counts their bytes.
	unread int
	closed bool
}

func (all *channels) deliver(m message) (receivers int) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	listeners, b := all.listeners[m.channel], all.host.Store.Budget()
	if len(listeners) == 0 {
		return 0
	}
	p := &parcel{frame: m.frame, price: cap(m.frame) + parcelOverhead + receiverOverhead*len(listeners)}
	for !b.Take(budget.Messages, p.price) {
		if !all.host.closeSlowestSubscriber() {
			b.Add(budget.Messages, p.price)
			break
		}
	}
	p.holders.Store(1)
	defer p.release(b)
	for s := range listeners {
		if s.inbox.add(p) {
			s.peer.Notify()
		} else {
			s.dropMessages()
			s.peer.Kill()
		}
	}
	return len(listeners)
}

func (in *inbox) add(p *parcel) (fits bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if fits = !in.closed && in.unread+len(p.frame) <= maxUnreadMessages; fits {
		p.holders.Add(1)
		in.parcels, in.unread = append(in.parcels, p), in.unread+len(p.frame)
	}
	return fits
}

// closeSlowestSubscriber returns false if no message waits for any.
func (h *Host) closeSlowestSubscriber() bool {
	var slowest *Session
	most := 0
	for _, s := range h.clients.list() {
		s.inbox.mu.Lock()
		if s.inbox.unread > most {
			slowest, most = s, s.inbox.unread
		}
		s.inbox.mu.Unlock()
	}
	if slowest != nil {
		h.Complain("closing subscribers that leave messages unread", "client", slowest.peer.Addr, "bytes", most)
		slowest.dropMessages()
		slowest.peer.Kill()
	}
	return slowest != nil
}

// dropMessages empties the inbox for good.
func (s *Session) dropMessages() {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.closed = true
	s.inbox.remove(len(s.inbox.parcels), s.host.Store.Budget())
}

func (in *inbox) remove(count int, b *budget.Budget) {
	for _, p := range in.parcels[:count] {
		in.unread -= len(p.frame)
		p.release(b)
	}
	clear(in.parcels[:count])
	if in.parcels, in.taken = in.parcels[count:], 0; len(in.parcels) == 0 {
		in.parcels = nil
	}
}

// TakeMessages appends some waiting messages to out, and returns the rest of the last one if that is long. It must not run
// beside Run. Once they are sent, the caller calls MessagesSent.
func (s *Session) TakeMessages(out *resp.Writer) (taken bool, rest []byte) {
	in := &s.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for size := 0; in.taken < len(in.parcels) && size < replyChunk; in.taken++ {
		frame, start := in.parcels[in.taken].frame, len(out.Buf)
		head := min(len(frame), replyChunk)
		if out.Buf, rest, size = append(out.Buf, frame[:head]...), frame[head:], size+len(frame); s.resp3 {
			out.Buf[start] = '>'
		}
	}
	return in.taken > 0, rest
}

// MessagesSent says that the client has the messages that were taken.
func (s *Session) MessagesSent() {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.remove(s.inbox.taken, s.host.Store.Budget())
}

// flushMessages writes the messages that came before a subscription ended, so that none follows its end.
func (c *call) flushMessages() {
	for taken := true; taken; c.MessagesSent() {
		var rest []byte
		taken, rest = c.TakeMessages(c.out)
		c.out.Buf = append(c.out.Buf, rest...)
	}
}
