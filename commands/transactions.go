package commands

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/budget"
)

const (
	// maxQueued bounds one transaction's commands, and one connection's watched keys.
	maxQueued = 32 << 20
	// keptQueued is how large a transaction may be for its buffers to serve the next.
	keptQueued = 2 << 10
	// What a queued command, one of its arguments and a watch cost beyond their text.
	pendingOverhead, argOverhead, watchOverhead = 96, 24, 256

	transactionFlags = noScript | whileLoading | fast | locksItself
)

var transactionFamily = family{
	group: "transactions", category: "transaction", title: "Transactions",
	notes: "A transaction is atomic, and sees one frozen time. It may hold limit commands. " +
		"`POLICY`, `CONFIG SET`, `SCRIPT KILL`, `SHUTDOWN`, and commands that save, replicate or subscribe are refused in one.",
	commands: []*command{
		{name: "multi", arity: 1, flags: transactionFlags | notQueued, run: multi, summary: "Starts to queue commands."},
		{name: "exec", arity: 1, flags: transactionFlags | notQueued, run: exec, summary: "Runs the queued commands at once.",
			notes: "If full memory refuses the first write, it gives `OOM` and makes none."},
		{name: "discard", arity: 1, flags: transactionFlags | notQueued, run: discard, summary: "Drops the queued commands."},
		{name: "watch", syntax: "key ...", arity: -2, keys: allKeys, flags: noScript | fast | notQueued | locksItself, run: watch,
			summary: "Makes the next EXEC fail if a key changes first."},
		{name: "unwatch", arity: 1, flags: transactionFlags, run: unwatch, summary: "Forgets the watched keys."},
	},
}

const errQueueFull replyError = "ERR a transaction may queue and watch at most 32 MiB, and less while others hold much"

// transaction is a session's MULTI and WATCH.
type transaction struct {
	open bool
	// refused says that a command could not be queued.
	refused bool
	queue   []pending
	// args and text hold the latest of the queued commands' arguments, and written counts the bytes of all.
	written int
	args    [][]byte
	text    []byte
	watches []engine.Watch
	// watching has the database and name of each watch.
	watching map[watchedKey]bool
	// digests takes the place of both in a cluster and on an edge.
	digests []digestWatch
	size    int
	hold    budget.Hold
}

type watchedKey struct {
	db   int
	name string
}

// reserve accounts for memory that the transaction is about to hold.
func (s *Session) reserve(bytes int) error {
	t := &s.transaction
	if t.size+bytes > maxQueued || !s.host.Store.Budget().Resize(budget.Transactions, &t.hold, t.size+bytes) {
		return errQueueFull
	}
	t.size += bytes
	return nil
}

// withRoom returns s, or else a new slice, with room for n more. It copies nothing, since what points into s keeps that alive.
func withRoom[T any](s []T, n int) []T {
	const mostSpare = 1 << 10
	if n <= cap(s)-len(s) {
		return s
	}
	return make([]T, 0, n+min(2*cap(s), mostSpare))
}

func (c *call) enqueue() error {
	mayTravel := c.host.Cluster != nil || c.host.Edge != nil || c.servesEdge
	if flags := c.command.flags; flags&noMulti != 0 || mayTravel && flags&ofConnection != 0 || c.host.Cluster != nil && flags&setting != 0 {
		return replyError("ERR Command not allowed inside a transaction")
	}
	if t := &c.transaction; !t.refused {
		if err := c.reserve(pendingOverhead + argOverhead*len(c.args) + c.size()); err != nil {
			return err
		}
		t.args, t.text, t.written = withRoom(t.args, len(c.args)), withRoom(t.text, c.size()), t.written+c.size()
		first := len(t.args)
		for _, arg := range c.args {
			t.text = append(t.text, arg...)
			t.args = append(t.args, t.text[len(t.text)-len(arg):])
		}
		t.queue = append(t.queue, *c.pending)
		p := &t.queue[len(t.queue)-1]
		p.args = t.args[first:]
		if p.firstKey() > 0 {
			p.key.Name = p.args[p.firstKey()]
		}
	}
	c.out.Status("QUEUED")
	return nil
}

// watchedShards returns the shards of the watched keys.
func (t *transaction) watchedShards() (shards engine.ShardSet) {
	for i := range t.watches {
		shards |= t.watches[i].Key.Shards()
	}
	return shards
}

// unwatch ends the watches, whose shards tx holds, and says whether any key has changed.
func (t *transaction) unwatch(tx *engine.Tx) (changed bool) {
	for i := range t.watches {
		changed = tx.Unwatch(&t.watches[i]) || changed
	}
	t.watches, t.watching = nil, nil
	return changed
}

