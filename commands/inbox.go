package commands

import (
	"slices"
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

// parcels has spare ones, with frames of up to maxSpareFrame. TakeMessages lends out only frames that are longer.
var parcels = sync.Pool{New: func() any { return new(parcel) }}

const maxSpareFrame = 1 << 10

// frameSize is the most that the message's frame takes.
func (m message) frameSize() int {
	return len("*3\r\n$7\r\nmessage\r\n") + len(m.channel) + len(m.text) + 2*resp.StringFraming
}

// wrap returns the message as RESP2 frames it, held by the caller. RESP3 differs in the first byte.
func (m message) wrap(receivers int) *parcel {
	p := parcels.Get().(*parcel)
	frame := resp.Writer{Buf: slices.Grow(p.frame[:0], m.frameSize())}
	frame.Array(3)
	frame.String("message")
	frame.Bulk(m.channel)
	frame.Bulk(m.text)
	p.frame, p.price = frame.Buf, cap(frame.Buf)+parcelOverhead+receiverOverhead*receivers
	p.holders.Store(1)
	return p
}

// release returns the memory that the budget is to have back.
func (p *parcel) release() (freed int) {
	if p.holders.Add(-1) > 0 {
		return 0
	}
	freed = p.price
	if cap(p.frame) <= maxSpareFrame {
		parcels.Put(p)
	}
	return freed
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
	a, b := all.audiences[string(m.channel)], all.host.Store.Budget()
	if a == nil {
		return 0
	}
	p := m.wrap(len(a.members))
	for !b.Take(budget.Messages, p.price) {
		if !all.host.closeSlowestSubscriber() {
			b.Add(budget.Messages, p.price)
			break
		}
	}
	for _, member := range a.members {
		if s := member.session; s.inbox.add(p) {
			s.peer.Notify()
		} else {
			s.dropMessages()
			s.peer.Kill()
		}
	}
	if freed := p.release(); freed > 0 {
		b.Add(budget.Messages, -freed)
	}
	return len(a.members)
}

func (in *inbox) add(p *parcel) (fits bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	fits = !in.closed && in.unread+len(p.frame) <= maxUnreadMessages
	if fits {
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
	freed := 0
	for _, p := range in.parcels[:count] {
		in.unread -= len(p.frame)
		freed += p.release()
	}
	if freed > 0 {
		b.Add(budget.Messages, -freed)
	}
	clear(in.parcels[:count])
	in.parcels, in.taken = in.parcels[count:], 0
	if len(in.parcels) == 0 {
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
		out.Buf, rest, size = append(out.Buf, frame[:head]...), frame[head:], size+len(frame)
		if s.resp3 {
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
