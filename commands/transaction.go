package commands

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/replication/backend"
)

const (
	// maxQueued bounds one transaction's commands, and one connection's watched keys.
	maxQueued = 32 << 20
	// keptQueued is how large a transaction may be for its buffers to serve the next.
	keptQueued = 2 << 10
	// What a queued command, one of its arguments and a watch cost beyond their text.
	commandOverhead, argOverhead, watchOverhead = 96, 24, 256

	transactionFlags = NoScript | WhileLoading | Fast
)

// Transactions is the one family that is a part of the dispatcher.
var Transactions = &Family{
	Group: "transactions", Category: "transaction", Title: "Transactions",
	Notes: "A transaction is atomic, and sees one frozen time. It may hold limit commands. " +
		"`POLICY`, `CONFIG SET`, `SCRIPT KILL`, `SHUTDOWN`, and commands that save, replicate or subscribe are refused in one.",
}

// The rows are added here, because their handlers refer back to the family.
func init() {
	Transactions.Commands = []*Command{
		{Name: "multi", Locks: NoLocks, Flags: transactionFlags | NotQueued, Run: multi, Summary: "Starts to queue commands."},
		{Name: "exec", Locks: OwnLocks, Flags: transactionFlags | NotQueued, Run: exec, Summary: "Runs the queued commands at once.",
			Notes: "If full memory refuses the first write, it gives `OOM` and makes none."},
		{Name: "discard", Locks: OwnLocks, Flags: transactionFlags | NotQueued, Run: discard, Summary: "Drops the queued commands."},
		{Name: "watch", Syntax: "key ...", Locks: OwnLocks, Flags: NoScript | Fast | NotQueued, Run: watch,
			Summary: "Makes the next EXEC fail if a key changes first."},
		{Name: "unwatch", Locks: OwnLocks, Flags: transactionFlags, Run: unwatch, Summary: "Forgets the watched keys."},
	}
}

// transaction is a session's MULTI and WATCH.
type transaction struct {
	open bool
	// refused says that a command could not be queued.
	refused bool
	queue   []Invocation
	// args and text hold the latest of the queued commands' arguments, and written counts the bytes of all.
	args    [][]byte
	text    []byte
	written int
	watches
	// size is the memory of all that, which hold has of the budget.
	size   int
	memory budget.Reservation
}