// endTransaction drops the queue and the watches. No shard may be locked, unless there are no watches.
func (s *Session) endTransaction() {
	t := &s.transaction
	if len(t.watches) > 0 {
		tx := new(engine.Tx)
		s.host.Store.Begin(tx, t.watchedShards(), s.host.Store.Now())
		t.unwatch(tx)
		tx.End()
	}
	s.host.Store.Budget().Resize(budget.Transactions, &t.hold, 0)
	if t.size > keptQueued {
		*t = transaction{}
	}
	t.digests, t.written = nil, 0
	t.open, t.refused, t.queue, t.args, t.text, t.size = false, false, t.queue[:0], t.args[:0], t.text[:0], 0
}

func multi(c *call) error {
	if c.transaction.open {
		return replyError("ERR MULTI calls can not be nested")
	}
	c.transaction.open = true
	return c.okUnless(nil)
}

func discard(c *call) error {
	if !c.transaction.open {
		return replyError("ERR DISCARD without MULTI")
	}
	c.endTransaction()
	return c.okUnless(nil)
}

func watch(c *call) error {
	switch {
	case c.transaction.open:
		return replyError("ERR WATCH inside MULTI is not allowed")
	case c.servesEdge && c.host.Cluster != nil:
		return c.forEach(c.args[0], c.args[1:2], func(_ int, digest []byte) error { return c.relayPart(digest) })
	case c.isExecutor || c.servesEdge:
		return c.locked(c.key.Shards(), func(c *call) error {
			c.out.Int(int64(c.tx.Open(c.db, &c.key).Digest()))
			return nil
		})
	case c.host.Cluster != nil || c.host.Edge != nil:
		return watchAnywhere(c)
	}
	return c.locked(c.locateKeys(), watchHere)
}

func watchHere(c *call) error {
	t := &c.transaction
	if t.watching == nil {
		t.watching = map[watchedKey]bool{}
	}
	for i := range c.keys {
		key := watchedKey{c.db, string(c.keys[i].Name)}
		if t.watching[key] {
			continue
		}
		if err := c.reserve(watchOverhead + 2*len(key.name)); err != nil {
			return err
		}
		t.watching[key], t.watches = true, append(t.watches, c.tx.Watch(c.db, &c.keys[i]))
	}
	return c.okUnless(nil)
}

func unwatch(c *call) error {
	if !c.atomic {
		c.endTransaction()
	}
	return c.okUnless(nil)
}

// shardsOfQueued returns all that a queued command can need, so that EXEC never has to start again.
func (c *call) shardsOfQueued() engine.ShardSet {
	if flags := c.command.flags; flags&(locksAll|roams) != 0 || flags&decides != 0 && c.mayBeChain() {
		return engine.AllShards
	}
	return c.locateKeys()
}

func exec(c *call) error {
	t := &c.transaction
	if !t.open {
		return replyError("ERR EXEC without MULTI")
	}
	defer c.endTransaction()
	if t.refused {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	if c.host.Edge != nil && c.execAtEdge() {
		return nil
	}
	self, shards := c.pending, t.watchedShards()
	for _, w := range t.digests {
		key := engine.NewKey([]byte(w.name))
		shards |= key.Shards()
	}
	defer func() { c.pending, c.atomic = self, false }()
	if c.host.Cluster != nil {
		home, err := c.transactionHome()
		switch {
		case err != nil:
			return err
		case home != nil && !c.isExecutor:
			return c.forward(home.Shard(), t.digests, c.wholeTransaction()...)
		case home != nil:
			c.home, shards = home, home.Shards()
		}
	}
	for i := range t.queue {
		c.pending = &t.queue[i]
		shards |= c.shardsOfQueued()
	}
	c.store.MakeRoom()
	return c.locked(shards, runQueue)
}

func runQueue(c *call) error {
	t := &c.transaction
	changed := t.unwatch(&c.tx)
	for _, w := range t.digests {
		key := engine.NewKey([]byte(w.name))
		changed = changed || c.tx.Open(w.db, &key).Digest() != w.digest
	}
	if changed {
		c.out.NullArray()
		return nil
	}
	// A first write that needs no memory must not carry others past the cap.
	adds := func(p pending) bool { return p.command.flags&(grows|decides) == grows }
	if err := c.tx.Admit(c.db, nil, t.written); err != nil && slices.ContainsFunc(t.queue, adds) {
		return err
	}
	c.atomic = true
	c.out.Array(len(t.queue))
	slow := false
	for i := range t.queue {
		c.pending = &t.queue[i]
		start := len(c.out.Buf)
		slow = slow || c.command.flags&fast == 0
		if c.replyTooLarge() && c.command.flags&reads != 0 {
			c.fail(errReplyTooLarge)
		} else {
			c.answer(c.execute)
		}
		if c.tx.Wrote() {
			c.tx.AdmitAll()
		} else if c.command.flags&reads == 0 && bytes.HasPrefix(c.out.Buf[start:], []byte("-OOM ")) {
			return engine.ErrOutOfMemory
		}
	}
	if slow {
		c.at = c.store.Now()
	}
	return nil
}
