package commands

import (
	"errors"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/decide"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

// pending is a command that is ready to run.
type pending struct {
	args    [][]byte
	command *command
	// err is why the command cannot be resolved.
	err error
	// key is the first key, if the command has any.
	key engine.Key
}

// firstKey returns the position of the first key, or of what is one if a script has any, or 0.
func (p *pending) firstKey() int {
	if p.command.flags&runsScript != 0 && len(p.args) > 3 {
		return 3
	}
	return p.command.keys.first
}

// prepare resolves the command, and locates its first key if it has one.
func (p *pending) prepare() (hasKey bool) {
	p.command, p.err = resolve(p.args)
	if p.err != nil || p.firstKey() == 0 {
		return false
	}
	p.key.Set(p.args[p.firstKey()])
	return true
}

// size returns the bytes in the arguments.
func (p *pending) size() (bytes int) {
	for _, arg := range p.args {
		bytes += len(arg)
	}
	return bytes
}

// call is the command that is running: a client's, or one in its transaction or script.
type call struct {
	*Session
	*pending
	out   *resp.Writer
	store *engine.Store
	at    engine.Instant
	// tx holds the shards of keys while a command that needs them runs.
	tx engine.Tx
	// atomic says that tx stays open for a whole transaction or script.
	atomic bool
	// script is nil unless one is running, and is then spareRun.
	script, spareRun *scriptRun

	// home is set in a cluster, to a key in the one slot that the command may touch. away then says that this node turned
	// out not to serve it, so that nothing was done or written.
	home     *engine.Key
	away     bool
	router   router
	outbound outbound

	keys    []engine.Key
	request decide.Request
	// decision lives here, because one on the stack would escape through the Decider.
	decision decide.Decision
	digits   [32]byte
	// underWay stays set if a command panics.
	underWay bool
	// replyRoom is the size of replies that the budget has granted.
	replyRoom int
	// promised is the replies that must wait for the disk.
	promised []replySpan
	// awaitsDisk says that the replies wait for it even if none fails with it.
	awaitsDisk bool
}

// maxRepeatedReply bounds a reply in which a short command can repeat a large value.
const (
	maxRepeatedReply            = 256 << 20
	errReplyTooLarge replyError = "ERR the reply would be larger than 256 MiB"
)

func (c *call) replyTooLarge() bool { return len(c.out.Buf) > maxRepeatedReply }

// admitReply returns an error if there is no memory for that many more bytes of replies.
func (c *call) admitReply(bytes int) error {
	if size := len(c.out.Buf) + bytes; size > max(2*replyChunk, c.replyRoom) {
		return c.growReplyRoom(size + size/8)
	}
	return nil
}

// A reply is made in a buffer that grows, and is copied if it has to wait.
const replyCopies = 3

func (c *call) growReplyRoom(size int) error {
	if !c.store.Budget().Take(budget.LargeReplies, replyCopies*(size-c.replyRoom)) {
		return backend.ErrNoRoomForReply
	}
	c.replyRoom = size
	return nil
}

// releaseReplyRoom is for the end of a batch, which keeps its buffer from one reply to the next.
func (c *call) releaseReplyRoom() {
	if c.replyRoom != 0 {
		c.store.Budget().Add(budget.LargeReplies, -replyCopies*c.replyRoom)
		c.replyRoom = 0
	}
}

// releaseIfCut gives back what a batch had of the budget when a command panicked. The batch is not used again.
func (c *call) releaseIfCut() {
	if c.underWay {
		c.releaseReplyRoom()
		c.router.forget()
	}
}

// answer runs f. If that fails, its error takes the place of whatever it has written.
func (c *call) answer(f func() error) {
	start := len(c.out.Buf)
	if err := f(); err != nil {
		c.out.Buf = c.out.Buf[:start]
		if c.home != nil && errors.Is(err, engine.ErrNotServed) {
			c.away = true
		} else {
			c.fail(err)
		}
	}
}

func (c *call) fail(err error) {
	text := replyText(err)
	c.out.Error(text)
	c.host.CountError(text)
}

// execute runs a command that is allowed to, with the shards that it needs.
func (c *call) execute() error {
	cmd := c.command
	switch {
	case cmd.flags&locksAll != 0:
		return c.locked(engine.AllShards, cmd.run)
	case cmd.flags&(decides|releases|locksItself) != 0 || cmd.keys.first == 0:
		return cmd.run(c)
	case cmd.flags&grows == 0:
		return c.locked(c.locateKeys(), cmd.run)
	case !c.atomic:
		c.store.MakeRoom()
	}
	return c.locked(c.locateKeys(), runIfRoom)
}

func runIfRoom(c *call) error {
	if err := c.tx.Admit(c.db, c.keys, c.size()); err != nil {
		return err
	}
	return c.command.run(c)
}

// locateKeys fills c.keys, and returns their shards.
func (c *call) locateKeys() engine.ShardSet {
	keys := c.command.keys
	c.keys = c.keys[:0]
	if keys.first == 0 {
		return 0
	}
	c.keys = append(c.keys, c.key)
	shards := c.key.Shards()
	for i := keys.first + keys.step; i <= keys.lastIn(len(c.args)); i += keys.step {
		c.keys = append(c.keys, engine.NewKey(c.args[i]))
		shards |= c.keys[len(c.keys)-1].Shards()
	}
	return shards
}

// locked runs f with c.tx holding shards.
func (c *call) locked(shards engine.ShardSet, f func(*call) error) error {
	if c.atomic {
		if needed, ok := c.tx.Extend(shards); !ok {
			return needsShards(needed)
		}
		return f(c)
	}
	c.store.Begin(&c.tx, shards, c.at)
	defer c.tx.End()
	c.at = c.tx.Now()
	if c.home != nil && !c.store.Serves(c.home.Shards(), c.tx.Now()) {
		return engine.ErrNotServed
	}
	return f(c)
}

// now is the time that the command sees.
func (c *call) now() engine.Instant {
	if c.atomic {
		return c.tx.Now()
	}
	return c.at
}

// open opens the first key, which must have that type or not exist.
func (c *call) open(t engine.Type) (*engine.Item, error) { return c.tx.OpenAs(c.db, &c.key, t) }

// as makes a command of one that has nothing to check before it opens its key.
func as(t engine.Type, run func(*call, *engine.Item) error) func(*call) error {
	return func(c *call) error {
		it, err := c.open(t)
		if err != nil {
			return err
		}
		return run(c, it)
	}
}
