package commands

import (
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/replication/backend"
)

// waiting is the commands of a batch that wait for other nodes: limit calls, forwarded commands and changes to the settings.
//
// The batch goes on without their replies, and notes where in the output each belongs. flush sends each kind off together,
// and puts the replies in their places. The kinds take different ways, so a command that could overtake one of another kind
// flushes first.
type waiting struct {
	replies []awaited

	calls      []*backend.Call
	callShards engine.ShardSet
	// copies has the memory of each of calls, and more for reuse.
	copies []*callCopy

	commands      []backend.Command
	commandShards engine.ShardSet
	requests      requestBuffer

	changes []backend.Change

	// waited adds up the time that flush has taken.
	waited time.Duration
	// merged is the buffer that takes the place of the output at the next flush.
	merged []byte
}

// awaited is a reply that is yet to come. It is a forwarded command's unless one of the functions is set.
type awaited struct {
	position   int
	toDecision DecisionReply
	toChange   ChangeReply
}

type callCopy struct {
	call     backend.Call
	request  decide.Request
	decision decide.Decision
}

func (c *Call) awaitDecision(reply DecisionReply, tried bool) {
	w := &c.waiting
	if len(w.calls) == len(w.copies) {
		w.copies = append(w.copies, new(callCopy))
	}
	own := w.copies[len(w.calls)]
	own.request.CopyFrom(&c.Request)
	own.call = backend.Call{Request: &own.request, Decision: &own.decision, Tried: tried}
	w.calls = append(w.calls, &own.call)
	w.callShards |= own.request.Shards()
	w.replies = append(w.replies, awaited{position: len(c.Out.Buf), toDecision: reply})
}

// flushIfBehind flushes if the present command shares those shards with waiting ones, or if settings are about to change.
func (c *Call) flushIfBehind(shared engine.ShardSet) {
	if shared != 0 || len(c.waiting.changes) > 0 {
		c.flush()
	}
}

// flush waits for all waiting commands, and puts their replies in place. The present command's reply starts after them.
func (c *Call) flush() {
	w := &c.waiting
	if len(w.replies) == 0 {
		return
	}
	start := time.Now()
	var outcomes []backend.Outcome
	var changeErr error
	if len(w.changes) > 0 {
		outcomes, changeErr = c.Host.Backend.Change(w.changes)
	}
	if len(w.calls) > 0 {
		c.Host.Backend.DecideAll(w.calls)
	}

	local, copied := c.Out.Buf, 0
	c.Out.Buf = w.merged[:0]
	var calls, commands, changes int
	for _, reply := range w.replies {
		c.Out.Buf = append(c.Out.Buf, local[copied:reply.position]...)
		copied = reply.position
		var err error
		switch {
		case reply.toDecision != nil:
			call := w.calls[calls]
			calls++
			if err = call.Err; err == nil {
				reply.toDecision(c.Out, call.Request, call.Decision)
			}
		case reply.toChange != nil:
			if err = changeErr; err == nil {
				err = c.replyToChange(&w.changes[changes], outcomes[changes], reply.toChange)
			}
			changes++
		default:
			err = c.relay(w.commands[commands:])
			commands++
		}
		if err != nil {
			c.fail(err)
		}
	}
	c.Out.Buf = append(c.Out.Buf, local[copied:]...)
	c.replies.start = len(c.Out.Buf)
	w.merged = local
	w.reset()
	w.waited += time.Since(start)
	c.At = c.Store.Now()
}

// relay writes the reply to the first of commands. It sends a large one at once, so that replies do not pile up.
func (c *Call) relay(commands []backend.Command) error {
	first := c.await(commands)
	defer first.Release()
	if len(c.Out.Buf)+len(first.Reply) <= 2*ReplyChunk || c.Peer.Send == nil {
		c.Out.Buf = append(c.Out.Buf, first.Reply...)
		return first.Err
	}
	if len(c.Out.Buf) > 0 {
		c.Peer.Send(c.Out.Buf)
	}
	c.Peer.Send(first.Reply)
	c.Out.Buf = c.Out.Buf[:0]
	return first.Err
}

// await returns the first of commands once it is done.
func (c *Call) await(commands []backend.Command) *backend.Command {
	if !commands[0].Done() {
		c.Host.Backend.Forward(commands)
	}
	return &commands[0]
}

// reset forgets all that waits, and keeps the buffers unless they have grown large.
func (w *waiting) reset() {
	for i := range w.commands {
		w.commands[i].Release()
	}
	w.requests.reset()
	clear(w.changes)
	w.replies, w.calls, w.commands, w.changes = w.replies[:0], w.calls[:0], w.commands[:0], w.changes[:0]
	w.callShards, w.commandShards = 0, 0
	if cap(w.merged) > 2*ReplyChunk {
		w.merged = nil
	}
}
