package commands

import (
	"sync"

	"limitd/internal/resp"
)

// inbox is the messages that wait for a session.
type inbox struct {
	mu     sync.Mutex
	frames [][]byte
	// unread counts those and the ones that are being sent.
	unread int
}

// TakeMessages appends some waiting messages to out, and returns the rest of the last one if that is long. It must not run
// beside Run. Once they are sent, the caller passes their size to MessagesSent.
func (s *Session) TakeMessages(out *resp.Writer) (size int, rest []byte) {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	for len(s.inbox.frames) > 0 && size < replyChunk {
		frame, start := s.inbox.frames[0], len(out.Buf)
		s.inbox.frames[0], s.inbox.frames = nil, s.inbox.frames[1:]
		head := min(len(frame), replyChunk)
		if out.Buf, rest, size = append(out.Buf, frame[:head]...), frame[head:], size+len(frame); s.resp3 {
			out.Buf[start] = '>'
		}
	}
	return size, rest
}

// MessagesSent says that the client has taken messages of that size.
func (s *Session) MessagesSent(size int) {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.unread -= size
}

// flushMessages writes the messages that came before a subscription ended, so that none follows its end.
func (c *call) flushMessages() {
	for size := 1; size > 0; c.MessagesSent(size) {
		var rest []byte
		size, rest = c.TakeMessages(c.out)
		c.out.Buf = append(c.out.Buf, rest...)
	}
}
