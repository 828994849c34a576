package commands

import (
	"fmt"
	"slices"

	"limitd/engine/budget"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

const (
	// ReplyChunk is the size at which replies are sent, before more pile up.
	ReplyChunk = 32 << 10
	// smallReply is more than any command replies that changes a connection or a setting.
	smallReply = 256
	// maxRepeatedReply bounds a reply in which a short command can repeat a large value.
	maxRepeatedReply = 256 << 20
	// replyCopies is how often a reply can be in memory: it is made in a buffer that grows, and is copied if it has to wait.
	replyCopies = 3

	// ErrReplyTooLarge is the error that goes with ReplyTooLarge.
	ErrReplyTooLarge Error = "ERR the reply would be larger than 256 MiB"
)

// replies is what the dispatcher knows of the replies in the output.
type replies struct {
	// start is where the present command's reply begins.
	start int
	// room is the size of replies that the budget has granted.
	room int
	// unsaved has the replies that promise that a change is on disk.
	unsaved []span
	// awaitsDisk says that a snapshot must end before the replies are sent.
	awaitsDisk bool
}

// span is where a reply lies in the output.
type span struct{ start, end int }

// OK replies OK, and returns nil for the handler to return.
func (c *Call) OK() error {
	c.Out.OK()
	return nil
}

// Int replies an integer, and returns nil for the handler to return.
func (c *Call) Int[T int | int64](n T) error {
	c.Out.Int(int64(n))
	return nil
}

// Reply replies a value that WriteValue takes, and returns nil for the handler to return.
func (c *Call) Reply(value any) error {
	WriteValue(c.Out, value)
	return nil
}

// OKUnless replies OK, or returns err.
func (c *Call) OKUnless(err error) error {
	if err != nil {
		return err
	}
	return c.OK()
}

// fail replies an error, and counts it.
func (c *Call) fail(err error) {
	text := ReplyText(err)
	c.Out.Error(text)
	c.Host.CountError(text)
}

// ReplyTooLarge says whether a command must stop adding to its reply.
func (c *Call) ReplyTooLarge() bool { return len(c.Out.Buf) > maxRepeatedReply }

// AdmitReply returns an error if there is no memory for that many more bytes of replies.
func (c *Call) AdmitReply(bytes int) error {
	if size := len(c.Out.Buf) + bytes; size > max(2*ReplyChunk, c.replies.room) {
		return c.growReplyRoom(size + size/8)
	}
	return nil
}

func (c *Call) growReplyRoom(size int) error {
	if !c.Store.Budget().Take(budget.Work, replyCopies*(size-c.replies.room)) {
		return backend.ErrNoRoomForReply
	}
	c.replies.room = size
	return nil
}

// releaseReplyRoom is for the end of a batch, which keeps its buffer from one reply to the next.
func (c *Call) releaseReplyRoom() {
	if c.replies.room != 0 {
		c.Store.Budget().Add(budget.Work, -replyCopies*c.replies.room)
		c.replies.room = 0
	}
}

// Commit must come before the batch's replies are sent. It waits for the disk if any of them promises that, once for a
// whole pipeline. If the disk fails, those replies become errors. The changes stay, because an operator may need the kill
// switch just then.
func (s *Session) Commit(b *Batch) {
	r := &b.call.replies
	if !r.awaitsDisk {
		return
	}
	if err := s.Host.Snapshots.Save(); err != nil {
		var failure resp.Writer
		failure.Error("MISCONF the change is in effect, but is not on disk yet: " + err.Error())
		for _, reply := range slices.Backward(r.unsaved) {
			b.Out.Buf = slices.Replace(b.Out.Buf, reply.start, reply.end, failure.Buf...)
			s.Host.CountError("MISCONF")
		}
	}
	r.unsaved = r.unsaved[:0]
	r.awaitsDisk = false
}

// Map is a reply of names and values, in turn.
type Map []any

// WriteValue writes a reply from its parts, of which a function writes itself. Building those allocates, so it is not for hot paths.
func WriteValue(out *resp.Writer, value any) {
	var items []any
	switch value := value.(type) {
	case nil:
		out.Null()
	case string:
		out.String(value)
	case int64:
		out.Int(value)
	case []string:
		out.Strings(value...)
	case []int64:
		out.Ints(value...)
	case func(*resp.Writer):
		value(out)
	case []any:
		out.Array(len(value))
		items = value
	case Map:
		out.Map(len(value) / 2)
		items = value
	default:
		panic(fmt.Sprintf("a reply cannot hold a %T", value))
	}
	for _, item := range items {
		WriteValue(out, item)
	}
}
