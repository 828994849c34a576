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
	slices.Reverse(entries)
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[:count]
	}
	return c.Reply(entries)
}

func slowLogLen(c *commands.Call) error {
	return c.Int(len(c.Host.SlowLog.Entries()))
}

func slowLogReset(c *commands.Call) error {
	c.Host.SlowLog.Reset()
	return c.OK()
}
