package commands

import (
	"bytes"
	"fmt"

	"github.com/zeebo/xxh3"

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

// open opens the first key, which must have that type or not exist.
func (c *call) open(t engine.Type) (*engine.Item, error) { return c.tx.OpenAs(c.db, &c.key, t) }

// as makes a command of one that has nothing to check before it opens its key.
func as(t engine.Type, run func(*call, *engine.Item) error) func(*call) error {
	return func(c *call) error {
		it, err := c.open(t)
		if err != nil {
			return err
		}
		return run(c, it)
	}
}

func (c *call) replyString(it *engine.Item) {
	if it.Type == engine.String {
		c.out.Bulk(it.Text)
	} else {
		c.out.Null()
	}
}

func get(c *call, it *engine.Item) error {
	c.replyString(it)
	return nil
}

func getSet(c *call, it *engine.Item) error {
	c.replyString(it)
	it.SetText(c.args[2], engine.NoExpiry)
	return nil
}

func getDel(c *call, it *engine.Item) error {
	if c.replyString(it); it.Type != engine.None {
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
		if c.replyString(c.tx.Open(c.db, &c.keys[i])); c.replyTooLarge() {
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
	if c.out.Int(oneIf(it.Type == engine.None)); it.Type == engine.None {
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

// expiryOption is EX, PX, EXAT or PXAT with its value. Its zero value is none.
type expiryOption struct {
	form timeForm
	arg  []byte
}

func (o *expiryOption) given() bool { return o.form != timeForm{} }

// take reads the option from the start of args. It does not if it has another already.
func (o *expiryOption) take(args [][]byte) bool {
	var form timeForm
	switch {
	case is(args[0], "ex"):
		form = seconds
	case is(args[0], "px"):
		form = milliseconds
	case is(args[0], "exat"):
		form = unixSeconds
	case is(args[0], "pxat"):
		form = unixMilliseconds
	default:
		return false
	}
	if len(args) < 2 || o.given() && o.form != form {
		return false
	}
	o.form, o.arg = form, args[1]
	return true
}

func (o *expiryOption) parse(c *call) (engine.Expiry, error) {
	if !o.given() {
		return engine.NoExpiry, nil
	}
	at, err := o.form.parse(c, o.arg)
	if err == nil && (o.arg[0] == '-' || o.arg[0] == '0') {
		err = invalidExpiry(c)
	}
	return engine.Expiry(at), err
}

// hasPassed says whether a key that is given this expiry is deleted at once.
func (c *call) hasPassed(expiry engine.Expiry) bool {
	return expiry != engine.NoExpiry && int64(expiry) <= c.unixMillis()
}

// setText is SetText, or Delete if the expiry that the command gives has passed.
func (c *call) setText(it *engine.Item, text []byte, expiry engine.Expiry) {
	if expiry != it.Expiry && c.hasPassed(expiry) {
		it.Delete()
	} else {
		it.SetText(text, expiry)
	}
}

// setOptions is the options of SET.
type setOptions struct {
	nx, xx, get, keepTTL bool
	expiry               expiryOption
	// comparison is IFEQ, IFNE, IFDEQ or IFDNE in lower case, and operand its value.
	comparison string
	operand    []byte
}

func (o *setOptions) takeComparison(args [][]byte) bool {
	for _, word := range [...]string{"ifeq", "ifne", "ifdeq", "ifdne"} {
		if is(args[0], word) && len(args) > 1 && !o.nx && !o.xx && (o.comparison == "" || o.comparison == word) {
			o.comparison, o.operand = word, args[1]
			return true
		}
	}
	return false
}

func (o *setOptions) parse(args [][]byte) error {
	for ; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "nx") && !o.xx:
			o.nx = true
		case is(args[0], "xx") && !o.nx:
			o.xx = true
		case is(args[0], "get"):
			o.get = true
		case is(args[0], "keepttl") && !o.expiry.given():
			o.keepTTL = true
		case !o.keepTTL && o.expiry.take(args), o.takeComparison(args):
			args = args[1:]
		default:
			return errSyntax
		}
	}
	return nil
}

// allow says whether the conditions let the key be set.
func (o *setOptions) allow(it *engine.Item) (bool, error) {
	exists, wantsEqual := it.Type != engine.None, o.comparison == "ifeq" || o.comparison == "ifdeq"
	switch {
	case o.nx && exists || (o.xx || wantsEqual) && !exists:
		return false, nil
	case o.comparison == "" || !exists:
		return true, nil
	case it.Type != engine.String:
		return false, engine.ErrWrongType
	case o.comparison == "ifeq" || o.comparison == "ifne":
		return bytes.Equal(it.Text, o.operand) == wantsEqual, nil
	case len(o.operand) != 16:
		return false, replyError("ERR must be exactly 16 hexadecimal characters")
	}
	return is(o.operand, fmt.Sprintf("%016x", xxh3.Hash(it.Text))) == wantsEqual, nil
}

func set(c *call) error {
	var o setOptions
	if err := o.parse(c.args[3:]); err != nil {
		return err
	}
	expiry, err := o.expiry.parse(c)
	if err != nil {
		return err
	}
	it := c.tx.Open(c.db, &c.key)
	if o.get && it.Type != engine.String && it.Type != engine.None {
		return engine.ErrWrongType
	}
	allowed, err := o.allow(it)
	switch {
	case err != nil:
		return err
	case o.get:
		c.replyString(it)
	case allowed:
		c.out.OK()
	default:
		c.out.Null()
	}
	if o.keepTTL {
		expiry = it.Expiry
	}
	if allowed {
		c.setText(it, c.args[2], expiry)
	}
	return nil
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
	if c.replyString(it); it.Type == engine.None {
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
