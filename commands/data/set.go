package data

import (
	"bytes"
	"fmt"

	"github.com/zeebo/xxh3"

	"limitd/commands"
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
		if commands.Is(args[0], word) && len(args) > 1 && !o.nx && !o.xx && (o.comparison == "" || o.comparison == word) {
			o.comparison, o.operand = word, args[1]
			return true
		}
	}
	return false
}

func (o *setOptions) parse(args [][]byte) error {
	for ; len(args) > 0; args = args[1:] {
		switch {
		case commands.Is(args[0], "nx") && !o.xx:
			o.nx = true
		case commands.Is(args[0], "xx") && !o.nx:
			o.xx = true
		case commands.Is(args[0], "get"):
			o.get = true
		case commands.Is(args[0], "keepttl") && !o.expiry.given():
			o.keepTTL = true
		case !o.keepTTL && o.expiry.take(args), o.takeComparison(args):
			args = args[1:]
		default:
			return commands.ErrSyntax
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
		return false, commands.Error("ERR must be exactly 16 hexadecimal characters")
	}
	return commands.Is(o.operand, fmt.Sprintf("%016x", xxh3.Hash(it.Text))) == wantsEqual, nil
}

func set(c *commands.Call) error {
	var o setOptions
	if err := o.parse(c.Args[3:]); err != nil {
		return err
	}
	expiry, err := o.expiry.parse(c)
	if err != nil {
		return err
	}
	it := c.Tx.Open(c.DB, &c.Key)
	if o.get && it.Type != engine.String && it.Type != engine.None {
		return engine.ErrWrongType
	}
	allowed, err := o.allow(it)
	switch {
	case err != nil:
		return err
	case o.get:
		if err := get(c, it); err != nil {
			return err
		}
	case allowed:
		c.Out.OK()
	default:
		c.Out.Null()
	}
	if o.keepTTL {
		expiry = it.Expiry
	}
	if allowed {
		setText(c, it, c.Args[2], expiry)
	}
	return nil
}
