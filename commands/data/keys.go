package data

import (
	"bytes"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/backend"
)

const (
	expireOptions = " [NX|XX|GT|LT]"

	errLimiterTimes commands.Error = "WRONGTYPE a limiter key expires by itself, when its limits are as new; DEL resets it"
)

var keyFamily = &commands.Family{
	Group: "generic", Category: "keyspace", Title: "Keys",
	Notes: "A limiter key exists from its first charge until all of its limits are as new, and its type is `limiter`. " +
		"Its expiry follows from its limits. So `PERSIST` and the `EXPIRE` commands give `WRONGTYPE` on it, except " +
		"that a time in the past deletes it.",
	Commands: []*commands.Command{
		{Name: "del", Syntax: "key ...", Locks: commands.KeyLocks, Flags: commands.Writes, Run: del,
			RunApart: sumApart, Effects: deletesKeys,
			Summary: "Deletes keys, which resets their limits and forgets their ids."},
		{Name: "unlink", Syntax: "key ...", Locks: commands.KeyLocks, Flags: fastWrite, Run: del,
			RunApart: sumApart, Effects: deletesKeys,
			Summary: "Does the same as DEL."},
		{Name: "exists", Syntax: "key ...", Locks: commands.KeyLocks, Flags: fastRead, Run: exists, RunApart: sumApart,
			Summary: "Counts the keys that exist."},
		keyed("type", "key", fastRead, keyType, "Gives a key's type."),
		{Name: "rename", Syntax: "key newkey", Locks: commands.KeyLocks, Flags: commands.Writes, Run: rename, Effects: deletesKeys,
			Summary: "Moves a value to another key, in place of what was there."},
		{Name: "scan", Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Locks: commands.OwnLocks, Flags: commands.Reads, Run: scan,
			Summary: "Goes through the keys, some at a time.",
			Notes:   "A key that exists throughout comes exactly once. A call can give a few hundred keys more than `COUNT`."},
		{Name: "keys", Syntax: "pattern", Locks: commands.OwnLocks, Flags: commands.Reads, Run: keys,
			Summary: "Lists the keys that match a pattern.",
			Notes:   "Other clients are served meanwhile, so a key that comes or goes during the call may be listed or not."},
		keyed("ttl", "key", fastRead, timeToLive(seconds), "Gives the seconds until a key expires."),
		keyed("pttl", "key", fastRead, timeToLive(milliseconds), "Gives the milliseconds until a key expires."),
		keyed("expiretime", "key", fastRead, timeToLive(unixSeconds), "Gives the Unix time in seconds at which a key expires."),
		keyed("pexpiretime", "key", fastRead, timeToLive(unixMilliseconds), "Gives the Unix time in milliseconds at which a key expires."),
		keyed("expire", "key seconds"+expireOptions, fastWrite, expire(seconds), "Makes a key expire after some seconds."),
		keyed("pexpire", "key milliseconds"+expireOptions, fastWrite, expire(milliseconds), "Makes a key expire after some milliseconds."),
		keyed("expireat", "key unix-time-seconds"+expireOptions, fastWrite, expire(unixSeconds), "Makes a key expire at a Unix time in seconds."),
		keyed("pexpireat", "key unix-time-milliseconds"+expireOptions, fastWrite, expire(unixMilliseconds), "Makes a key expire at a Unix time in milliseconds."),
		keyed("persist", "key", fastWrite, removeExpiry, "Removes a key's expiry."),
	},
}

func del(c *commands.Call) error {
	var deleted int64
	for i := range c.Keys {
		deleted += commands.OneIf(c.Tx.Delete(c.DB, &c.Keys[i]))
	}
	return c.Int(deleted)
}

// sumApart adds up the replies for each key by itself.
func sumApart(c *commands.Call) error {
	var sum int64
	err := c.ForEachKey(c.Args[0], func(_ *engine.Key, reply []byte) error {
		sum += commands.IntIn(reply)
		return nil
	})
	c.Out.Int(sum)
	return err
}

func deletesKeys(c *commands.Call, effects *backend.Effects) {
	for _, name := range c.Args[1:] {
		effects.Deleted = append(effects.Deleted, bytes.Clone(name))
	}
}

func exists(c *commands.Call) error {
	var found int64
	for i := range c.Keys {
		found += commands.OneIf(c.Tx.Open(c.DB, &c.Keys[i]).Type != engine.None)
	}
	return c.Int(found)
}

func keyType(c *commands.Call) error {
	c.Out.Status(c.Tx.Open(c.DB, &c.Key).Type.String())
	return nil
}

func rename(c *commands.Call) error { return c.OKUnless(c.Tx.Rename(c.DB, &c.Keys[0], &c.Keys[1])) }

func timeToLive(form timeForm) commands.Handler {
	return func(c *commands.Call) error {
		it := c.Tx.Open(c.DB, &c.Key)
		millis := int64(it.Expiry) - unixMillis(c)*commands.OneIf(!form.unix)
		switch {
		case it.Type == engine.None:
			return c.Int(-2)
		case it.Expiry == engine.NoExpiry:
			return c.Int(-1)
		case it.Type == engine.Limiter && !form.unix:
			millis = it.TimeLeft().CeilTo(limiter.Millisecond)
		}
		return c.Int(int64(uint64(millis+form.millis/2) / uint64(form.millis)))
	}
}

// conditions is the options that EXPIRE and ZADD share.
type conditions struct{ nx, xx, gt, lt bool }

// take says whether arg is one of them.
func (when *conditions) take(arg []byte) bool {
	switch {
	case commands.Is(arg, "nx"):
		when.nx = true
	case commands.Is(arg, "xx"):
		when.xx = true
	case commands.Is(arg, "gt"):
		when.gt = true
	case commands.Is(arg, "lt"):
		when.lt = true
	default:
		return false
	}
	return true
}

func parseExpireCondition(args [][]byte) (when conditions, err error) {
	for _, arg := range args {
		if !when.take(arg) {
			return when, commands.Errorf("ERR Unsupported option %s", commands.Echo(arg))
		}
	}
	if when.nx && (when.xx || when.gt || when.lt) {
		return when, commands.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	}
	if when.gt && when.lt {
		return when, commands.Error("ERR GT and LT options at the same time are not compatible")
	}
	return when, nil
}

func expire(form timeForm) commands.Handler {
	return func(c *commands.Call) error {
		when, err := parseExpireCondition(c.Args[3:])
		if err != nil {
			return err
		}
		at, err := form.parse(c, c.Args[2])
		if err != nil {
			return err
		}
		it := c.Tx.Open(c.DB, &c.Key)
		current, expires := int64(it.Expiry), it.Expiry != engine.NoExpiry
		switch {
		case it.Type == engine.None, when.nx && expires, when.xx && !expires,
			when.gt && (!expires || at <= current), when.lt && expires && at >= current:
			return c.Int(0)
		case at <= unixMillis(c):
			c.Tx.Delete(c.DB, &c.Key)
		case it.Type == engine.Limiter:
			return errLimiterTimes
		default:
			it.SetExpiry(engine.Expiry(at))
		}
		return c.Int(1)
	}
}

func removeExpiry(c *commands.Call) error {
	it := c.Tx.Open(c.DB, &c.Key)
	if it.Type == engine.Limiter {
		return errLimiterTimes
	}
	c.Out.Int(commands.OneIf(it.Expiry != engine.NoExpiry))
	if it.Expiry != engine.NoExpiry {
		it.SetExpiry(engine.NoExpiry)
	}
	return nil
}
