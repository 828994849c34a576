package server

import (
	"errors"
	"net"
	"runtime"
	"sync"

	"limitd/commands"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

const (
	// readSize is the most that one read takes, outside of a large command.
	readSize = 32 << 10
	// smallPartial is how much of an unfinished command any connection may hold. It is no less
	// than the longest command before AUTH.
	smallPartial = 16 << 10
	// minStreamBuffer is the input buffer that a connection starts with if it is not read directly.
	minStreamBuffer = 1 << 10
	// maxHeldReplies is the most that waits for the end of a loop's turn.
	maxHeldReplies = 4 << 10
	// A workspace whose buffers grew past these is not reused.
	maxKeptReplies = 16 << 20
	maxKeptArgs    = 4 << 10
	// Nor is one with room for more than usualReplies, once it has sent none so long in maxUnneeded uses.
	usualReplies = 128 << 10
	maxUnneeded  = 1000
)

// workspace is the memory to serve one read. A connection holds one only while it is busy, so
// idle ones are cheap and busy ones share a few that stay in the cache.
type workspace struct {
	input [readSize]byte
	args  [][]byte
	batch commands.Batch
	// uses counts those since the last long replies.
	uses int
	// replied says that the present read has led to a write.
	replied bool
	// commands counts those that it has brought.
	commands int
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// reusable is for the end of each use.
func (w *workspace) reusable() bool {
	w.uses = min(w.uses+1, maxUnneeded)
	room := cap(w.batch.Out.Buf)
	return (room <= usualReplies || room <= maxKeptReplies && w.uses < maxUnneeded) && cap(w.args) <= maxKeptArgs
}

// release must not follow a panic, which leaves the batch half run.
func (w *workspace) release() {
	if w.reusable() {
		workspaces.Put(w)
	}
}

// readDirectly serves the connection with two system calls a batch. It stays inside one read of
// the poller, so it can wait as soon as the socket is empty, without a read that fails. served
// is false if the system does not allow that.
func (c *conn) readDirectly() (served bool, err error) {
	tcp, ok := c.socket.(*net.TCPConn)
	if !ok {
		return false, nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return true, err
	}
	c.boundReads(c.patience())
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		if !served {
			c.direct = sys.NewSocket(fd)
			served = c.direct != nil
			if !served {
				return true
			}
			c.out.direct = sys.NewSharedWriter(c.direct, raw)
		}
		for err == nil {
			c.turn = c.server.takeTurn()
			w := workspaces.Get().(*workspace)
			var again bool
			again, err = c.readOnce(w)
			c.turn.Release()
			// Others get their turn only now, since thousands that yield with a workspace would take much memory.
			w.release()
			if again {
				runtime.Gosched()
				continue
			} else if err != nil || !c.isPlain() {
				break
			}
			var lent bool
			lent, err = c.lend()
			if !lent {
				break
			}
		}
		return err != nil
	})
	return served || waitErr != nil, errors.Join(err, waitErr)
}

func (c *conn) readNow(b []byte) (n int, more bool, err error) {
	if c.secure != nil {
		return c.secure.readDirectly(c.direct, b)
	}
	return c.direct.Read(b)
}

// readOnce answers what one read brings. again says that the socket may not be empty.
func (c *conn) readOnce(w *workspace) (again bool, err error) {
	keep, widened := c.keep, c.widen()
	if widened {
		keep = c.narrow
	}
	input, owned := w.input[:0], c.large
	if !owned {
		input = append(input, c.partial...)
	} else if input = c.partial; len(input) == cap(input) {
		if err := c.growPartial(len(input) + 1); err != nil {
			return false, err
		}
		input = c.partial
	}
	c.server.budget.AwaitCollector()
	n, more, err := c.readNow(input[len(input):cap(input)])
	switch empty := err != nil && errors.Is(err, sys.ErrWouldBlock); {
	case empty && widened:
		return false, keep(input, true)
	case empty:
		return false, nil
	case err != nil:
		return false, err
	}
	input, w.replied, w.commands = input[:len(input)+n], false, 0
	start := c.server.loops.now()
	rest, err := c.answer(w, input, false)
	c.noteBatch(c.server.loops.now() - start)
	c.noteRead(len(input), len(input)-len(rest), w.commands)
	if err == nil {
		err = keep(rest, owned && len(rest) == len(input))
	}
	// Without a reply to send, only another read would notice a reset connection.
	return err == nil && (more || len(rest) > 0 || !w.replied), err
}

// readStream serves the connection through the net package.
func (c *conn) readStream() error {
	for size := minStreamBuffer; ; {
		c.boundReads(c.patience())
		if len(c.partial) == cap(c.partial) || cap(c.partial) < size {
			if err := c.growPartial(max(size, len(c.partial)+1)); err != nil {
				return err
			}
		}
		n, err := c.stream.Read(c.partial[len(c.partial):cap(c.partial)])
		if n == 0 && err != nil {
			return err
		}
		input := c.partial[:len(c.partial)+n]
		if len(input) == cap(input) {
			size = min(2*size, smallPartial)
		}
		c.turn = c.server.takeTurn()
		w := workspaces.Get().(*workspace)
		rest, err := c.answer(w, input, false)
		c.turn.Release()
		w.release()
		if err != nil {
			return err
		}
		if err := c.keep(rest, len(rest) == len(input)); err != nil {
			return err
		}
	}
}

// answer runs the whole commands in input, sends their replies, and returns what is left. With mayHold,
// a plain connection's last replies stay in w for the caller to send.
func (c *conn) answer(w *workspace, input []byte, mayHold bool) (rest []byte, err error) {
	c.busy.Lock()
	defer c.busy.Unlock()
	var frameErr error
	for more := true; more && err == nil; {
		input, more, frameErr = c.fillBatch(w, input)
		for w.batch.Len() > 0 && !c.session.Run(&w.batch) {
			// After a failure the batch still runs to its end, which empties it for the next user.
			err = c.send(w)
		}
		more = more && !c.session.Closing()
	}
	if mayHold && err == nil && frameErr == nil && len(w.batch.Out.Buf) <= maxHeldReplies && c.isPlain() {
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
	for more = true; more && len(p.Input) > 0; {
		var args [][]byte
		args, err = p.Next()
		if args == nil {
			break
		}
		// Before AUTH, each command may change the limits on the next.
		more = w.batch.Add(args) && c.session.Authenticated()
	}
	w.args, w.commands = p.Args, w.commands+w.batch.Len()
	return p.Input, !more && len(p.Input) > 0, err
}

func (c *conn) send(w *workspace) (err error) {
	if out := &w.batch.Out; len(out.Buf) > 0 {
		c.session.Commit(&w.batch)
		_, err = c.stream.Write(out.Buf)
		if len(out.Buf) > usualReplies/2 {
			w.uses = 0
		}
		out.Buf, w.replied = out.Buf[:0], true
	}
	return err
}
