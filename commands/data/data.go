// Package data is the Redis commands on keys, strings, hashes, sorted sets and lists that rate limiters use.
package data

import (
	"limitd/commands"
	"limitd/engine"
)

// Families is this package's part of the command table.
var Families = []*commands.Family{keyFamily, stringFamily, hashFamily, sortedSetFamily, listFamily}

// keyed returns the row of a command that locks the keys which its syntax starts with.
func keyed(name, syntax string, flags commands.Flags, run commands.Handler, summary string) *commands.Command {
	return &commands.Command{Name: name, Syntax: syntax, Locks: commands.KeyLocks, Flags: flags, Run: run, Summary: summary}
}

// open opens the first key, which must have that type or not exist.
func open(c *commands.Call, t engine.Type) (*engine.Item, error) { return c.Tx.OpenAs(c.DB, &c.Key, t) }

// as makes a command of one that has nothing to check before it opens its key.
func as(t engine.Type, run func(*commands.Call, *engine.Item) error) commands.Handler {
	return func(c *commands.Call) error {
		it, err := open(c, t)
		if err != nil {
			return err
		}
		return run(c, it)
	}
}
