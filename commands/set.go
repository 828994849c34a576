package commands

import (
	"bytes"
	"fmt"

	"github.com/zeebo/xxh3"

	"limitd/engine"
)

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
