package admin

import (
	"slices"

	"limitd/commands"
)

var slowLogCommand = commands.Command{
	Name: "slowlog", Summary: "Keeps the commands that took long.",
	Subcommands: []*commands.Command{
		{Name: "get", Syntax: "[count]", Locks: commands.NoLocks, Flags: commands.WhileLoading, Run: slowLogGet,
			Summary: "Gives the newest slow commands.",
			Notes:   "Commands that take constant time are timed only as a sample, unless `slowlog-log-slower-than` is below its default of 10000."},
		lockFree("len", "", commands.WhileLoading, slowLogLen, "Counts the entries."),
		lockFree("reset", "", commands.AdminOnly|commands.WhileLoading, slowLogReset, "Empties the log."),
	},
}

func slowLogGet(c *commands.Call) (err error) {
	count := int64(10)
	if len(c.Args) > 3 {
		return commands.Errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try SLOWLOG HELP.", commands.Echo(c.Args[1]))
	}
	if len(c.Args) == 3 {
		count, err = commands.ParseInt(c.Args[2])
		if err != nil || count < -1 {
			return commands.Error("ERR count should be greater than or equal to -1")
		}
	}
	entries := c.Host.SlowLog.Entries()
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[len(entries)-int(count):]
	}
	c.Out.Array(len(entries))
	for _, e := range slices.Backward(entries) {
		c.Out.Array(6)
		c.Out.Int(e.ID)
		c.Out.Int(e.UnixSeconds)
		c.Out.Int(e.Micros)
		c.Out.Strings(e.Args...)
		c.Out.String(e.Addr)
		c.Out.String(e.ClientName)
	}
	return nil
}

func slowLogLen(c *commands.Call) error {
	c.Out.Int(int64(len(c.Host.SlowLog.Entries())))
	return nil
}

func slowLogReset(c *commands.Call) error {
	c.Host.SlowLog.Reset()
	return c.OK()
}
