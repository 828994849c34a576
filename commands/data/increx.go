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
	byInt   int64
	byFloat *big.Float
	// The bounds are read later, as the kind of number that the increment is.
	lower, upper                 *[]byte
	saturate, persist, onlyIfNew bool
	option                       expiryOption
	expiry                       engine.Expiry
}

// parse checks an increment as soon as it is read, which is when Redis does.
func (o *boundedIncrement) parse(args [][]byte) (err error) {
	hasIncrement := false
	for len(args) > 0 && err == nil {
		used := 2
		switch word, hasValue := args[0], len(args) > 1; {
		case commands.Is(word, "byint") && hasValue && !hasIncrement:
			hasIncrement = true
			o.byInt, err = intOption(&args[1], 1, "Increment")
		case commands.Is(word, "byfloat") && hasValue && !hasIncrement:
			hasIncrement = true
			o.byFloat, err = floatOption(&args[1], nil, "Increment")
			if err == nil && o.byFloat.IsInf() {
				return commands.Error("ERR BYFLOAT increment cannot be Infinity")
			}
		case commands.Is(word, "lbound") && hasValue && o.lower == nil:
			o.lower = &args[1]
		case commands.Is(word, "ubound") && hasValue && o.upper == nil:
			o.upper = &args[1]
		case commands.Is(word, "saturate") && !o.saturate:
			o.saturate, used = true, 1
		case commands.Is(word, "enx") && !o.onlyIfNew && !o.persist:
			o.onlyIfNew, used = true, 1
		case commands.Is(word, "persist") && !o.persist && !o.onlyIfNew && !o.option.given():
			o.persist, used = true, 1
		case o.persist || o.option.given() || !o.option.take(args):
			return commands.ErrSyntax
		}
		args = args[used:]
	}
	return err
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

func intOption(arg *[]byte, otherwise int64, name string) (int64, error) {
	if arg == nil {
		return otherwise, nil
	}
	n, err := commands.ParseInt(*arg)
	if err != nil {
		return 0, commands.Errorf("ERR %s is not an integer or out of range", name)
	}
	return n, nil
}

func floatOption(arg *[]byte, otherwise *big.Float, name string) (*big.Float, error) {
	if arg == nil {
		return otherwise, nil
	}
	n, ok := parseLongDouble(*arg)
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
	o := boundedIncrement{byInt: 1}
	if err := o.parse(c.Args[2:]); err != nil {
		return err
	}
	if o.byFloat != nil {
		return o.addFloat(c)
	}
	return o.addInt(c)
}

func (o *boundedIncrement) addInt(c *commands.Call) error {
	by := o.byInt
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
	n, fits := addLongDoubles(old, o.byFloat)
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
