package commands

import (
	"bytes"
	"errors"
	"sync/atomic"

	"limitd/commands/script"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/resp"
)

const (
	// maxExtensions is how often a script starts again for more shards before it takes them all.
	maxExtensions = 2
	// maxScriptLines is how many lines all scripts may log in a second.
	maxScriptLines = 100
)

// scriptState is what other sessions can know of a session's script.
type scriptState struct {
	// phase is notRunning, reading or writing.
	phase  atomic.Int32
	killed atomic.Bool
}

const (
	notRunning = iota
	reading
	writing
)

// scriptRun is the script that a call is running. It is the script's Caller.
type scriptRun struct {
	*call
	program    *script.Script
	keys, argv [][]byte
	firstKey   *engine.Key
	readOnly   bool
	// inner is the command that the script is running.
	inner pending
	// outgoing is what the script has published.
	outgoing     []message
	outgoingSize int
	runner       script.Runner
}

// needsShards is the error that makes a script start again with more shards.
type needsShards engine.ShardSet

func (needsShards) Error() string { return "the script needs more shards" }

// runAtomically locks the declared keys. If the script touches others whose shards cannot be had at once, its writes
// are taken back and it starts again with those too.
func (r *scriptRun) runAtomically() error {
	c := r.call
	var shards engine.ShardSet
	for i, name := range r.keys {
		if i == 0 {
			shards = c.key.Shards()
		} else {
			key := engine.NewKey(name)
			shards |= key.Shards()
		}
	}
	c.store.MakeRoom()
	for attempt := 0; ; attempt++ {
		err := c.locked(shards, runOrRollBack)
		if err == nil {
			return nil
		}
		needed, ok := errors.AsType[needsShards](err)
		if !ok {
			return err
		}
		shards = engine.ShardSet(needed)
		if attempt == maxExtensions {
			shards = engine.AllShards
		}
	}
}

func runOrRollBack(c *call) error {
	c.atomic = true
	defer func() { c.atomic = false }()
	c.tx.AllowRollback()
	err := c.spareRun.run()
	if err != nil {
		c.tx.Rollback()
	}
	return err
}

func (r *scriptRun) run() error {
	c := r.call
	outer, out, db, start := c.pending, c.out, c.db, len(c.out.Buf)
	c.script, r.firstKey, r.outgoing, r.outgoingSize = r, &outer.key, nil, 0
	if c.running.killed.Load() {
		c.running.killed.Store(false)
	}
	c.running.phase.Store(reading)
	defer func() {
		c.script, c.pending, c.out, c.db = nil, outer, out, db
		c.running.phase.Store(notRunning)
	}()
	if r.program.Flags().Has(script.AllowOOM) {
		c.tx.AdmitAll()
	}
	if err := r.runner.Run(r.program, r.keys, r.argv, r, &c.running.killed, out); err != nil {
		return err
	}
	if reply := out.Buf[start:]; reply[0] == '-' {
		c.host.CountError(string(reply[1 : len(reply)-2]))
	}
	for _, m := range r.outgoing {
		c.host.publish(m)
	}
	return nil
}

// prepare resolves a command of the script, with Redis's errors for scripts.
func (r *scriptRun) prepare(args [][]byte) (err error) {
	p := &r.inner
	if p.command, err = resolve(args); err != nil {
		if _, unknown := errors.AsType[*unsupportedError](err); unknown {
			r.host.noteUnsupported(err, r.peer.Addr)
			return replyError("ERR Unknown Redis command called from script")
		}
		return replyError("ERR Wrong number of args calling Redis command from script")
	}
	switch flags := p.command.flags; {
	case flags&noScript != 0:
		return replyError("ERR This Redis command is not allowed from script")
	case flags&adminOnly != 0 && r.role != Admin:
		return errorf("ERR ACL failure in script: User default has no permissions to run the '%s' command", p.command.fullName())
	case flags&writes != 0 && r.host.isReplica():
		return errReadOnly
	case flags&(writes|publishes) != 0 && r.readOnly:
		return replyError("ERR Write commands are not allowed from read-only scripts.")
	}
	p.args = args
	if p.command.keys.first > 0 {
		// Most calls are on the script's first key, which is located already.
		if name := args[p.command.keys.first]; len(r.keys) > 0 && bytes.Equal(name, r.keys[0]) {
			p.key = *r.firstKey
		} else {
			p.key.Set(name)
		}
		if r.host.Cluster != nil && (r.home == nil || !sameSlot(r.home, r.keyNames())) {
			return errCrossSlot + ", and declare one of them"
		}
	}
	return nil
}

// Call is for the script.
func (r *scriptRun) Call(args [][]byte, reply *resp.Writer) error {
	c := r.call
	c.pending, c.out = &r.inner, reply
	start := len(reply.Buf)
	err := r.prepare(args)
	if err == nil {
		err = c.execute()
	}
	if c.tx.Overflowed() {
		return needsShards(engine.AllShards)
	}
	if c.tx.Wrote() && c.running.phase.Load() == reading {
		c.tx.AdmitAll()
		c.running.phase.Store(writing)
	}
	if _, again := err.(needsShards); again { //nolint:errorlint // it is never wrapped, and this is the hot path
		return err
	} else if err != nil {
		reply.Buf = reply.Buf[:start]
		reply.Error(replyText(err))
	}
	return nil
}

// Check is for the script's redis.acl_check_cmd.
func (r *scriptRun) Check(args [][]byte) (allowed bool, err error) {
	command, err := resolve(args)
	if _, unknown := errors.AsType[*unsupportedError](err); unknown {
		return false, replyError("ERR Invalid command passed to redis.acl_check_cmd()")
	} else if err != nil {
		return false, replyError("ERR Wrong number of args for redis.acl_check_cmd()")
	}
	return command.flags&adminOnly == 0 || r.role == Admin, nil
}

// logForScript shows the levels that Redis shows by default, at a bounded pace.
func (c *call) logForScript(level script.LogLevel, line string) {
	if level < script.LogNotice {
		return
	}
	first, logged := int64(c.at.Mono/limiter.Second)*maxScriptLines, c.host.scriptLogged.Load()
	if logged < first+maxScriptLines && c.host.scriptLogged.CompareAndSwap(logged, max(logged, first)+1) {
		c.host.Log.Info("a script logged", "text", line)
	}
}
