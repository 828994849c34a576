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
	// replyChunk is the size at which Run stops, so that replies are sent before more pile up.
	replyChunk = 32 << 10
	// sampleEvery is how many commands there are, on average, to one that is timed.
	sampleEvery = 256
)

// pending is a command of a batch.
type pending struct {
	args    [][]byte
	command *command
	err     error
	// key is the first key, if the command has any.
	key engine.Key
}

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

// call is the command that is running.
type call struct {
	*Session
	*pending
	out   *resp.Writer
	store *engine.Store
	at    engine.Instant
	// tx holds the shards of keys while a command that needs them runs.
	tx      engine.Tx
	keys    []engine.Key
	request engine.Request
	// decision lives here, because one on the stack would escape through the Decider.
	decision engine.Decision
	// promised is the replies that must wait for the disk.
	promised []replySpan
}

// Run runs the batch's commands and empties it. If their replies grow large it returns false
// early: the caller then sends them, and calls Run again.
func (s *Session) Run(b *Batch) (finished bool) {
	c := &b.call
	c.Session, c.store, c.out, c.at = s, s.host.Store, &b.Out, s.host.Store.Now()
	c.out.RESP3 = s.resp3
	if b.done == 0 {
		s.prepare(b)
	}
	timeAll := s.host.slowLog.wantsFastCommands()
	for ; b.done < b.count && !s.closing && len(b.Out.Buf) < replyChunk; b.done++ {
		c.pending = &b.pending[b.done]
		err := c.check()
		if err == nil {
			s.lastCommand = c.command
			s.commands++
			if b.untilSample--; b.untilSample > 0 && c.command.flags&fast != 0 && !timeAll {
				err = c.execute()
			} else {
				err = b.executeTimed()
			}
		}
		if err != nil {
			c.fail(err)
		}
	}
	s.lastActive = c.at.Mono
	s.publish()
	if b.done < b.count && !s.closing {
		return false
	}
	b.count, b.done = 0, 0
	return true
}

// prepare resolves the commands, and loads their keys' records into the cache all at once.
func (s *Session) prepare(b *Batch) {
	store := s.host.Store
	for i := range b.count {
		p := &b.pending[i]
		if p.command, p.err = resolve(p.args); p.err != nil || p.command.keys.first == 0 {
			continue
		}
		p.key.Set(p.args[p.command.keys.first])
		if b.count > 1 {
			store.Expect(&b.ahead, s.db, &p.key)
			if p.command.flags&namesPolicy != 0 {
				store.ExpectOverride(&b.ahead, p.args[2], &p.key)
			}
		}
	}
	b.ahead.Load()
}

// check returns the reason why the command may not run.
func (c *call) check() error {
	if c.err != nil {
		return c.err
	}
	switch flags := c.command.flags; {
	// This comes before the password, so that a probe needs none to learn it.
	case flags&whileLoading == 0 && c.host.loading.Load():
		return errLoading
	case c.role == Stranger && flags&beforeAuth == 0:
		return errNoAuth
	case c.role != Admin && flags&adminOnly != 0:
		return notAdmin(c.command)
	}
	return nil
}

func (c *call) execute() error {
	if cmd := c.command; cmd.flags&decides != 0 || cmd.keys.first == 0 && cmd.flags&locksAll == 0 {
		return cmd.run(c)
	}
	return c.locked(c.locateKeys(), c.command.run)
}

// locateKeys fills c.keys, and returns the shards that the command needs.
func (c *call) locateKeys() engine.ShardSet {
	keys := c.command.keys
	if keys.first == 0 {
		return engine.AllShards
	}
	c.keys = append(c.keys[:0], c.key)
	shards := c.key.Shards()
	for i := keys.first + keys.step; i <= keys.lastIn(len(c.args)); i += keys.step {
		c.keys = append(c.keys, engine.NewKey(c.args[i]))
		shards |= c.keys[len(c.keys)-1].Shards()
	}
	return shards
}

// locked runs f with c.tx holding shards.
func (c *call) locked(shards engine.ShardSet, f func(*call) error) error {
	c.store.Begin(&c.tx, shards, c.at)
	defer c.tx.End()
	return f(c)
}

func (b *Batch) executeTimed() error {
	c := &b.call
	start := time.Now()
	err := c.execute()
	elapsed := time.Since(start)
	c.host.slowLog.consider(c, elapsed)
	if b.untilSample <= 0 {
		// A fixed stride could keep step with a client's pattern.
		b.untilSample = 1 + rand.IntN(2*sampleEvery-1)
		if c.host.ObserveLatency != nil {
			c.host.ObserveLatency(c.command.fullName(), elapsed)
		}
	}
	if c.command.flags&fast == 0 {
		c.at = c.store.Now()
	}
	return err
}

func (c *call) fail(err error) {
	text := replyText(err)
	c.out.Error(text)
	c.host.CountError(text)
	if c.err != nil && c.role != Stranger {
		c.host.noteUnsupported(err, c.peer.Addr)
	}
}
