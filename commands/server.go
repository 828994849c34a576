package commands

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

var serverFamily = family{
	group: "server", title: "Server",
	commands: []*command{
		{name: "info", syntax: "[section ...]", arity: -1, flags: whileLoading | roams, run: info,
			summary: "Describes the server.", notes: "The `limits` section has the mode and the counts of decisions."},
		{name: "time", arity: 1, flags: whileLoading | fast, run: serverTime,
			summary: "Gives the Unix time, as seconds and microseconds."},
		{name: "dbsize", arity: 1, flags: reads | fast | locksAll, run: dbSize,
			summary: "Counts the database's keys.", notes: "A key can be counted for about a second after it has expired."},
		{name: "flushdb", syntax: "[ASYNC|SYNC]", arity: -1, flags: writes | adminOnly | locksAll, run: flushDB,
			summary: "Deletes the database's keys and ids.", notes: "Policies stay."},
		{name: "flushall", syntax: "[ASYNC|SYNC]", arity: -1, flags: writes | adminOnly | locksAll, run: flushAll,
			summary: "Deletes the keys and ids of all databases.", notes: "Policies stay."},
		&configCommand,
		&commandCommand,
		&slowLogCommand,
		{name: "shutdown", syntax: "[NOSAVE|SAVE] [NOW] [FORCE]", arity: -1, flags: adminOnly | noScript | noMulti | whileLoading, run: shutdown,
			summary: "Stops the server, as SIGTERM does.", notes: "`NOSAVE` leaves out the last snapshot."},
	},
}

func serverTime(c *call) error {
	wall := c.now().Wall
	c.out.Array(2)
	c.out.Bulk(c.intText(int64(wall / limiter.Second)))
	c.out.Bulk(c.intText(int64(wall % limiter.Second)))
	return nil
}

func dbSize(c *call) error {
	if err := c.host.checkOwnShards(); err != nil {
		return err
	}
	c.out.Int(int64(c.tx.Size(c.db, c.host.ownShards())))
	return nil
}

func (c *call) flush(first, end int) error {
	if len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "sync") && !is(c.args[1], "async") {
		return errSyntax
	}
	if err := c.host.checkOwnShards(); err != nil {
		return err
	}
	for db := first; db < end; db++ {
		c.tx.Flush(db)
	}
	return c.okUnless(nil)
}

func flushDB(c *call) error  { return c.flush(c.db, c.db+1) }
func flushAll(c *call) error { return c.flush(0, engine.Databases) }

// shutdown writes no reply: as with Redis, the closed connection is the answer.
func shutdown(c *call) error {
	var save, noSave bool
	for _, arg := range c.args[1:] {
		switch {
		case is(arg, "save"):
			save = true
		case is(arg, "nosave"):
			noSave = true
		case is(arg, "abort") && len(c.args) == 2:
			return replyError("ERR No shutdown in progress.")
		case !is(arg, "now") && !is(arg, "force"):
			return errSyntax
		}
	}
	if save && noSave {
		return errSyntax
	}
	c.host.Log.Info("a client asked for a shutdown", "client", c.peer.Addr)
	c.closing = true
	c.host.Shutdown(!noSave)
	return nil
}
