package commands

import (
	"limitd/engine"
)

const (
	expiryOptions = "EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds"
	fastRead      = reads | fast
	fastWrite     = writes | fast
	fastGrowth    = writes | grows | fast
)

var stringFamily = family{
	group: "string", category: "string", title: "Strings",
	commands: []*command{
		{name: "get", syntax: "key", arity: 2, keys: firstKey, flags: fastRead, run: as(engine.String, get), summary: "Gives a string."},
		{name: "set", syntax: "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] [" + expiryOptions + "|KEEPTTL]",
			arity: -3, keys: firstKey, flags: fastGrowth, run: set, summary: "Makes a key a string, whatever it was."},
		{name: "setnx", syntax: "key value", arity: 3, keys: firstKey, flags: fastGrowth, run: setIfAbsent, summary: "Sets a key that does not exist."},
		{name: "setex", syntax: "key seconds value", arity: 4, keys: firstKey, flags: fastGrowth, run: setExpiring(seconds),
			summary: "Sets a key that expires after some seconds."},
		{name: "psetex", syntax: "key milliseconds value", arity: 4, keys: firstKey, flags: fastGrowth, run: setExpiring(milliseconds),
			summary: "Sets a key that expires after some milliseconds."},
		{name: "getset", syntax: "key value", arity: 3, keys: firstKey, flags: fastGrowth, run: as(engine.String, getSet),
			summary: "Sets a string, and gives the old one."},
		{name: "getdel", syntax: "key", arity: 2, keys: firstKey, flags: fastWrite, run: as(engine.String, getDel), summary: "Gives a string, and deletes it."},
		{name: "getex", syntax: "key [" + expiryOptions + "|PERSIST]", arity: -2, keys: firstKey, flags: fastWrite, run: getEx,
			summary: "Gives a string, and changes its expiry."},
		{name: "mget", syntax: "key ...", arity: -2, keys: allKeys, flags: fastRead | splits, run: getMany, summary: "Gives several strings."},
		{name: "mset", syntax: "<key value> ...", arity: -3, keys: keyRange{1, -1, 2}, flags: writes | grows, run: setMany, summary: "Sets several keys at once."},
		{name: "strlen", syntax: "key", arity: 2, keys: firstKey, flags: fastRead, run: as(engine.String, stringLength), summary: "Gives a string's length."},
		{name: "incr", syntax: "key", arity: 2, keys: firstKey, flags: fastGrowth, run: increment(1), summary: "Adds one."},
		{name: "decr", syntax: "key", arity: 2, keys: firstKey, flags: fastGrowth, run: increment(-1), summary: "Subtracts one."},
		{name: "incrby", syntax: "key increment", arity: 3, keys: firstKey, flags: fastGrowth, run: increment(1), summary: "Adds an integer."},
		{name: "decrby", syntax: "key decrement", arity: 3, keys: firstKey, flags: fastGrowth, run: increment(-1), summary: "Subtracts an integer."},
		{name: "incrbyfloat", syntax: "key increment", arity: 3, keys: firstKey, flags: fastGrowth, run: as(engine.String, incrementByFloat),
			summary: "Adds a float."},
		{name: "increx", syntax: "key [BYINT integer|BYFLOAT float] [LBOUND lower] [UBOUND upper] [SATURATE] [" + expiryOptions + "|PERSIST] [ENX]",
			arity: -2, keys: firstKey, flags: fastGrowth, run: incrementWithin, summary: "Adds within bounds, and sets the expiry."},
	},
}

func (c *call) replyString(it *engine.Item) {
	if it.Type == engine.String {
		c.out.Bulk(it.Text)
	} else {
		c.out.Null()
	}
}

func get(c *call, it *engine.Item) error {
	if err := c.admitReply(len(it.Text)); err != nil {
		return err
	}
	c.replyString(it)
	return nil
}

func getSet(c *call, it *engine.Item) error {
	c.replyString(it)
	it.SetText(c.args[2], engine.NoExpiry)
	return nil
}

func getDel(c *call, it *engine.Item) error {
	c.replyString(it)
	if it.Type != engine.None {
		it.Delete()
	}
	return nil
}

func stringLength(c *call, it *engine.Item) error {
	c.out.Int(int64(len(it.Text)))
	return nil
}

func getMany(c *call) error {
	c.out.Array(len(c.keys))
	for i := range c.keys {
		if err := get(c, c.tx.Open(c.db, &c.keys[i])); err != nil {
			return err
		} else if c.replyTooLarge() {
			return errReplyTooLarge
		}
	}
	return nil
}

func setMany(c *call) error {
	if len(c.args)%2 == 0 {
		return wrongArity(c.command)
	}
	for i := range c.keys {
		c.tx.Open(c.db, &c.keys[i]).SetText(c.args[2+2*i], engine.NoExpiry)
	}
	return c.okUnless(nil)
}

func setIfAbsent(c *call) error {
	it := c.tx.Open(c.db, &c.key)
	c.out.Int(oneIf(it.Type == engine.None))
	if it.Type == engine.None {
		it.SetText(c.args[2], engine.NoExpiry)
	}
	return nil
}

func setExpiring(form timeForm) func(*call) error {
	return func(c *call) error {
		expiry, err := (&expiryOption{form, c.args[2]}).parse(c)
		if err == nil {
			c.tx.Open(c.db, &c.key).SetText(c.args[3], expiry)
		}
		return c.okUnless(err)
	}
}

func getEx(c *call) error {
	var option expiryOption
	persists := false
	for args := c.args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "persist") && !option.given():
			persists = true
		case !persists && option.take(args):
			args = args[1:]
		default:
			return errSyntax
		}
	}
	it, err := c.open(engine.String)
	if err != nil {
		return err
	}
	c.replyString(it)
	if it.Type == engine.None {
		return nil
	}
	switch expiry, err := option.parse(c); {
	case err != nil:
		return err
	case c.hasPassed(expiry):
		it.Delete()
	case option.given() || persists && it.Expiry != engine.NoExpiry:
		it.SetExpiry(expiry)
	}
	return nil
}
