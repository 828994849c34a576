package commands

import (
	"errors"
	"slices"

	"limitd/commands/broker"
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

// Invocation is a command with its arguments.
type Invocation struct {
	Args    [][]byte
	Command *Command
	// Key is the first key, if the command has any.
	Key engine.Key
	// err is why the command cannot be resolved.
	err error
}

// NewInvocation resolves a command.
func NewInvocation(table *Table, args [][]byte) (*Invocation, error) {
	in := &Invocation{Args: args}
	in.resolve(table)
	return in, in.err
}

// firstKey returns the position of the first key, or of what is one if a script has any, or 0.
func (in *Invocation) firstKey() int {
	if in.Command.Has(RunsScript) && len(in.Args) > 3 {
		return 3
	}
	return in.Command.Keys.First
}

// resolve finds the command, and locates its first key if it has one.
func (in *Invocation) resolve(table *Table) (hasKey bool) {
	in.Command, in.err = table.Resolve(in.Args)
	return in.locateFirstKey()
}

// resolveAfter is resolve. It saves the look-up if the command is the same as the one before, as most in a pipeline are.
func (in *Invocation) resolveAfter(before *Invocation, table *Table) (hasKey bool) {
	byName := before.err == nil && before.Command.Parent == nil && before.Command.Variant == nil
	if !byName || len(in.Args) != len(before.Args) || string(in.Args[0]) != string(before.Args[0]) {
		return in.resolve(table)
	}
	in.Command, in.err = before.Command, nil
	return in.locateFirstKey()
}

func (in *Invocation) locateFirstKey() (hasKey bool) {
	if in.err != nil || in.firstKey() == 0 {
		return false
	}
	in.Key.Set(in.Args[in.firstKey()])
	return true
}

// Size returns the bytes in the arguments.
func (in *Invocation) Size() (bytes int) {
	for _, arg := range in.Args {
		bytes += len(arg)
	}
	return bytes
}

// Call is what a handler gets: the command that is running, the session that sent it, and the place for its reply.
// It may be a client's own command, or one in its transaction or script.
type Call struct {
	*Session
	*Invocation
	Out   *resp.Writer
	Store *engine.Store
	// At is a recent reading of the clock.
	At engine.Instant
	// Keys has all of the command's keys. It is not filled for a limit call.
	Keys []engine.Key
	// Tx holds the shards that the command's Locks declare.
	Tx engine.Tx
	// Request is for a limit call to fill before Decide.
	Request decide.Request
	// Digits is room for a number's text.
	Digits [32]byte
	// Outbox, if not nil, takes published messages in place of their receivers.
	Outbox *broker.Outbox
	// Reused is memory that a family keeps from one call to the next.
	Reused any

	// atomic says that Tx stays open for a whole transaction or script.
	atomic bool
	// home is the first key of the work that the backend has placed here, or nil. It points to homeKey.
	home    *engine.Key
	homeKey engine.Key
	// unserved says that a peer has forwarded work whose keys this node does not serve, so that it has no reply.
	unserved bool
	// decision lives here, because one on the stack would escape to the heap through the backend.
	decision decide.Decision
	replies  replies
	waiting  waiting
}

// Execute runs a command that is allowed to, here, with the shards that it declares.
func (c *Call) Execute() error {
	if c.Command.Keys.First > 0 && !c.Command.Has(Decides) {
		c.locateKeys()
	}
	return c.executeLocated()
}

func (c *Call) executeLocated() error {
	switch cmd := c.Command; {
	case cmd.Locks == AllLocks:
		return c.Locked(engine.AllShards, cmd.Run)
	case cmd.Locks != KeyLocks || cmd.Has(Decides):
		return cmd.Run(c)
	case !cmd.Has(Grows):
		return c.Locked(backend.ShardsOf(c.Keys), cmd.Run)
	case !c.atomic:
		c.Store.MakeRoom()
	}
	return c.Locked(backend.ShardsOf(c.Keys), runIfRoom)
}

func runIfRoom(c *Call) error {
	if err := c.Tx.Admit(c.DB, c.Keys, c.Size()); err != nil {
		return err
	}
	return c.Command.Run(c)
}

func (c *Call) locateKeys() { c.Keys = c.AppendKeys(c.Keys[:0]) }

// AppendKeys appends the keys that the command names.
func (c *Call) AppendKeys(keys []engine.Key) []engine.Key {
	if c.Command.FindKeys != nil {
		if names := c.Command.FindKeys(c); len(names) > 0 {
			keys = append(keys, c.Key)
			for _, name := range names[1:] {
				keys = append(keys, engine.NewKey(name))
			}
			return keys
		}
	}
	positions := c.Command.Keys
	if positions.First == 0 {
		return keys
	}
	if positions.Last < 0 {
		positions.Last += len(c.Args)
	}
	keys = append(keys, c.Key)
	for i := positions.First + positions.Step; i <= positions.Last; i += positions.Step {
		keys = append(keys, engine.NewKey(c.Args[i]))
	}
	return keys
}

// NeedsShards is the error that makes a script start again with more shards.
type NeedsShards engine.ShardSet

func (NeedsShards) Error() string { return "the script needs more shards" }

// errMoved is the error of work that has not begun, because its keys have gone to another node since it was placed.
var errMoved = errors.New("the keys have moved to another node")

// Locked runs f with c.Tx holding shards. It is the only way in which a command takes any.
func (c *Call) Locked(shards engine.ShardSet, f Handler) error {
	if c.atomic {
		if needed, ok := c.Tx.Extend(shards); !ok {
			return NeedsShards(needed)
		}
		return f(c)
	}
	c.Store.Begin(&c.Tx, shards, c.At)
	defer c.Tx.End()
	c.At = c.Tx.Now()
	if c.home != nil && !c.Host.Backend.Holds(c.home.Shards(), c.At) {
		return errMoved
	}
	return f(c)
}

// Atomically runs f, within Locked, so that the commands which it executes share its locks and its time.
func (c *Call) Atomically(f Handler) error {
	c.atomic = true
	defer func() { c.atomic = false }()
	return f(c)
}

// Atomic says whether the command is a part of a transaction or a script.
func (c *Call) Atomic() bool { return c.atomic }

// Now is the time that the command sees.
func (c *Call) Now() engine.Instant {
	if c.atomic {
		return c.Tx.Now()
	}
	return c.At
}

// KeepsToSlot says whether a command of a script or a transaction names only keys in the slot that this was placed by.
func (c *Call) KeepsToSlot() bool {
	c.locateKeys()
	return !slices.ContainsFunc(c.Keys, func(key engine.Key) bool { return c.home == nil || key.Slot() != c.home.Slot() })
}
