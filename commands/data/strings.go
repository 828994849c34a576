package data

import (
	"limitd/commands"
	"limitd/engine"
)

const (
	expiryOptions = "EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds"
	fastRead      = commands.Reads | commands.Fast
	fastWrite     = commands.Writes | commands.Fast
	fastGrowth    = commands.Writes | commands.Grows | commands.Fast
)

var stringFamily = &commands.Family{
	Group: "string", Category: "string", Title: "Strings",
	Commands: []*commands.Command{
		{Name: "get", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.String, get), Summary: "Gives a string."},
		{Name: "set", Syntax: "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] [" + expiryOptions + "|KEEPTTL]",
			Arity: -3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: set, Summary: "Makes a key a string, whatever it was."},
		{Name: "setnx", Syntax: "key value", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: setIfAbsent, Summary: "Sets a key that does not exist."},
		{Name: "setex", Syntax: "key seconds value", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: setExpiring(seconds),
			Summary: "Sets a key that expires after some seconds."},
		{Name: "psetex", Syntax: "key milliseconds value", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: setExpiring(milliseconds),
			Summary: "Sets a key that expires after some milliseconds."},
		{Name: "getset", Syntax: "key value", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: as(engine.String, getSet),
			Summary: "Sets a string, and gives the old one."},
		{Name: "getdel", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: as(engine.String, getDel), Summary: "Gives a string, and deletes it."},
		{Name: "getex", Syntax: "key [" + expiryOptions + "|PERSIST]", Arity: -2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: getEx,
			Summary: "Gives a string, and changes its expiry."},
		{Name: "mget", Syntax: "key ...", Arity: -2, Keys: commands.EveryKey, Locks: commands.KeyLocks, Flags: fastRead, Run: getMany, RunApart: getManyApart,
			Summary: "Gives several strings."},
		{Name: "mset", Syntax: "<key value> ...", Arity: -3, Keys: commands.KeyRange{First: 1, Last: -1, Step: 2}, Locks: commands.KeyLocks, Flags: commands.Writes | commands.Grows, Run: setMany, Summary: "Sets several keys at once."},
		{Name: "strlen", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.String, stringLength), Summary: "Gives a string's length."},
		{Name: "incr", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: increment(1), Summary: "Adds one."},
		{Name: "decr", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: increment(-1), Summary: "Subtracts one."},
		{Name: "incrby", Syntax: "key increment", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: increment(1), Summary: "Adds an integer."},
		{Name: "decrby", Syntax: "key decrement", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: increment(-1), Summary: "Subtracts an integer."},
		{Name: "incrbyfloat", Syntax: "key increment", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: as(engine.String, incrementByFloat),
			Summary: "Adds a float."},
		{Name: "increx", Syntax: "key [BYINT integer|BYFLOAT float] [LBOUND lower] [UBOUND upper] [SATURATE] [" + expiryOptions + "|PERSIST] [ENX]",
			Arity: -2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: incrementWithin, Summary: "Adds within bounds, and sets the expiry."},
	},
}

func replyString(c *commands.Call, it *engine.Item) {
	if it.Type == engine.String {
		c.Out.Bulk(it.Text)
	} else {
		c.Out.Null()
	}
}

func get(c *commands.Call, it *engine.Item) error {
	if err := c.AdmitReply(len(it.Text)); err != nil {
		return err
	}
	replyString(c, it)
	return nil
}

func getSet(c *commands.Call, it *engine.Item) error {
	replyString(c, it)
	it.SetText(c.Args[2], engine.NoExpiry)
	return nil
}

func getDel(c *commands.Call, it *engine.Item) error {
	replyString(c, it)
	if it.Type != engine.None {
		it.Delete()
	}
	return nil
}

func stringLength(c *commands.Call, it *engine.Item) error {
	c.Out.Int(int64(len(it.Text)))
	return nil
}

func getMany(c *commands.Call) error {
	c.Out.Array(len(c.Keys))
	for i := range c.Keys {
		if err := get(c, c.Tx.Open(c.DB, &c.Keys[i])); err != nil {
			return err
		} else if c.ReplyTooLarge() {
			return commands.ErrReplyTooLarge
		}
	}
	return nil
}

func getManyApart(c *commands.Call) error {
	c.Out.Array(len(c.Keys))
	return c.ForEachKey(c.Args[0], func(_ *engine.Key, reply []byte) error {
		if err := c.AdmitReply(len(reply)); err != nil {
			return err
		}
		c.Out.Buf = append(c.Out.Buf, reply[len("*1\r\n"):]...)
		if c.ReplyTooLarge() {
			return commands.ErrReplyTooLarge
		}
		return nil
	})
}

func setMany(c *commands.Call) error {
	if len(c.Args)%2 == 0 {
		return commands.WrongArity(c.Command)
	}
	for i := range c.Keys {
		c.Tx.Open(c.DB, &c.Keys[i]).SetText(c.Args[2+2*i], engine.NoExpiry)
	}
	return c.OK()
}

func setIfAbsent(c *commands.Call) error {
	it := c.Tx.Open(c.DB, &c.Key)
	c.Out.Int(commands.OneIf(it.Type == engine.None))
	if it.Type == engine.None {
		it.SetText(c.Args[2], engine.NoExpiry)
	}
	return nil
}

func setExpiring(form timeForm) commands.Handler {
	return func(c *commands.Call) error {
		expiry, err := (&expiryOption{form, c.Args[2]}).parse(c)
		if err == nil {
			c.Tx.Open(c.DB, &c.Key).SetText(c.Args[3], expiry)
		}
		return c.OKUnless(err)
	}
}

func getEx(c *commands.Call) error {
	var option expiryOption
	persists := false
	for args := c.Args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case commands.Is(args[0], "persist") && !option.given():
			persists = true
		case !persists && option.take(args):
			args = args[1:]
		default:
			return commands.ErrSyntax
		}
	}
	it, err := open(c, engine.String)
	if err != nil {
		return err
	}
	replyString(c, it)
	if it.Type == engine.None {
		return nil
	}
	switch expiry, err := option.parse(c); {
	case err != nil:
		return err
	case hasPassed(c, expiry):
		it.Delete()
	case option.given() || persists && it.Expiry != engine.NoExpiry:
		it.SetExpiry(expiry)
	}
	return nil
}
