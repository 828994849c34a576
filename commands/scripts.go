package commands

import (
	"limitd/commands/script"
	"limitd/engine"
)

const (
	scriptArguments = " numkeys [key ...] [argument ...]"
	evalFlags       = noScript | locksItself | roams | runsScript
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
		r.runner.Budget = c.store.Budget()
		if r.keys, r.argv, err = scriptKeys(c.args); err != nil {
			return err
		}
		if r.program, err = c.findScript(bySHA); err != nil {
			return err
		}
		flags := r.program.Flags()
		if c.host.Cluster != nil && flags.Has(script.NoCluster) {
			return replyError("ERR Can not run script on cluster, 'no-cluster' flag is set.")
		}
		if readOnly && flags.Has(script.HasShebang) && !flags.Has(script.NoWrites) {
			return replyError("ERR Can not execute a script with write flag using *_ro command.")
		}
		r.readOnly = readOnly || flags.Has(script.NoWrites)
		if c.atomic {
			return r.run()
		}
		return r.runAtomically()
	}
}

func scriptLoad(c *call) error {
	s := &c.host.scripts
	if err := s.AdmitLoad(c.args[2]); err != nil && !c.isExecutor {
		return err
	}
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
		found[phase] = true
		if phase == reading {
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
