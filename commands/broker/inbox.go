package broker

import (
	"slices"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/internal/resp"
)

const (
	// maxUnread bounds what waits for one subscriber, which is closed beyond it.
	maxUnread = 32 << 20
	// What a frame costs beyond its bytes, and what each of its receivers adds.
	frameOverhead, receiverOverhead = 64, 16
	// maxSpareFrame is the longest that is used again. Take hands out only the bytes of longer ones.
	maxSpareFrame = 1 << 10
)

// frame is a message in RESP2, which its receivers share. RESP3 differs in the first byte.
type frame struct {
	bytes []byte
	// size is what it has of the budget.
	size    int
	holders atomic.Int32
}

var spareFrames = sync.Pool{New: func() any { return new(frame) }}

// frameSize is the most that a message's frame takes.
func frameSize(channel, text []byte) int {
	return len("*3\r\n$7\r\nmessage\r\n") + len(channel) + len(text) + 2*resp.StringFraming
}

// newFrame returns a frame that the caller holds.
func newFrame(channel, text []byte, receivers int) *frame {
	f := spareFrames.Get().(*frame)
	w := resp.Writer{Buf: slices.Grow(f.bytes[:0], frameSize(channel, text))}
	w.Array(3)
	w.String("message")
	w.Bulk(channel)
	w.Bulk(text)
	f.bytes = w.Buf
	f.size = cap(w.Buf) + frameOverhead + receiverOverhead*receivers
	f.holders.Store(1)
	return f
}

// release returns the memory that the budget is to have back.
func (f *frame) release() (freed int) {
	if f.holders.Add(-1) > 0 {
		return 0
	}
	freed = f.size
	if cap(f.bytes) <= maxSpareFrame {
		spareFrames.Put(f)
	}
	return freed
}

// inbox is the messages that wait for a subscriber.
type inbox struct {
	mu     sync.Mutex
	frames []*frame
	// The first taken of them are being sent.
	taken int
	// unread counts their bytes.
	unread int
	closed bool
}

func (in *inbox) add(f *frame) (fits bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed || in.unread+len(f.bytes) > maxUnread {
		return false
	}
	f.holders.Add(1)
	in.frames = append(in.frames, f)
	in.unread += len(f.bytes)
	return true
}

func (in *inbox) unreadBytes() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.unread
}

// close empties the inbox for good.
func (in *inbox) close(b *budget.Budget) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.remove(len(in.frames), b)
}

// remove drops the first count frames. The caller holds mu.
func (in *inbox) remove(count int, b *budget.Budget) {
	freed := 0
	for _, f := range in.frames[:count] {
		in.unread -= len(f.bytes)
		freed += f.release()
	}
	if freed > 0 {
		b.Add(budget.Output, -freed)
	}
	clear(in.frames[:count])
	in.frames = in.frames[count:]
	in.taken = 0
	if len(in.frames) == 0 {
		in.frames = nil
	}
}
