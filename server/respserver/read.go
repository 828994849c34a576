package respserver

import (
	"errors"
	"runtime"
	"sync"

	"limitd/commands"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

const (
	// readSize is the most that one read takes, outside of a large command.
	readSize = 32 << 10
	// A workspace whose buffers grew past these is not reused.
	maxKeptReplies = 16 << 20
	maxKeptArgs    = 4 << 10
	// Nor is one with room for more than usualReplies, once it has sent none so long in maxUnneeded uses.
	usualReplies = 128 << 10
	maxUnneeded  = 1000
)

// workspace is the memory to serve one read. A connection holds one only while it is busy, so idle ones are cheap and
// busy ones share a few that stay in the cache.
type workspace struct {
	input [readSize]byte
	args  [][]byte
	batch commands.Batch
	// uses counts those since the last long replies.
	uses int
	// commands counts those that the present read has brought, and replied says that it has led to a write.
	commands int
	replied  bool
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// endUse says whether the workspace is worth keeping.
func (w *workspace) endUse() (reusable bool) {
	w.uses = min(w.uses+1, maxUnneeded)
	room := cap(w.batch.Out.Buf)
	roomIsNeeded := room <= usualReplies || room <= maxKeptReplies && w.uses < maxUnneeded
	return roomIsNeeded && cap(w.args) <= maxKeptArgs
}

// release must not follow a panic, which leaves the batch half run.
func (w *workspace) release() {
	if w.endUse() {
		workspaces.Put(w)
	}
}

// serveInput answers all input that has come. An event loop may then take over for a while.
func (c *conn) serveInput() error {
	for {
		again, err := c.serveOneRead()
		switch {
		case err != nil:
			return err
		case again:
			// It yields only now, since thousands that yield with a workspace would take much memory.
			runtime.Gosched()
		case !c.suitsLoop():
			return nil
		default:
			if joined, err := c.stayInLoop(); !joined || err != nil {
				return err
			}
		}
	}
}

// serveOneRead answers what one read brings. again says that more may have come.
func (c *conn) serveOneRead() (again bool, err error) {
	memory := c.server.reserveWorkspace()
	defer memory.Release()
	w := workspaces.Get().(*workspace)
	again, err = c.readAndAnswer(w)
	w.release()
	return again, err
}

func (c *conn) readAndAnswer(w *workspace) (again bool, err error) {
	input, err := c.readBuffer(w)
	if err != nil {
		return false, err
	}
	n, more, err := c.read(input[len(input):cap(input)])
	if errors.Is(err, sys.ErrWouldBlock) {
		return false, c.keepPartial(input, true)
	} else if err != nil {
		return false, err
	}
	input = input[:len(input)+n]
	w.commands = 0
	w.replied = false
	start := c.server.loops.now()
	rest, err := c.answer(w, input, false)
	if err != nil {
		return false, err
	}
	c.noteBatch(c.server.loops.now() - start)
	c.planBulkRead(len(input), len(input)-len(rest), w.commands)
	// Without a reply to send, only another read would notice a reset connection.
	return more || len(rest) > 0 || !w.replied, c.keepPartial(rest, len(rest) == len(input))
}

// answer runs the whole commands in input, sends their replies, and returns what is left. In a loop, a few last
// replies may stay in w for the caller to send.
func (c *conn) answer(w *workspace, input []byte, inLoop bool) (rest []byte, err error) {
	c.busy.Lock()
	defer c.busy.Unlock()
	var frameErr error
	for more := true; more && err == nil && !c.session.Closing(); {
		input, more, frameErr = c.fillBatch(w, input)
		for w.batch.Len() > 0 && !c.session.Run(&w.batch) {
			// After a failure the batch still runs to its end, which empties it for the next user.
			err = c.send(w)
		}
	}
	if inLoop && err == nil && frameErr == nil && len(w.batch.Out.Buf) <= maxHeldReplies && c.suitsLoop() {
		c.session.Commit(&w.batch)
		return input, nil
	}
	err = errors.Join(err, c.send(w))
	switch {
	case err != nil:
		return nil, err
	case c.session.Closing():
		return nil, errDone
	case errors.Is(frameErr, resp.ErrHTTP):
		c.server.host.CountError("ERR")
		c.server.host.Complain("closing a connection that sent HTTP to the RESP port", "client", c.socket.RemoteAddr())
		return nil, frameErr
	case frameErr != nil:
		return nil, c.reject(frameErr)
	case c.stopping.Load():
		return nil, errDone
	}
	return input, nil
}

// fillBatch moves commands from input to the batch. more says that input may hold further ones.
func (c *conn) fillBatch(w *workspace, input []byte) (rest []byte, more bool, err error) {
	p := resp.Pipeline{Framer: &c.framer, Limits: c.session.Limits(), Input: input, Args: w.args[:0]}
	full := false
	for !full && len(p.Input) > 0 {
		var args [][]byte
		args, err = p.Next()
		if args == nil {
			break
		}
		// Before AUTH, each command may change the limits on the next.
		full = !w.batch.Add(args) || !c.session.Authenticated()
	}
	w.args = p.Args
	w.commands += w.batch.Len()
	return p.Input, full && len(p.Input) > 0, err
}

func (c *conn) send(w *workspace) error {
	out := &w.batch.Out
	if len(out.Buf) == 0 {
		return nil
	}
	c.session.Commit(&w.batch)
	_, err := c.stream.Write(out.Buf)
	if len(out.Buf) > usualReplies/2 {
		w.uses = 0
	}
	out.Buf = out.Buf[:0]
	w.replied = true
	return err
}
