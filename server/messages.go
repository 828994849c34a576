package server

import "limitd/internal/resp"

// notify has a subscriber's messages sent, by a goroutine that lasts only as long as there are any.
func (c *conn) notify() {
	if c.notified.Add(1) == 1 {
		go func() {
			for notices := int64(1); notices > 0; notices = c.notified.Add(-notices) {
				c.sendMessages()
			}
		}()
	}
}

func (c *conn) sendMessages() {
	for out := (resp.Writer{}); ; out.Buf = out.Buf[:0] {
		c.busy.Lock()
		size := c.session.TakeMessages(&out)
		var err error
		if size > 0 {
			_, err = c.stream.Write(out.Buf)
		}
		if c.busy.Unlock(); size == 0 || err != nil {
			return
		}
		c.out.drain()
		c.session.MessagesSent(size)
	}
}
