package commands

import (
	"math/rand/v2"
	"time"

	"limitd/engine"
	"limitd/internal/resp"
)

const (
	// MaxBatch is how many commands are prepared together.
	MaxBatch = 32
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

	commands [MaxBatch]Invocation
	// Of the first count commands, done have run.
	count, done int
	call        Call
	ahead       engine.Lookahead
	untilSample int
	timeAll     bool
	// underWay stays set if a command panics.
	underWay bool
}

// Add appends a command, which must stay unchanged until it has run. It says whether there is room for another.
func (b *Batch) Add(args [][]byte) (more bool) {
	b.commands[b.count].Args = args
	b.count++
	return b.count < MaxBatch
}

// Len returns the number of commands.
func (b *Batch) Len() int { return b.count }

// Run runs the batch's commands and empties it. If their replies grow large it returns false early: the caller then sends
// them, and calls Run again.
func (s *Session) Run(b *Batch) (finished bool) {
	c := b.begin(s)
	defer b.releaseAfterPanic()
	if b.done == 0 {
		b.prepare()
	}
	for ; b.done < b.count && !s.closing && len(b.Out.Buf) < ReplyChunk; b.done++ {
		c.Invocation = &b.commands[b.done]
		b.step()
	}
	c.flush()
	b.underWay = false
	s.LastActive = c.At.Mono
	s.ShowProfile()
	if b.done < b.count && !s.closing {
		return false
	}
	c.releaseReplyRoom()
	b.count, b.done = 0, 0
	return true
}

func (b *Batch) begin(s *Session) *Call {
	c := &b.call
	c.Session = s
	c.Store = s.Host.Store
	c.At = c.Store.Now()
	c.Out = &b.Out
	c.Out.RESP3 = s.RESP3
	b.timeAll = s.Host.SlowLog.wantsFastCommands()
	b.underWay = true
	return c
}

// releaseAfterPanic gives back what the batch had of the budget, if a command has panicked. The batch is not used again.
func (b *Batch) releaseAfterPanic() {
	if b.underWay {
		b.call.releaseReplyRoom()
		b.call.waiting.reset()
	}
}

// prepare resolves the commands, and loads their keys' records into the cache all at once.
func (b *Batch) prepare() {
	s := b.call.Session
	if first := &b.commands[0]; b.count > 0 && first.resolve(s.Host.Table) && b.count > 1 {
		s.expect(&b.ahead, first)
	}
	for i := 1; i < b.count; i++ {
		if in := &b.commands[i]; in.resolveAfter(&b.commands[i-1], s.Host.Table) {
			s.expect(&b.ahead, in)
		}
	}
	b.ahead.Load()
}

func (s *Session) expect(ahead *engine.Lookahead, in *Invocation) {
	s.Host.Store.Expect(ahead, s.DB, &in.Key)
	if in.Command.Has(NamesPolicy) {
		s.Host.Store.ExpectOverride(ahead, in.Args[2], &in.Key)
	}
	// An id is usually the last argument.
	if n := len(in.Args); n > 4 && in.Command.Has(Decides) && Is(in.Args[n-2], "id") {
		s.Host.Store.ExpectGeneration(ahead, s.DB, &in.Key)
	}
}

// Lookahead loads the records for the commands of several sessions into the cache at once.
type Lookahead struct {
	engine.Lookahead
	command Invocation
}

// Expect adds a command that the session is about to run to a look-ahead.
func (s *Session) Expect(ahead *Lookahead, args [][]byte) {
	ahead.command.Args = args
	if ahead.command.resolve(s.Host.Table) {
		s.expect(&ahead.Lookahead, &ahead.command)
	}
}

// step refuses, queues or dispatches the present command. No shard is locked between two steps.
func (b *Batch) step() {
	c := &b.call
	c.Store.Budget().AwaitCollector()
	if err := c.check(); err != nil {
		c.refuse(err)
		return
	}
	c.LastCommand = c.Command
	if c.transaction.open && !c.Command.Has(NotQueued) {
		if err := c.enqueue(); err != nil {
			c.refuse(err)
		}
		return
	}
	c.Commands++
	c.replies.start = len(c.Out.Buf)
	var err error
	b.untilSample--
	if b.untilSample > 0 && c.Command.Has(Fast) && !b.timeAll {
		err = c.dispatch()
	} else {
		err = b.dispatchTimed()
	}
	if err != nil {
		c.Out.Buf = c.Out.Buf[:c.replies.start]
		c.fail(err)
	}
}

// stopwatchStart lets commands be timed with time.Since, which reads one clock where time.Now reads two.
var stopwatchStart = time.Now()

func (b *Batch) dispatchTimed() error {
	c := &b.call
	// The wait for earlier commands on other nodes is not this one's time.
	c.waiting.waited = 0
	start := time.Since(stopwatchStart)
	err := c.dispatch()
	elapsed := time.Since(stopwatchStart) - start - c.waiting.waited
	c.Host.SlowLog.consider(c, elapsed)
	if b.untilSample <= 0 {
		// A fixed stride could keep step with a client's pattern.
		b.untilSample = 1 + rand.IntN(2*sampleEvery-1)
		if c.Host.ObserveLatency != nil {
			c.Host.ObserveLatency(c.Command.FullName(), elapsed)
		}
	}
	if elapsed > briefCommand {
		c.At = c.Store.Now()
	}
	return err
}
