package commands

import "limitd/engine/limiter"

const defaultDeniedShown = 10

var topDeniedCommand = command{
	name: "topdenied", syntax: "[count]", arity: -1, flags: adminOnly | noScript | locksAll, run: topDenied,
	summary: "Lists the keys that were denied most in the last five minutes, by default ten.",
	notes: "Each is a map of `key` (its first 128 bytes), `db`, `policy` (null for none), `limit`, `result` (`denied` or " +
		"`shadow_denied`), `count` and `idle_ms`. [Monitoring](monitoring.md#the-most-denied-keys) says how exact the counts are.",
}

func topDenied(c *call) (err error) {
	most := int64(defaultDeniedShown)
	if len(c.args) > 2 {
		return wrongArity(c.command)
	} else if len(c.args) == 2 {
		if most, err = limiter.ParseCount("count", c.args[1]); err != nil {
			return err
		}
	}
	keys := c.host.Decider.MostDenied(&c.tx)
	keys = keys[:min(int64(len(keys)), most)]
	c.out.Array(len(keys))
	for _, k := range keys {
		c.out.Map(7)
		c.out.StringField("key", k.Key)
		c.out.IntField("db", int64(k.DB))
		c.out.String("policy")
		if k.Policy == "" {
			c.out.Null()
		} else {
			c.out.String(k.Policy)
		}
		c.out.StringField("limit", k.Limit.Text())
		c.out.StringField("result", k.Result.String())
		c.out.IntField("count", k.Count)
		c.out.IntField("idle_ms", k.Idle.CeilTo(limiter.Millisecond))
	}
	return nil
}
