package commands

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"limitd/commands/script"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/resp"
)

const (
	scriptArguments = " numkeys [key ...] [argument ...]"
	evalFlags       = noScript | locksItself | roams | runsScript
	// maxExtensions is how often a script starts again for more shards before it takes them all.
	maxExtensions = 2
	// maxScriptLines is how many lines all scripts may log in a second.
	maxScriptLines = 100
)

var scriptFamily = family{
	group: "scripting", category: "scripting", title: "Scripts",
	notes: "[Scripts](scripts.md) gives the language, the libraries and the limits.",
	commands: []*command{
		{name: "eval", syntax: "script" + scriptArguments, arity: -3, flags: evalFlags, run: eval(false, false), summary: "Runs a Lua script atomically."},
		{name: "evalsha", syntax: "sha1" + scriptArguments, arity: -3, flags: evalFlags, run: eval(true, false), summary: "Runs a script by its digest."},
		{name: "eval_ro", syntax: "script" + scriptArguments, arity: -3, flags: evalFlags | reads, run: eval(false, true), summary: "Runs a script that only reads."},
		{name: "evalsha_ro", syntax: "sha1" + scriptArguments, arity: -3, flags: evalFlags | reads, run: eval(true, true),
			summary: "Runs a script that only reads, by its digest."},
		{name: "script", arity: -2, summary: "Manages scripts.", subcommands: []*command{
			{name: "load", syntax: "script", arity: 3, flags: noScript | setting, run: scriptLoad, summary: "Keeps a script, and gives its digest.",
				notes: "With `--data-dir`, it is on disk before the reply, unless the disk is failing."},
			{name: "exists", syntax: "sha1 ...", arity: -3, flags: noScript, run: scriptExists, summary: "Says which scripts are kept."},
			{name: "flush", syntax: "[ASYNC|SYNC]", arity: -2, flags: noScript | adminOnly | setting, run: scriptFlush, summary: "Forgets all scripts."},
			{name: "kill", arity: 2, flags: noScript | noMulti, run: scriptKill, summary: "Stops the running scripts that have not written yet."},
		}},
	},
}

// scripts is the kept scripts, as a catalog of the store, and the ones that are running.
type scripts struct {
	*script.Cache
	// changing keeps the cache and the change feed in step.
	changing sync.Mutex
	loaded   map[string]bool
}

// Restore is for the store.
func (s *scripts) Restore(sha, source []byte) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if source != nil {
		loaded, err := s.Load(source)
		if err == nil {
			s.loaded[loaded.SHA()] = true
		}
		return err
	}
	delete(s.loaded, string(sha))
	s.Unload(string(sha))
	return nil
}

// All is for the store.
func (s *scripts) All(yield func(sha, source []byte) bool) {
	for loaded := range s.Loaded() {
		if !yield([]byte(loaded.SHA()), []byte(loaded.Source())) {
			return
		}
	}
}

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

// scriptKeys splits the arguments of EVAL.
func scriptKeys(args [][]byte) (keys, argv [][]byte, err error) {
	n, err := parseInt(args[2])
	switch rest := args[3:]; {
	case err != nil:
		return nil, nil, err
	case n > int64(len(rest)):
		return nil, nil, replyError("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return nil, nil, replyError("ERR Number of keys can't be negative")
	default:
		return rest[:n], rest[n:], nil
	}
}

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

const errNoScript replyError = "NOSCRIPT No matching script. Please use EVAL."

func (c *call) findScript(bySHA bool) (*script.Script, error) {
	if !bySHA {
		program, err := c.host.scripts.Eval(c.args[1])
		if err != nil {
			return nil, replyError(err.Error())
		}
		return program, nil
	}
	if program := c.host.scripts.Find(c.args[1]); program != nil {
		return program, nil
	}
	return nil, errNoScript
}

// argsForOwner returns a command's arguments as another node needs them. Only loaded scripts are on every node, so this one
// keeps the source of an EVAL that it forwards, and sends that in place of its digest.
func (s *scripts) argsForOwner(p *pending) [][]byte {
	if p.command.flags&runsScript == 0 {
		return p.args
	}
	suffix, bySHA := strings.CutPrefix(p.command.name, "evalsha")
	if !bySHA {
		_, _ = s.Eval(p.args[1]) // the owner reports a script that does not compile
		return p.args
	}
	program := s.Find(p.args[1])
	if program == nil || s.isLoaded(program.SHA()) {
		return p.args
	}
	return append([][]byte{[]byte("eval" + suffix), []byte(program.Source())}, p.args[2:]...)
}

func (s *scripts) isLoaded(sha string) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.loaded[sha]
}

