package limits

import (
	"limitd/commands"
	"limitd/engine/limiter"
)

const defaultDeniedShown = 10

var topDeniedCommand = commands.Command{
	Name: "topdenied", Syntax: "[count]", Locks: commands.AllLocks, Flags: commands.AdminOnly | commands.NoScript, Run: topDenied,
	Summary: "Lists the keys that were denied most in the last five minutes, by default ten.",
	Notes: "Each is a map of `key` (its first 128 bytes), `db`, `policy` (null for none), `limit`, `result` (`denied` or " +
		"`shadow_denied`), `count` and `idle_ms`. [Monitoring](monitoring.md#the-most-denied-keys) says how exact the counts are.",
}

func topDenied(c *commands.Call) (err error) {
	most := int64(defaultDeniedShown)
	if len(c.Args) > 2 {
		return commands.WrongArity(c.Command)
	} else if len(c.Args) == 2 {
		if most, err = limiter.ParseCount("count", c.Args[1]); err != nil {
			return err
		}
	}
	keys := c.Host.Decider.MostDenied(&c.Tx)
	keys = keys[:min(int64(len(keys)), most)]
	c.Out.Array(len(keys))
	for _, k := range keys {
		c.Out.Map(7)
		c.Out.StringField("key", k.Key)
		c.Out.IntField("db", int64(k.DB))
		writePolicy(c.Out, k.Policy)
		c.Out.StringField("limit", k.Limit.Text())
		c.Out.StringField("result", k.Result.String())
		c.Out.IntField("count", k.Count)
		c.Out.IntField("idle_ms", k.Idle.CeilTo(limiter.Millisecond))
	}
	return nil
}
