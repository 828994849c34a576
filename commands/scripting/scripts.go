// Package scripting is the commands that run and manage Lua scripts.
package scripting

import (
	"crypto/sha1"
	"fmt"
	"strings"

	"limitd/commands"
	"limitd/commands/script"
	"limitd/replication/backend"
)

// Family is this package's part of the command table.
var Family = &commands.Family{
	Group: "scripting", Category: "scripting", Title: "Scripts",
	Notes: "[Scripts](scripts.md) gives the language, the libraries and the limits.",
	Commands: []*commands.Command{
		evalCommand("eval", "Runs a Lua script atomically."),
		evalCommand("evalsha", "Runs a script by its digest."),
		evalCommand("eval_ro", "Runs a script that only reads."),
		evalCommand("evalsha_ro", "Runs a script that only reads, by its digest."),
		{Name: "script", Summary: "Manages scripts.", Subcommands: []*commands.Command{
			{Name: "load", Syntax: "script", Locks: commands.NoLocks, Flags: commands.NoScript | commands.Setting, Run: scriptLoad,
				Summary: "Keeps a script, and gives its digest.",
				Notes:   "With `--data-dir`, it is on disk before the reply, unless the disk is failing."},
			{Name: "exists", Syntax: "sha1 ...", Locks: commands.NoLocks, Flags: commands.NoScript | commands.Shared, Run: scriptExists,
				Summary: "Says which scripts are kept."},
			{Name: "flush", Syntax: "[ASYNC|SYNC]", Locks: commands.NoLocks, Flags: commands.NoScript | commands.AdminOnly | commands.Setting,
				Run: scriptFlush, Summary: "Forgets all scripts."},
			{Name: "kill", Locks: commands.Unlocked, Flags: commands.Shared, Run: scriptKill,
				Summary: "Stops the running scripts that have not written yet."},
		}},
	},
}

// evalCommand returns the row of EVAL or one of its kin, whose name says how it differs.
func evalCommand(name, summary string) *commands.Command {
	suffix, bySHA := strings.CutPrefix(name, "evalsha")
	readOnly := strings.HasSuffix(name, "_ro")
	row := &commands.Command{
		Name: name, Summary: summary, Syntax: "script numkeys [key ...] [argument ...]",
		Locks: commands.OwnLocks, Flags: commands.NoScript | commands.RunsScript, FindKeys: declaredKeys, ForOwner: keepSource,
		Run: func(c *commands.Call) error { return eval(c, bySHA, readOnly) },
	}
	if bySHA {
		row.Syntax = strings.Replace(row.Syntax, "script", "sha1", 1)
		row.ForOwner = sendSource("eval" + suffix)
	}
	if readOnly {
		row.Flags |= commands.Reads
	}
	return row
}

// keepSource keeps the script of an EVAL that goes to its owner, for sendSource.
func keepSource(h *commands.Host, args [][]byte) [][]byte {
	_, _ = h.Scripts.Eval(args[1]) // the owner reports a script that does not compile
	return args
}

// sendSource sends the owner a script in place of its digest, since only loaded scripts are on every node.
func sendSource(command string) func(*commands.Host, [][]byte) [][]byte {
	return func(h *commands.Host, args [][]byte) [][]byte {
		program := h.Scripts.Find(args[1])
		if program == nil || h.Scripts.IsLoaded(program.SHA()) {
			return args
		}
		return append([][]byte{[]byte(command), []byte(program.Source())}, args[2:]...)
	}
}

// splitArguments splits those of EVAL.
func splitArguments(args [][]byte) (keys, argv [][]byte, err error) {
	n, err := commands.ParseInt(args[2])
	switch rest := args[3:]; {
	case err != nil:
		return nil, nil, err
	case n > int64(len(rest)):
		return nil, nil, commands.Error("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return nil, nil, commands.Error("ERR Number of keys can't be negative")
	default:
		return rest[:n], rest[n:], nil
	}
}

func declaredKeys(c *commands.Call) [][]byte {
	keys, _, _ := splitArguments(c.Args) // eval reports the error
	return keys
}

const errNoScript commands.Error = "NOSCRIPT No matching script. Please use EVAL."

func findScript(c *commands.Call, bySHA bool) (*script.Script, error) {
	if !bySHA {
		program, err := c.Host.Scripts.Eval(c.Args[1])
		if err != nil {
			return nil, commands.Error(err.Error())
		}
		return program, nil
	}
	if program := c.Host.Scripts.Find(c.Args[1]); program != nil {
		return program, nil
	}
	return nil, errNoScript
}

func eval(c *commands.Call, bySHA, readOnly bool) (err error) {
	if bySHA && len(c.Args[1]) != 2*sha1.Size {
		return errNoScript
	}
	r := runOf(c)
	if r.keys, r.argv, err = splitArguments(c.Args); err != nil {
		return err
	}
	if r.program, err = findScript(c, bySHA); err != nil {
		return err
	}
	flags := r.program.Flags()
	r.oneSlot = c.Host.Backend.Check(backend.AnyKeys) != nil
	if r.oneSlot && flags.Has(script.NoCluster) {
		return commands.Error("ERR Can not run script on cluster, 'no-cluster' flag is set.")
	}
	if readOnly && flags.Has(script.HasShebang) && !flags.Has(script.NoWrites) {
		return commands.Error("ERR Can not execute a script with write flag using *_ro command.")
	}
	r.readOnly = readOnly || flags.Has(script.NoWrites)
	if c.Atomic() {
		return r.run()
	}
	return runAtomically(c)
}

func scriptLoad(c *commands.Call) error {
	// Once the nodes have agreed on a script, none may refuse it for want of memory. So the one that is asked does.
	if err := c.Host.Scripts.AdmitLoad(c.Args[2]); err != nil {
		return err
	}
	return c.Change(backend.Change{Kind: backend.LoadScript, Text: c.Args[2]}, func(c *commands.Call, change *backend.Change, _ backend.Outcome) {
		c.Out.String(fmt.Sprintf("%x", sha1.Sum(change.Text)))
	})
}

func scriptExists(c *commands.Call) error {
	c.Out.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		c.Out.Int(commands.OneIf(c.Host.Scripts.Find(sha) != nil))
	}
	return nil
}

func scriptFlush(c *commands.Call) error {
	if !commands.NoneOrOneOf(c.Args[2:], "sync", "async") {
		return commands.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	return c.Change(backend.Change{Kind: backend.FlushScripts}, commands.ReplyOK)
}

func scriptKill(c *commands.Call) error {
	var killed, unkillable bool
	for _, s := range c.Host.Sessions() {
		switch s.Script.Phase.Load() {
		case writing:
			unkillable = true
		case reading:
			s.Script.Killed.Store(true)
			killed = true
		}
	}
	switch {
	case killed:
		return c.OK()
	case unkillable:
		return commands.Error("UNKILLABLE the script has written already; it stops by itself at its limit of about a second")
	}
	return commands.Error("NOTBUSY No scripts in execution right now.")
}
