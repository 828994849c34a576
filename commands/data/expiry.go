package data

import (
	"math"

	"limitd/commands"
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
	case commands.Is(args[0], "ex"):
		form = seconds
	case commands.Is(args[0], "px"):
		form = milliseconds
	case commands.Is(args[0], "exat"):
		form = unixSeconds
	case commands.Is(args[0], "pxat"):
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

func (o *expiryOption) parse(c *commands.Call) (engine.Expiry, error) {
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
func hasPassed(c *commands.Call, expiry engine.Expiry) bool {
	return expiry != engine.NoExpiry && int64(expiry) <= unixMillis(c)
}

// setText is SetText, or Delete if the expiry that the command gives has passed.
func setText(c *commands.Call, it *engine.Item, text []byte, expiry engine.Expiry) {
	if expiry != it.Expiry && hasPassed(c, expiry) {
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

func unixMillis(c *commands.Call) int64 { return int64(c.Tx.Now().Wall / limiter.Millisecond) }

// parse returns the Unix time in milliseconds that arg states.
func (f timeForm) parse(c *commands.Call, arg []byte) (int64, error) {
	n, err := commands.ParseInt(arg)
	if err != nil {
		return 0, err
	}
	base := unixMillis(c) * commands.OneIf(!f.unix)
	if n > (math.MaxInt64-base)/f.millis || n < math.MinInt64/f.millis {
		return 0, invalidExpiry(c)
	}
	return base + n*f.millis, nil
}

func invalidExpiry(c *commands.Call) error {
	return commands.Errorf("ERR invalid expire time in '%s' command", c.Command.Name)
}
