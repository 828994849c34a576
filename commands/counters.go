package commands

import (
	"math"
	"math/big"
	"strconv"

	"limitd/engine"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

const (
	errOverflow  replyError = "ERR increment or decrement would overflow"
	errNotFinite replyError = "ERR increment would produce NaN or Infinity"
)

// addInts returns false if the sum overflows.
func addInts(a, b int64) (int64, bool) {
	sum := a + b
	return sum, sum > a == (b > 0)
}

// counter opens the first key as an integer, which is 0 if it does not exist.
func (c *call) counter() (it *engine.Item, n int64, err error) {
	it, err = c.open(engine.String)
	if err == nil && it.Type != engine.None {
		n, err = parseInt(it.Text)
	}
	return it, n, err
}

func (c *call) intText(n int64) []byte { return strconv.AppendInt(c.digits[:0], n, 10) }

func increment(sign int64) func(*call) error {
	return func(c *call) (err error) {
		by := int64(1)
		if len(c.args) > 2 {
			if by, err = parseInt(c.args[2]); err != nil {
				return err
			}
		}
		if sign < 0 && by == math.MinInt64 {
			return replyError("ERR decrement would overflow")
		}
		it, n, err := c.counter()
		if err != nil {
			return err
		}
		n, ok := addInts(n, sign*by)
		if !ok {
			return errOverflow
		}
		it.SetText(c.intText(n), it.Expiry)
		c.out.Int(n)
		return nil
	}
}

// floatIn reads a string, which is 0 if it does not exist.
func floatIn(it *engine.Item) (*big.Float, bool) {
	if it.Type == engine.None {
		return newLongDouble(), true
	}
	return parseLongDouble(it.Text)
}

func incrementByFloat(c *call, it *engine.Item) error {
	text, quick := decimal.AppendSum(c.digits[:0], sys.String(it.Text), sys.String(c.args[2]))
	if !quick {
		n, isFloat := floatIn(it)
		by, ok := parseLongDouble(c.args[2])
		if !isFloat || !ok {
			return errNotFloat
		}
		if n, ok = addLongDoubles(n, by); !ok {
			return errNotFinite
		}
		text = formatLongDouble(n)
	}
	it.SetText(text, it.Expiry)
	c.out.Bulk(text)
	return nil
}
