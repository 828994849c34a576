package scripting

import (
	"bytes"
	"fmt"

	"limitd/commands"
	"limitd/commands/broker"
	"limitd/commands/script"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/resp"
	"limitd/replication/backend"
	"limitd/server/node"
)

const (
	// maxExtensions is how often a script starts again for more shards before it takes them all.
	maxExtensions = 2
	// maxLogLines is how many lines all scripts may log in a second.
	maxLogLines = 100
)

// The phases of a commands.ScriptState.
const (
	notRunning = iota
	reading
	writing
)

// run is the script that a call is running. It is the script's Caller.
type run struct {
	call       *commands.Call
	program    *script.Script
	keys, argv [][]byte
	firstKey   *engine.Key
	readOnly   bool
	// oneSlot says that the script has to keep to the slot of its declared keys.
	oneSlot bool
	// inner is the command that the script is running.
	inner commands.Invocation
	// outbox holds what the script publishes until it is done, since it may have to start again.
	outbox broker.Outbox
	runner script.Runner
}

// runOf returns the run that a call keeps for all of its scripts.
func runOf(c *commands.Call) *run {
	r, exists := c.Reused.(*run)
	if !exists {
		r = &run{call: c}
		r.runner.Log = r.log
		c.Reused = r
	}
	r.runner.Budget = c.Store.Budget()
	return r
}

// runAtomically locks the declared keys. If the script touches others whose shards cannot be had at once, its writes
// are taken back and it starts again with those too.
func runAtomically(c *commands.Call) error {
	shards := backend.ShardsOf(c.Keys)
	c.Store.MakeRoom()
	for attempt := 0; ; attempt++ {
		err := c.Locked(shards, func(c *commands.Call) error { return c.Atomically(runOrRollBack) })
		needed, again := err.(commands.NeedsShards) //nolint:errorlint // it is never wrapped, and this is the hot path
		if !again {
			return err
		}
		shards = engine.ShardSet(needed)
		if attempt == maxExtensions {
			shards = engine.AllShards
		}
	}
}

func runOrRollBack(c *commands.Call) error {
	c.Tx.AllowRollback()
	err := c.Reused.(*run).run()
	if err != nil {
		c.Tx.Rollback()
	}
	return err
}

func (r *run) run() error {
	c := r.call
	outer, out, db := c.Invocation, c.Out, c.DB
	r.firstKey = &outer.Key
	r.outbox = broker.Outbox{}
	c.Outbox = &r.outbox
	if c.Script.Killed.Load() {
		c.Script.Killed.Store(false)
	}
	c.Script.Phase.Store(reading)
	defer func() {
		c.Invocation, c.Out, c.DB = outer, out, db
		c.Outbox = nil
		c.Script.Phase.Store(notRunning)
	}()
	if r.program.Flags().Has(script.AllowOOM) {
		c.Tx.AdmitAll()
	}
	start := len(out.Buf)
	if err := r.runner.Run(r.program, r.keys, r.argv, r, &c.Script.Killed, out); err != nil {
		return err
	}
	if reply := out.Buf[start:]; reply[0] == '-' {
		c.Host.CountError(string(reply[1 : len(reply)-2]))
	}
	for _, message := range r.outbox.Messages {
		c.Host.Publish(message[0], message[1])
	}
	return nil
}

// prepare resolves a command of the script, with Redis's errors for scripts.
func (r *run) prepare(args [][]byte) error {
	c := r.call
	cmd, err := c.Host.Table.Resolve(args)
	switch {
	case err != nil && commands.IsUnsupported(err):
		c.CountUnsupported(err)
		return commands.Error("ERR Unknown Redis command called from script")
	case err != nil:
		return commands.Error("ERR Wrong number of args calling Redis command from script")
	case cmd.Has(commands.NoScript):
		return commands.Error("ERR This Redis command is not allowed from script")
	case cmd.Has(commands.AdminOnly) && c.Role != node.Admin:
		return commands.Errorf("ERR ACL failure in script: User default has no permissions to run the '%s' command", cmd.FullName())
	case cmd.Has(commands.Writes) && c.Host.Backend.Check(backend.Writes) != nil:
		return commands.ErrReadOnly
	case cmd.Has(commands.Writes|commands.Publishes) && r.readOnly:
		return commands.Error("ERR Write commands are not allowed from read-only scripts.")
	}
	r.inner.Command, r.inner.Args = cmd, args
	if cmd.Keys.First == 0 {
		return nil
	}
	// Most calls are on the script's first key, which is located already.
	if name := args[cmd.Keys.First]; len(r.keys) > 0 && bytes.Equal(name, r.keys[0]) {
		r.inner.Key = *r.firstKey
	} else {
		r.inner.Key.Set(name)
	}
	if r.oneSlot && !c.KeepsToSlot() {
		return fmt.Errorf("%w, and declare one of them", backend.ErrCrossSlot)
	}
	return nil
}

// Call is for the script.
func (r *run) Call(args [][]byte, reply *resp.Writer) error {
	c := r.call
	c.Invocation, c.Out = &r.inner, reply
	start := len(reply.Buf)
	err := r.prepare(args)
	if err == nil {
		err = c.Execute()
	}
	if c.Tx.Overflowed() {
		return commands.NeedsShards(engine.AllShards)
	}
	if c.Tx.Wrote() && c.Script.Phase.Load() == reading {
		c.Tx.AdmitAll()
		c.Script.Phase.Store(writing)
	}
	if _, again := err.(commands.NeedsShards); again { //nolint:errorlint // it is never wrapped, and this is the hot path
		return err
	}
	if err != nil {
		reply.Buf = reply.Buf[:start]
		reply.Error(commands.ReplyText(err))
	}
	return nil
}

// Check is for the script's redis.acl_check_cmd.
func (r *run) Check(args [][]byte) (allowed bool, err error) {
	cmd, err := r.call.Host.Table.Resolve(args)
	switch {
	case commands.IsUnsupported(err):
		return false, commands.Error("ERR Invalid command passed to redis.acl_check_cmd()")
	case err != nil:
		return false, commands.Error("ERR Wrong number of args for redis.acl_check_cmd()")
	}
	return !cmd.Has(commands.AdminOnly) || r.call.Role == node.Admin, nil
}

// log shows the levels that Redis shows by default, at a bounded pace.
func (r *run) log(level script.LogLevel, line string) {
	if level < script.LogNotice {
		return
	}
	host := r.call.Host
	firstOfSecond := int64(r.call.At.Mono/limiter.Second) * maxLogLines
	last := host.Scripts.LastLogLine.Load()
	if last < firstOfSecond+maxLogLines && host.Scripts.LastLogLine.CompareAndSwap(last, max(last, firstOfSecond)+1) {
		host.Log.Info("a script logged", "text", line)
	}
}
