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
		keyed("get", "key", fastRead, as(engine.String, get), "Gives a string."),
		keyed("set", "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] ["+expiryOptions+"|KEEPTTL]", fastGrowth, set,
			"Makes a key a string, whatever it was."),
		keyed("setnx", "key value", fastGrowth, setIfAbsent, "Sets a key that does not exist."),
		keyed("setex", "key seconds value", fastGrowth, setExpiring(seconds), "Sets a key that expires after some seconds."),
		keyed("psetex", "key milliseconds value", fastGrowth, setExpiring(milliseconds), "Sets a key that expires after some milliseconds."),
		keyed("getset", "key value", fastGrowth, as(engine.String, getSet), "Sets a string, and gives the old one."),
		keyed("getdel", "key", fastWrite, as(engine.String, getDel), "Gives a string, and deletes it."),
		keyed("getex", "key ["+expiryOptions+"|PERSIST]", fastWrite, getEx, "Gives a string, and changes its expiry."),
		{Name: "mget", Syntax: "key ...", Locks: commands.KeyLocks, Flags: fastRead, Run: getMany, RunApart: getManyApart,
			Summary: "Gives several strings."},
		keyed("mset", "<key value> ...", commands.Writes|commands.Grows, setMany, "Sets several keys at once."),
		keyed("strlen", "key", fastRead, as(engine.String, stringLength), "Gives a string's length."),
		keyed("incr", "key", fastGrowth, increment(1), "Adds one."),
		keyed("decr", "key", fastGrowth, increment(-1), "Subtracts one."),
		keyed("incrby", "key increment", fastGrowth, increment(1), "Adds an integer."),
		keyed("decrby", "key decrement", fastGrowth, increment(-1), "Subtracts an integer."),
		keyed("incrbyfloat", "key increment", fastGrowth, as(engine.String, incrementByFloat), "Adds a float."),
		keyed("increx", "key [BYINT integer|BYFLOAT float] [LBOUND lower] [UBOUND upper] [SATURATE] ["+expiryOptions+"|PERSIST] [ENX]", fastGrowth, incrementWithin,
			"Adds within bounds, and sets the expiry."),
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
	return c.Int(len(it.Text))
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
	if err := get(c, it); err != nil || it.Type == engine.None {
		return err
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
