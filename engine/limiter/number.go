package limiter

import (
	"bytes"
	"errors"
	"fmt"
	"math"
)

// decimal is digits times ten to the exponent, with no trailing zero in digits.
type decimal struct {
	digits   uint64
	exponent int
	// truncated says that there were more significant digits than digits holds.
	truncated bool
}

// cutDecimal reads an unsigned number such as 5, 0.25 or 1e-05 from the start of
// text.
func cutDecimal(text []byte) (d decimal, rest []byte, ok bool) {
	i := 0
	fraction := false
	for ; i < len(text); i++ {
		c := text[i]
		if c == '.' && !fraction {
			fraction = true
			continue
		}
		if !isDigit(c) {
			break
		}
		ok = true
		if d.digits < 1e18 {
			d.digits = 10*d.digits + uint64(c-'0')
		} else {
			d.exponent++
			d.truncated = d.truncated || c != '0'
		}
		if fraction {
			d.exponent--
		}
	}
	exponent, rest := cutExponent(text[i:])
	if d.digits == 0 {
		return decimal{}, rest, ok
	}
	for d.exponent += exponent; d.digits%10 == 0; d.exponent++ {
		d.digits /= 10
	}
	return d, rest, ok
}

func cutExponent(text []byte) (exponent int, rest []byte) {
	if len(text) < 2 || lower(text[0]) != 'e' {
		return 0, text
	}
	sign := 1
	rest = text[1:]
	if rest[0] == '-' {
		sign = -1
	}
	if rest[0] == '-' || rest[0] == '+' {
		rest = rest[1:]
	}
	if len(rest) == 0 || !isDigit(rest[0]) {
		return 0, text
	}
	const beyondAnyArgument = 1e8
	for ; len(rest) > 0 && isDigit(rest[0]); rest = rest[1:] {
		exponent = min(10*exponent+int(rest[0]-'0'), beyondAnyArgument)
	}
	return sign * exponent, rest
}

// times returns d*factor, rounded to the nearest whole number. It saturates at
// math.MaxInt64/2, so two results can be added.
func (d decimal) times(factor uint64) int64 {
	const huge = math.MaxInt64 / 2
	product := mul(d.digits, factor)
	for i := 0; i < d.exponent && product.less(wide{lo: huge}); i++ {
		product = product.times(10)
	}
	var dropped uint64
	for i := 0; i > d.exponent && (product != wide{} || dropped != 0); i-- {
		product, dropped = product.divMod(10)
	}
	if dropped >= 5 {
		product = product.plus(wide{lo: 1})
	}
	return int64(product.atMost(wide{lo: huge}).lo)
}

func (d decimal) float() float64 { return float64(d.digits) * math.Pow10(d.exponent) }

// plainInteger reads the usual spelling of a count, a few digits, without the
// work of cutDecimal.
func plainInteger(text []byte) (n int64, ok bool) {
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	for _, c := range text {
		if !isDigit(c) {
			return 0, false
		}
		n = 10*n + int64(c-'0')
	}
	return n, true
}

var (
	errNotNumber = errors.New("not a number")
	errNegative  = errors.New("it is negative")
	errComma     = errors.New("a comma is neither a decimal point (write 0.5) nor a thousands separator (write 1000)")
	errFraction  = errors.New("it is not a whole number")
	errTooLarge  = errors.New("it is above 10^15")
)

// whyNotNumber names the near miss that text is, or returns otherwise.
func whyNotNumber(text []byte, otherwise error) error {
	switch {
	case bytes.IndexByte(text, ',') >= 0:
		return errComma
	case len(text) > 1 && text[0] == '-' && (isDigit(text[1]) || text[1] == '.'):
		return errNegative
	}
	return otherwise
}

func (d decimal) count() (int64, error) {
	n := d.times(1)
	switch {
	case n > MaxCount:
		return 0, errTooLarge
	case d.exponent < 0 || d.truncated:
		return 0, errFraction
	}
	return n, nil
}

func readCount(text []byte) (int64, error) {
	d, rest, ok := cutDecimal(text)
	if !ok || len(rest) > 0 {
		return 0, whyNotNumber(text, errNotNumber)
	}
	return d.count()
}

// ParseCount reads a whole number from 0 to MaxCount. Its error calls the
// argument name.
func ParseCount(name string, text []byte) (int64, error) {
	if n, ok := plainInteger(text); ok {
		return n, nil
	}
	n, err := readCount(text)
	if err != nil {
		return 0, invalid(name, text, fmt.Errorf("%w; use a whole number from 0 to 10^15, such as 100", err))
	}
	return n, nil
}
