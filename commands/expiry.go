package commands

import (
	"limitd/engine"
)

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
