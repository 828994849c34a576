package commands

import (
	"math"

	"limitd/engine"
	"limitd/engine/limiter"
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

// timeForm is a way to state an expiry.
type timeForm struct {
	millis int64
	unix   bool
}

var (
	seconds          = timeForm{millis: 1000}
	milliseconds     = timeForm{millis: 1}
	unixSeconds      = timeForm{millis: 1000, unix: true}
	unixMilliseconds = timeForm{millis: 1, unix: true}
)

func (c *call) unixMillis() int64 { return int64(c.tx.Now().Wall / limiter.Millisecond) }

// parse returns the Unix time in milliseconds that arg states.
func (f timeForm) parse(c *call, arg []byte) (int64, error) {
	n, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	base := c.unixMillis() * oneIf(!f.unix)
	if n > (math.MaxInt64-base)/f.millis || n < math.MinInt64/f.millis {
		return 0, invalidExpiry(c)
	}
	return base + n*f.millis, nil
}

func invalidExpiry(c *call) error {
	return errorf("ERR invalid expire time in '%s' command", c.command.name)
}
