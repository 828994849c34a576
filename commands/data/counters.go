package data

import (
	"math"
	"math/big"
	"strconv"

	"limitd/commands"
	"limitd/engine"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

const (
	errOverflow  commands.Error = "ERR increment or decrement would overflow"
	errNotFinite commands.Error = "ERR increment would produce NaN or Infinity"
)

// addInts returns false if the sum overflows.
func addInts(a, b int64) (int64, bool) {
	sum := a + b
	return sum, sum > a == (b > 0)
}

// counter opens the first key as an integer, which is 0 if it does not exist.
func counter(c *commands.Call) (it *engine.Item, n int64, err error) {
	it, err = open(c, engine.String)
	if err == nil && it.Type != engine.None {
		n, err = commands.ParseInt(it.Text)
	}
	return it, n, err
}

func intText(c *commands.Call, n int64) []byte { return strconv.AppendInt(c.Digits[:0], n, 10) }

func increment(sign int64) commands.Handler {
	return func(c *commands.Call) (err error) {
		by := int64(1)
		if len(c.Args) > 2 {
			if by, err = commands.ParseInt(c.Args[2]); err != nil {
				return err
			}
		}
		if sign < 0 && by == math.MinInt64 {
			return commands.Error("ERR decrement would overflow")
		}
		it, n, err := counter(c)
		if err != nil {
			return err
		}
		n, ok := addInts(n, sign*by)
		if !ok {
			return errOverflow
		}
		it.SetText(intText(c, n), it.Expiry)
		return c.Int(n)
	}
}

// floatIn reads a string, which is 0 if it does not exist.
func floatIn(it *engine.Item) (*big.Float, bool) {
	if it.Type == engine.None {
		return newLongDouble(), true
	}
	return parseLongDouble(it.Text)
}

func incrementByFloat(c *commands.Call, it *engine.Item) error {
	text, quick := decimal.AppendSum(c.Digits[:0], sys.String(it.Text), sys.String(c.Args[2]))
	if !quick {
		n, isFloat := floatIn(it)
		by, ok := parseLongDouble(c.Args[2])
		if !isFloat || !ok {
			return errNotFloat
		}
		if n, ok = addLongDoubles(n, by); !ok {
			return errNotFinite
		}
		text = formatLongDouble(n)
	}
	it.SetText(text, it.Expiry)
	c.Out.Bulk(text)
	return nil
}