// reserve accounts for memory that the transaction is about to hold.
func (s *Session) reserve(bytes int) error {
	t := &s.transaction
	if t.size+bytes > maxQueued || !s.Host.Store.Budget().Resize(budget.Input, &t.memory, t.size+bytes) {
		return Error("ERR a transaction may queue and watch at most 32 MiB, and less while others hold much")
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

// mayBeQueued says whether the command can be a part of a transaction.
func (c *Call) mayBeQueued() bool {
	switch cmd := c.Command; {
	case cmd.Locks == Unlocked:
		return false
	case cmd.Has(OfConnection):
		return !c.Forwarded() && !c.Host.Forwards()
	case cmd.Has(Setting):
		return c.Host.Backend.Check(backend.SettingsInTransactions) == nil
	}
	return true
}

func (c *Call) enqueue() error {
	if !c.mayBeQueued() {
		return Error("ERR Command not allowed inside a transaction")
	}
	if t := &c.transaction; !t.refused {
		if err := c.reserve(commandOverhead + argOverhead*len(c.Args) + c.Size()); err != nil {
			return err
		}
		t.add(c.Invocation)
	}
	c.Out.Status("QUEUED")
	return nil
}

// add queues a copy of a command.
func (t *transaction) add(in *Invocation) {
	t.args = withRoom(t.args, len(in.Args))
	t.text = withRoom(t.text, in.Size())
	t.written += in.Size()
	first := len(t.args)
	for _, arg := range in.Args {
		t.text = append(t.text, arg...)
		t.args = append(t.args, t.text[len(t.text)-len(arg):])
	}
	t.queue = append(t.queue, *in)
	queued := &t.queue[len(t.queue)-1]
	queued.Args = t.args[first:]
	if queued.firstKey() > 0 {
		queued.Key.Name = queued.Args[queued.firstKey()]
	}
}

// endTransaction drops the queue and the watches. No shard may be locked, unless there are no watches.
func (s *Session) endTransaction() {
	t, store := &s.transaction, s.Host.Store
	if len(t.tracked) > 0 {
		tx := new(engine.Tx)
		store.Begin(tx, backend.ShardsOf(t.appendWatched(nil)), store.Now())
		t.endWatches(tx)
		tx.End()
	}
	t.memory.Release()
	if t.size > keptQueued {
		*t = transaction{}
	} else {
		*t = transaction{queue: t.queue[:0], args: t.args[:0], text: t.text[:0]}
	}
}

func multi(c *Call) error {
	if c.transaction.open {
		return Error("ERR MULTI calls can not be nested")
	}
	c.transaction.open = true
	return c.OK()
}

func discard(c *Call) error {
	if !c.transaction.open {
		return Error("ERR DISCARD without MULTI")
	}
	c.endTransaction()
	return c.OK()
}

// eachQueued makes each queued command the present one in turn.
func (c *Call) eachQueued(yield func(*Command) bool) {
	self := c.Invocation
	for i := range c.transaction.queue {
		c.Invocation = &c.transaction.queue[i]
		if !yield(c.Command) {
			break
		}
	}
	c.Invocation = self
}

var wholeTransaction = work{here: execHere, apart: execApart, elsewhere: addTransaction}

func exec(c *Call) error {
	t := &c.transaction
	if !t.open {
		return Error("ERR EXEC without MULTI")
	}
	defer c.endTransaction()
	if t.refused {
		return Error("EXECABORT Transaction discarded because of previous errors.")
	}
	c.Keys = t.appendWatched(c.Keys[:0])
	isRouted := len(c.Keys) > 0
	onlyLimits := len(c.Keys) == 0
	for cmd := range c.eachQueued {
		c.Keys = c.AppendKeys(c.Keys)
		isRouted = isRouted || cmd.Has(routed)
		onlyLimits = onlyLimits && cmd.Has(Decides)
	}
	switch {
	case !isRouted:
		return c.runHere(&wholeTransaction)
	case onlyLimits:
		return c.route(backend.OnlyLimits, &wholeTransaction)
	}
	return c.route(backend.Atomic, &wholeTransaction)
}

func addTransaction(c *Call, r *request) {
	r.watches = c.transaction.digests
	r.commands = append(r.commands, [][]byte{[]byte("MULTI")})
	for range c.eachQueued {
		r.add(c)
	}
	r.add(c)
}

// execApart decides a transaction's limit calls one by one.
func execApart(c *Call) error {
	c.Out.Array(len(c.transaction.queue))
	for range c.eachQueued {
		if err := c.Execute(); err != nil {
			c.fail(err)
		}
	}
	c.flush()
	return nil
}

// execHere takes all shards that any queued command can need, so that it never has to start again.
func execHere(c *Call) error {
	shards := backend.ShardsOf(c.Keys)
	for cmd := range c.eachQueued {
		if cmd.Locks == AllLocks || cmd.Locks == OwnLocks {
			shards = engine.AllShards
		}
	}
	c.Store.MakeRoom()
	return c.Locked(shards, execLocked)
}

func execLocked(c *Call) error {
	t := &c.transaction
	if changed := t.endWatches(&c.Tx); changed {
		c.Out.NullArray()
		return nil
	}
	// A first write that needs no memory must not carry others past the cap.
	adds := func(in Invocation) bool { return in.Command.Flags&(Grows|Decides) == Grows }
	if err := c.Tx.Admit(c.DB, nil, t.written); err != nil && slices.ContainsFunc(t.queue, adds) {
		return err
	}
	return c.Atomically(runQueue)
}

func runQueue(c *Call) error {
	c.Out.Array(len(c.transaction.queue))
	slow := false
	for cmd := range c.eachQueued {
		slow = slow || !cmd.Has(Fast)
		start := len(c.Out.Buf)
		var err error = ErrReplyTooLarge
		if !c.ReplyTooLarge() || !cmd.Has(Reads) {
			err = c.Execute()
		}
		// A report such as INFO cannot tell its size ahead, and a transaction can repeat it without end.
		if err == nil && !cmd.Has(routed) && len(c.Out.Buf)-start > smallReply {
			err = c.AdmitReply(0)
		}
		if err != nil {
			c.Out.Buf = c.Out.Buf[:start]
			c.fail(err)
		}
		if c.Tx.Wrote() {
			c.Tx.AdmitAll()
		} else if !cmd.Has(Reads) && bytes.HasPrefix(c.Out.Buf[start:], []byte("-OOM ")) {
			return engine.ErrOutOfMemory
		}
	}
	if slow {
		c.At = c.Store.Now()
	}
	return nil
}
