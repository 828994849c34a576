package commands

import (
	"math/rand/v2"
	"strings"
	"time"

	"limitd/engine"
	"limitd/internal/resp"
)

const (
	// MaxBatch is how many commands are prepared together.
	MaxBatch = 32
	// replyChunk is the size at which Run stops, so that replies are sent before more pile up.
	replyChunk = 32 << 10
	// sampleEvery is how many commands there are, on average, to one that is timed.
	sampleEvery = 256
	// briefCommand is how long a command may take without the next one reading the clock again.
	briefCommand = 5 * time.Microsecond
)

// Batch is commands that arrived together, their replies, and the working memory to run them.
// It belongs to no session, so idle connections need not hold one.
type Batch struct {
	// Out collects the replies. The caller calls Commit, then sends and empties it.
	Out resp.Writer

	pending [MaxBatch]pending
	// Of the first count commands, done have run.
	count, done int
	call        call
	ahead       engine.Lookahead
	untilSample int
	timeAll     bool
}

// Add appends a command, which must stay unchanged until it has run. It says whether there is
// room for another.
func (b *Batch) Add(args [][]byte) (more bool) {
	b.pending[b.count].args = args
	b.count++
	return b.count < MaxBatch
}

// Len returns the number of commands.
func (b *Batch) Len() int { return b.count }

// Run runs the batch's commands and empties it. If their replies grow large it returns false
// early: the caller then sends them, and calls Run again.
func (s *Session) Run(b *Batch) (finished bool) {
	c := s.begin(b)
	defer c.releaseIfCut()
	if b.done == 0 {
		s.prepare(b)
	}
	for ; b.done < b.count && !s.closing && len(b.Out.Buf) < replyChunk; b.done++ {
		c.pending = &b.pending[b.done]
		b.step()
	}
	c.settle()
	c.underWay, s.lastActive = false, c.at.Mono
	s.publish()
	if b.done < b.count && !s.closing {
		return false
	}
	c.releaseReplyRoom()
	b.count, b.done = 0, 0
	return true
}

func (s *Session) begin(b *Batch) *call {
	c := &b.call
	c.Session, c.store, c.out, c.at = s, s.host.Store, &b.Out, s.host.Store.Now()
	c.out.RESP3, b.timeAll, c.underWay = s.resp3, s.host.slowLog.wantsFastCommands(), true
	return c
}

// step refuses, queues or runs the present command.
func (b *Batch) step() {
	c := &b.call
	if err := c.check(); err != nil {
		c.refuse(err)
		return
	}
	c.lastCommand = c.command
	if c.transaction.open && c.command.flags&notQueued == 0 {
		if err := c.enqueue(); err != nil {
			c.refuse(err)
		}
		return
	}
	c.commands++
	switch {
	case c.host.Edge != nil:
		b.runAtEdge()
	case c.host.Cluster == nil:
		b.run()
	case c.isExecutor:
		b.runForwarded()
	default:
		b.route()
	}
}

func (b *Batch) run() {
	c := &b.call
	b.untilSample--
	if b.untilSample > 0 && c.command.flags&fast != 0 && !b.timeAll {
		c.answer(c.execute)
	} else {
		c.answer(b.executeTimed)
	}
}

// prepare resolves the commands, and loads their keys' records into the cache all at once.
func (s *Session) prepare(b *Batch) {
	for i := range b.count {
		if p := &b.pending[i]; p.prepare() && b.count > 1 {
			s.expect(&b.ahead, p)
		}
	}
	b.ahead.Load()
}

func (s *Session) expect(ahead *engine.Lookahead, p *pending) {
	s.host.Store.Expect(ahead, s.db, &p.key)
	if p.command.flags&namesPolicy != 0 {
		s.host.Store.ExpectOverride(ahead, p.args[2], &p.key)
	}
}

// check returns the reason why the command may not run.
func (c *call) check() error {
	if c.err != nil {
		return c.err
	}
	switch flags := c.command.flags; {
	// This comes before the password, so that a probe needs none to learn it.
	case flags&whileLoading == 0 && c.host.loading.Load() && !c.isExecutor:
		return errLoading
	case c.role == Stranger && flags&beforeAuth == 0:
		return errNoAuth
	case c.role != Admin && flags&adminOnly != 0:
		return notAdmin(c.command)
	case flags&(writes|setting) != 0 && c.host.isReplica():
		return errReadOnly
	case c.servesEdge:
		return c.checkFromEdge()
	case c.subscriptions > 0 && !c.resp3 && flags&whileSubscribed == 0:
		return errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", c.command.fullName())
	}
	return nil
}

// refuse answers a command that does not get to run, which dooms an open transaction.
func (c *call) refuse(err error) {
	c.transaction.refused = c.transaction.open
	if is(c.args[0], "exec") {
		c.endTransaction()
		err = errorf("EXECABORT Transaction discarded because of: %s", strings.TrimPrefix(replyText(err), "ERR "))
	}
	c.fail(err)
	if c.err != nil && c.role != Stranger {
		c.host.noteUnsupported(c.err, c.peer.Addr)
	}
}

// stopwatchStart lets commands be timed with time.Since, which reads one clock where time.Now reads two.
var stopwatchStart = time.Now()

func (b *Batch) executeTimed() error {
	c := &b.call
	start := time.Since(stopwatchStart)
	err := c.execute()
	elapsed := time.Since(stopwatchStart) - start
	c.host.slowLog.consider(c, elapsed)
	if b.untilSample <= 0 {
		// A fixed stride could keep step with a client's pattern.
		b.untilSample = 1 + rand.IntN(2*sampleEvery-1)
		if c.host.ObserveLatency != nil {
			c.host.ObserveLatency(c.command.fullName(), elapsed)
		}
	}
	if elapsed > briefCommand {
		c.at = c.store.Now()
	}
	return err
}
