package admin

import (
	"strconv"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/backend"
)

var serverFamily = &commands.Family{
	Group: "server", Title: "Server",
	Commands: []*commands.Command{
		{Name: "info", Syntax: "[section ...]", Locks: commands.OwnLocks, Flags: commands.WhileLoading, Run: info,
			Summary: "Describes the server.", Notes: "The `limits` section has the mode and the counts of decisions."},
		lockFree("time", "", commands.WhileLoading|commands.Fast, serverTime, "Gives the Unix time, as seconds and microseconds."),
		{Name: "dbsize", Locks: commands.AllLocks, Flags: commands.Reads | commands.Fast, Run: dbSize,
			Summary: "Counts the database's keys.", Notes: "A key can be counted for about a second after it has expired."},
		{Name: "flushdb", Syntax: "[ASYNC|SYNC]", Locks: commands.AllLocks, Flags: commands.Writes | commands.AdminOnly, Run: flushDB,
			Effects: func(c *commands.Call, e *backend.Effects) { e.Flushed |= 1 << c.DB },
			Summary: "Deletes the database's keys and ids.", Notes: "Policies stay."},
		{Name: "flushall", Syntax: "[ASYNC|SYNC]", Locks: commands.AllLocks, Flags: commands.Writes | commands.AdminOnly, Run: flushAll,
			Effects: func(_ *commands.Call, e *backend.Effects) { e.Flushed = 1<<engine.Databases - 1 },
			Summary: "Deletes the keys and ids of all databases.", Notes: "Policies stay."},
		&configCommand,
		&commandCommand,
		&slowLogCommand,
		{Name: "shutdown", Syntax: "[NOSAVE|SAVE] [NOW] [FORCE]", Locks: commands.Unlocked, Flags: commands.AdminOnly | commands.WhileLoading, Run: shutdown,
			Summary: "Stops the server, as SIGTERM does.", Notes: "`NOSAVE` leaves out the last snapshot."},
	},
}

func serverTime(c *commands.Call) error {
	wall := c.Now().Wall
	c.Out.Array(2)
	c.Out.Bulk(strconv.AppendInt(c.Digits[:0], int64(wall/limiter.Second), 10))
	c.Out.Bulk(strconv.AppendInt(c.Digits[:0], int64(wall%limiter.Second), 10))
	return nil
}

func dbSize(c *commands.Call) error {
	covered, err := c.Host.Backend.Keyspace()
	if err != nil {
		return err
	}
	return c.Int(c.Tx.Size(c.DB, covered))
}

func flush(c *commands.Call, first, end int) error {
	if !commands.NoneOrOneOf(c.Args[1:], "sync", "async") {
		return commands.ErrSyntax
	}
	if _, err := c.Host.Backend.Keyspace(); err != nil {
		return err
	}
	for db := first; db < end; db++ {
		c.Tx.Flush(db)
	}
	return c.OK()
}

func flushDB(c *commands.Call) error  { return flush(c, c.DB, c.DB+1) }
func flushAll(c *commands.Call) error { return flush(c, 0, engine.Databases) }

// shutdown writes no reply: as with Redis, the closed connection is the answer.
func shutdown(c *commands.Call) error {
	var save, noSave bool
	for _, arg := range c.Args[1:] {
		switch {
		case commands.Is(arg, "save"):
			save = true
		case commands.Is(arg, "nosave"):
			noSave = true
		case commands.Is(arg, "abort") && len(c.Args) == 2:
			return commands.Error("ERR No shutdown in progress.")
		case !commands.Is(arg, "now") && !commands.Is(arg, "force"):
			return commands.ErrSyntax
		}
	}
	if save && noSave {
		return commands.ErrSyntax
	}
	c.Host.Log.Info("a client asked for a shutdown", "client", c.Peer.Addr)
	c.Quit(nil)
	c.Host.Shutdown(!noSave)
	return nil
}
