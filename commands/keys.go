package commands

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

const expireOptions = " [NX|XX|GT|LT]"

var keyFamily = family{
	group: "generic", category: "keyspace", title: "Keys",
	notes: "A limiter key exists from its first charge until all of its limits are as new, and its type is `limiter`. " +
		"Its expiry follows from its limits. So `PERSIST` and the `EXPIRE` commands give `WRONGTYPE` on it, except " +
		"that a time in the past deletes it.",
	commands: []*command{
		{name: "del", syntax: "key ...", arity: -2, keys: allKeys, flags: writes | splits, run: del,
			summary: "Deletes keys, which resets their limits and forgets their ids."},
		{name: "unlink", syntax: "key ...", arity: -2, keys: allKeys, flags: writes | fast | splits, run: del,
			summary: "Does the same as DEL."},
		{name: "exists", syntax: "key ...", arity: -2, keys: allKeys, flags: reads | fast | splits, run: exists,
			summary: "Counts the keys that exist."},
		{name: "type", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: keyType,
			summary: "Gives a key's type."},
		{name: "rename", syntax: "key newkey", arity: 3, keys: keyRange{1, 2, 1}, flags: writes, run: rename,
			summary: "Moves a value to another key, in place of what was there."},
		{name: "scan", syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", arity: -2, flags: reads | roams, run: scan,
			summary: "Goes through the keys, some at a time.",
			notes:   "A key that exists throughout comes exactly once. A call can give a few hundred keys more than `COUNT`."},
		{name: "keys", syntax: "pattern", arity: 2, flags: reads | roams, run: keys,
			summary: "Lists the keys that match a pattern.",
			notes:   "Other clients are served meanwhile, so a key that comes or goes during the call may be listed or not."},
		{name: "ttl", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: timeToLive(seconds),
			summary: "Gives the seconds until a key expires."},
		{name: "pttl", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: timeToLive(milliseconds),
			summary: "Gives the milliseconds until a key expires."},
		{name: "expiretime", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: timeToLive(unixSeconds),
			summary: "Gives the Unix time in seconds at which a key expires."},
		{name: "pexpiretime", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: timeToLive(unixMilliseconds),
			summary: "Gives the Unix time in milliseconds at which a key expires."},
		{name: "expire", syntax: "key seconds" + expireOptions, arity: -3, keys: firstKey, flags: writes | fast, run: expire(seconds),
			summary: "Makes a key expire after some seconds."},
		{name: "pexpire", syntax: "key milliseconds" + expireOptions, arity: -3, keys: firstKey, flags: writes | fast, run: expire(milliseconds),
			summary: "Makes a key expire after some milliseconds."},
		{name: "expireat", syntax: "key unix-time-seconds" + expireOptions, arity: -3, keys: firstKey, flags: writes | fast, run: expire(unixSeconds),
			summary: "Makes a key expire at a Unix time in seconds."},
		{name: "pexpireat", syntax: "key unix-time-milliseconds" + expireOptions, arity: -3, keys: firstKey, flags: writes | fast, run: expire(unixMilliseconds),
			summary: "Makes a key expire at a Unix time in milliseconds."},
		{name: "persist", syntax: "key", arity: 2, keys: firstKey, flags: writes | fast, run: removeExpiry,
			summary: "Removes a key's expiry."},
	},
}

func del(c *call) error {
	var deleted int64
	for i := range c.keys {
		deleted += oneIf(c.tx.Delete(c.db, &c.keys[i]))
	}
	c.out.Int(deleted)
	return nil
}

func exists(c *call) error {
	var found int64
	for i := range c.keys {
		found += oneIf(c.tx.Open(c.db, &c.keys[i]).Type != engine.None)
	}
	c.out.Int(found)
	return nil
}

func keyType(c *call) error {
	c.out.Status(c.tx.Open(c.db, &c.key).Type.String())
	return nil
}

func rename(c *call) error { return c.okUnless(c.tx.Rename(c.db, &c.keys[0], &c.keys[1])) }

func timeToLive(form timeForm) func(*call) error {
	return func(c *call) error {
		it := c.tx.Open(c.db, &c.key)
		millis := int64(it.Expiry) - c.unixMillis()*oneIf(!form.unix)
		switch {
		case it.Type == engine.None:
			c.out.Int(-2)
			return nil
		case it.Expiry == engine.NoExpiry:
			c.out.Int(-1)
			return nil
		case it.Type == engine.Limiter && !form.unix:
			millis = it.TimeLeft().CeilTo(limiter.Millisecond)
		}
		c.out.Int(int64(uint64(millis+form.millis/2) / uint64(form.millis)))
		return nil
	}
}

// expireCondition is the options of EXPIRE.
type expireCondition struct{ nx, xx, gt, lt bool }

func parseExpireCondition(args [][]byte) (when expireCondition, err error) {
	for _, arg := range args {
		switch {
		case is(arg, "nx"):
			when.nx = true
		case is(arg, "xx"):
			when.xx = true
		case is(arg, "gt"):
			when.gt = true
		case is(arg, "lt"):
			when.lt = true
		default:
			return when, errorf("ERR Unsupported option %s", echo(arg, maxEcho))
		}
	}
	if when.nx && (when.xx || when.gt || when.lt) {
		return when, replyError("ERR NX and XX, GT or LT options at the same time are not compatible")
	}
	if when.gt && when.lt {
		return when, replyError("ERR GT and LT options at the same time are not compatible")
	}
	return when, nil
}

func expire(form timeForm) func(*call) error {
	return func(c *call) error {
		when, err := parseExpireCondition(c.args[3:])
		if err != nil {
			return err
		}
		at, err := form.parse(c, c.args[2])
		if err != nil {
			return err
		}
		it := c.tx.Open(c.db, &c.key)
		current, expires := int64(it.Expiry), it.Expiry != engine.NoExpiry
		switch {
		case it.Type == engine.None, when.nx && expires, when.xx && !expires,
			when.gt && (!expires || at <= current), when.lt && expires && at >= current:
			c.out.Int(0)
			return nil
		case at <= c.unixMillis():
			c.tx.Delete(c.db, &c.key)
		case it.Type == engine.Limiter:
			return errLimiterTimes
		default:
			it.SetExpiry(engine.Expiry(at))
		}
		c.out.Int(1)
		return nil
	}
}

func removeExpiry(c *call) error {
	it := c.tx.Open(c.db, &c.key)
	if it.Type == engine.Limiter {
		return errLimiterTimes
	}
	c.out.Int(oneIf(it.Expiry != engine.NoExpiry))
	if it.Expiry != engine.NoExpiry {
		it.SetExpiry(engine.NoExpiry)
	}
	return nil
}
