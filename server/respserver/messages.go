package respserver

import (
	"runtime"

	"limitd/internal/resp"
)

// notify has a subscriber's messages sent, by a goroutine that lasts only as long as there are any.
func (c *conn) notify() {
	if c.notified.Add(1) == 1 {
		go func() {
			runtime.Gosched() // so that one write takes the messages of all publishers that are ready
			for notices := int64(1); notices > 0; notices = c.notified.Add(-notices) {
				c.sendMessages()
			}
		}()
	}
}

func (c *conn) sendMessages() {
	out := resp.Writer{Buf: takeBuffer(chunkSize)}
	for c.sendSome(&out) {
		out.Buf = out.Buf[:0]
	}
	recycle(out.Buf)
}

// sendSome goes at the client's pace, so that a message stays shared between subscribers and is not queued for each.
func (c *conn) sendSome(out *resp.Writer) (more bool) {
	c.busy.Lock()
	defer c.busy.Unlock()
	more, rest := c.session.TakeMessages(out)
	for chunk := out.Buf; len(chunk) > 0; {
		if _, err := c.stream.Write(chunk); err != nil {
			return false
		}
		c.out.drain()
		chunk = rest[:min(len(rest), chunkSize)]
		rest = rest[len(chunk):]
	}
	c.session.MessagesSent()
	return more
}