func eval(bySHA, readOnly bool) func(*call) error {
	return func(c *call) (err error) {
		const shaSize = 40
		if bySHA && len(c.args[1]) != shaSize {
			return errNoScript
		}
		if c.spareRun == nil {
			c.spareRun = &scriptRun{call: c}
			c.spareRun.runner.Log = c.logForScript
		}
		r := c.spareRun
		if r.keys, r.argv, err = scriptKeys(c.args); err != nil {
			return err
		}
		if r.program, err = c.findScript(bySHA); err != nil {
			return err
		}
		flags := r.program.Flags()
		if readOnly && flags.Has(script.HasShebang) && !flags.Has(script.NoWrites) {
			return replyError("ERR Can not execute a script with write flag using *_ro command.")
		}
		if r.readOnly = readOnly || flags.Has(script.NoWrites); c.atomic {
			return r.run()
		}
		return r.runAtomically()
	}
}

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
		if shards = engine.ShardSet(needed); attempt == maxExtensions {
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
	if p.args = args; p.command.keys.first > 0 {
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

// logForScript shows the levels that Redis shows by default, cut short and at a bounded pace.
func (c *call) logForScript(level script.LogLevel, line string) {
	const maxLine = 1 << 10
	if level < script.LogNotice {
		return
	}
	first, logged := int64(c.at.Mono/limiter.Second)*maxScriptLines, c.host.scriptLogged.Load()
	if logged < first+maxScriptLines && c.host.scriptLogged.CompareAndSwap(logged, max(logged, first)+1) {
		c.host.Log.Info("a script logged", slog.String("text", line[:min(len(line), maxLine)]))
	}
}

func scriptLoad(c *call) error {
	s := &c.host.scripts
	s.changing.Lock()
	defer s.changing.Unlock()
	loaded, err := s.Load(c.args[2])
	if err != nil {
		return replyError(err.Error())
	}
	if !s.loaded[loaded.SHA()] {
		s.loaded[loaded.SHA()] = true
		c.store.Note(engine.ScriptCatalog, []byte(loaded.SHA()), append([]byte{}, c.args[2]...))
	}
	// A full disk must not stop clients that load their scripts at each start, so a failure is not theirs.
	c.out.String(loaded.SHA())
	c.awaitsDisk = c.waitsForDisk()
	return nil
}

func scriptExists(c *call) error {
	c.out.Array(len(c.args) - 2)
	for _, sha := range c.args[2:] {
		c.out.Int(oneIf(c.host.scripts.Find(sha) != nil))
	}
	return nil
}

func scriptFlush(c *call) error {
	if len(c.args) > 3 || len(c.args) == 3 && !is(c.args[2], "sync") && !is(c.args[2], "async") {
		return replyError("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	s := &c.host.scripts
	s.changing.Lock()
	defer s.changing.Unlock()
	for sha := range s.loaded {
		c.store.Note(engine.ScriptCatalog, []byte(sha), nil)
	}
	clear(s.loaded)
	s.Flush()
	return c.okUnless(nil)
}

func scriptKill(c *call) error {
	var found [writing + 1]bool
	for _, s := range c.host.clients.list() {
		phase := s.running.phase.Load()
		if found[phase] = true; phase == reading {
			s.running.killed.Store(true)
		}
	}
	switch {
	case found[reading]:
		return c.okUnless(nil)
	case found[writing]:
		return replyError("UNKILLABLE the script has written already; it stops by itself at its limit of about a second")
	}
	return replyError("NOTBUSY No scripts in execution right now.")
}
