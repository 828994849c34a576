package data

import (
	"cmp"
	"math"
	"math/big"

	"limitd/commands"
	"limitd/engine"
)

// boundedIncrement is the options of INCREX. Values that were not given are nil.
type boundedIncrement struct {
	byInt, byFloat, lower, upper []byte
	saturate, persist, onlyIfNew bool
	option                       expiryOption
	expiry                       engine.Expiry
}

func (o *boundedIncrement) parse(c *commands.Call) error {
	for args := c.Args[2:]; len(args) > 0; args = args[1:] {
		var value *[]byte
		switch word, noIncrement := args[0], o.byInt == nil && o.byFloat == nil; {
		case commands.Is(word, "byint") && noIncrement:
			value = &o.byInt
		case commands.Is(word, "byfloat") && noIncrement:
			value = &o.byFloat
		case commands.Is(word, "lbound") && o.lower == nil:
			value = &o.lower
		case commands.Is(word, "ubound") && o.upper == nil:
			value = &o.upper
		case commands.Is(word, "saturate") && !o.saturate:
			o.saturate = true
		case commands.Is(word, "enx") && !o.onlyIfNew && !o.persist:
			o.onlyIfNew = true
		case commands.Is(word, "persist") && !o.persist && !o.onlyIfNew && !o.option.given():
			o.persist = true
		case !o.persist && !o.option.given() && o.option.take(args):
			args = args[1:]
		default:
			return commands.ErrSyntax
		}
		if value == nil {
			continue
		}
		args = args[1:]
		if len(args) == 0 {
			return commands.ErrSyntax
		}
		*value = args[0]
		if *value == nil {
			*value = []byte{}
		}
		if err := o.checkIncrement(value); err != nil {
			return err
		}
	}
	return nil
}

// checkRest makes the checks that follow those of each bound by itself.
func (o *boundedIncrement) checkRest(c *commands.Call, boundsCross bool) (err error) {
	switch {
	case boundsCross:
		return commands.Error("ERR LBOUND can't be greater than UBOUND")
	case o.onlyIfNew && !o.option.given():
		return commands.Error("ERR ENX flag requires an expiration")
	}
	o.expiry, err = o.option.parse(c)
	return err
}

// checkIncrement checks an increment as soon as it is read, which is when Redis does.
func (o *boundedIncrement) checkIncrement(value *[]byte) error {
	switch value {
	case &o.byInt:
		_, err := intOption(o.byInt, 1, "Increment")
		return err
	case &o.byFloat:
		by, err := floatOption(o.byFloat, nil, "Increment")
		if err == nil && by.IsInf() {
			return commands.Error("ERR BYFLOAT increment cannot be Infinity")
		}
		return err
	}
	return nil
}

func intOption(arg []byte, otherwise int64, name string) (int64, error) {
	if arg == nil {
		return otherwise, nil
	}
	n, err := commands.ParseInt(arg)
	if err != nil {
		return 0, commands.Errorf("ERR %s is not an integer or out of range", name)
	}
	return n, nil
}

func floatOption(arg []byte, otherwise *big.Float, name string) (*big.Float, error) {
	if arg == nil {
		return otherwise, nil
	}
	n, ok := parseLongDouble(arg)
	if !ok {
		return nil, commands.Errorf("ERR %s is not a valid float", name)
	}
	return n, nil
}

// store sets the counter to text, with the expiry that the options ask for.
func (o *boundedIncrement) store(c *commands.Call, it *engine.Item, text []byte) {
	expiry := it.Expiry
	if o.persist || o.option.given() && (!o.onlyIfNew || expiry == engine.NoExpiry) {
		expiry = o.expiry
	}
	setText(c, it, text, expiry)
}

func incrementWithin(c *commands.Call) error {
	var o boundedIncrement
	if err := o.parse(c); err != nil {
		return err
	}
	if o.byFloat != nil {
		return o.addFloat(c)
	}
	return o.addInt(c)
}

func (o *boundedIncrement) addInt(c *commands.Call) error {
	by, _ := intOption(o.byInt, 1, "")
	lower, lowerErr := intOption(o.lower, math.MinInt64, "LBOUND")
	upper, upperErr := intOption(o.upper, math.MaxInt64, "UBOUND")
	if err := cmp.Or(lowerErr, upperErr); err != nil {
		return err
	} else if err := o.checkRest(c, lower > upper); err != nil {
		return err
	}
	it, old, err := counter(c)
	if err != nil {
		return err
	}
	n, fits := addInts(old, by)
	if !fits || n < lower || n > upper {
		if !o.saturate {
			c.Out.Ints(old, 0)
			return nil
		}
		if fits && n < lower || !fits && by < 0 {
			n = lower
		} else {
			n = upper
		}
		by = n - old
		if by < 0 != (n < old) {
			return commands.Error("ERR applied increment would overflow")
		}
	}
	o.store(c, it, intText(c, n))
	c.Out.Ints(n, by)
	return nil
}

// largestLongDouble has all 64 bits set.
var largestLongDouble = newLongDouble().SetMantExp(newLongDouble().SetUint64(math.MaxUint64), longDoubleMaxExp-longDoubleBits)

func (o *boundedIncrement) addFloat(c *commands.Call) error {
	by, _ := parseLongDouble(o.byFloat)
	lower, lowerErr := floatOption(o.lower, newLongDouble().Neg(largestLongDouble), "LBOUND")
	upper, upperErr := floatOption(o.upper, largestLongDouble, "UBOUND")
	if err := cmp.Or(lowerErr, upperErr); err != nil {
		return err
	} else if err := o.checkRest(c, lower.Cmp(upper) > 0); err != nil {
		return err
	}
	it, err := open(c, engine.String)
	if err != nil {
		return err
	}
	old, ok := floatIn(it)
	if !ok {
		return errNotFloat
	} else if old.IsInf() {
		return commands.Error("ERR value cannot be Infinity")
	}
	n, fits := addLongDoubles(old, by)
	if !fits || n.Cmp(lower) < 0 || n.Cmp(upper) > 0 {
		if !o.saturate {
			replyLongDoubles(c, old, newLongDouble())
			return nil
		}
		if n.Cmp(lower) < 0 {
			n = lower
		} else {
			n = upper
		}
	}
	applied, ok := addLongDoubles(n, newLongDouble().Neg(old))
	if !ok {
		return commands.Error("ERR applied increment would be Infinity")
	}
	o.store(c, it, formatLongDouble(n))
	replyLongDoubles(c, n, applied)
	return nil
}

func replyLongDoubles(c *commands.Call, values ...*big.Float) {
	c.Out.Array(len(values))
	for _, n := range values {
		c.Out.DoubleText(formatLongDouble(n))
	}
}
