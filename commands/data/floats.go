package data

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"

	"limitd/commands"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

// Redis adds floats as x87 long doubles, and programs can see the difference: 0.1 + 0.2 gives 0.3.
const (
	longDoubleBits   = 64
	longDoubleMaxExp = 16384
	longDoubleMinExp = -16444
	// maxFloatText is the longest text that Redis reads as one.
	maxFloatText = 5<<10 - 1
)

const errNotFloat commands.Error = "ERR value is not a valid float"

func newLongDouble() *big.Float { return new(big.Float).SetPrec(longDoubleBits) }

// cSyntax turns a number as C reads it into one that Go reads, or into "".
func cSyntax(arg []byte) string {
	text := sys.String(arg)
	digits := strings.TrimLeft(text, "+-")
	switch {
	case len(text)-len(digits) > 1 || digits == "" || strings.Contains(text, "_"):
		return ""
	case strings.EqualFold(digits, "inf") || strings.EqualFold(digits, "infinity"):
		return text[:len(text)-len(digits)] + "inf"
	case len(digits) > 1 && (digits[:2] == "0x" || digits[:2] == "0X"):
		if !strings.ContainsAny(text, "pP") {
			return text + "p0"
		}
	case strings.Trim(digits, "0123456789.eE+-") != "" || strings.ContainsAny(digits, "pP"):
		return ""
	}
	return text
}

func parseLongDouble(arg []byte) (*big.Float, bool) {
	if len(arg) > maxFloatText {
		return nil, false
	}
	digits, negative := strings.CutPrefix(sys.String(arg), "-")
	if mantissa, exponent, ok := decimal.ParseLong(digits); ok {
		n := newLongDouble().SetUint64(mantissa)
		n.SetMantExp(n, exponent)
		if negative {
			n.Neg(n)
		}
		return n, true
	}
	n, _, err := newLongDouble().Parse(cSyntax(arg), 0)
	if err != nil {
		return nil, false
	}
	exponent := n.MantExp(nil)
	overflowed := n.IsInf() && !bytes.ContainsAny(arg, "iI")
	return n, !overflowed && exponent <= longDoubleMaxExp && exponent >= longDoubleMinExp
}

// addLongDoubles returns false if the sum is no finite number.
func addLongDoubles(a, b *big.Float) (*big.Float, bool) {
	if a.IsInf() || b.IsInf() {
		return nil, false
	}
	sum := newLongDouble().Add(a, b)
	return sum, sum.MantExp(nil) <= longDoubleMaxExp
}

// formatLongDouble writes up to 17 decimals, and no exponent.
func formatLongDouble(n *big.Float) []byte {
	if whole, accuracy := n.Int64(); accuracy == big.Exact {
		return strconv.AppendInt(nil, whole, 10)
	}
	text := make([]byte, 0, 48)
	if exponent := n.MantExp(nil) - longDoubleBits; exponent >= -128 && exponent < 0 {
		var scaled big.Float
		mantissa, _ := scaled.Abs(scaled.SetMantExp(n, -exponent)).Uint64()
		if n.Signbit() {
			text = append(text, '-')
		}
		text = decimal.AppendLong(text, mantissa, exponent)
	} else {
		text = bytes.TrimSuffix(bytes.TrimRight(n.Append(text, 'f', 17), "0"), []byte("."))
	}
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}

// parseDouble reads a score. It refuses NaN, and what is too large or small to be a float.
func parseDouble(arg []byte) (float64, bool) {
	if n, err := commands.ParseInt(arg); err == nil {
		return float64(n), true
	}
	if n, ok := decimal.Parse(sys.String(arg)); ok {
		return n, true
	}
	text := cSyntax(arg)
	n, err := strconv.ParseFloat(text, 64)
	if n == 0 && err == nil {
		mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
		return n, !strings.ContainsAny(mantissa, "123456789")
	}
	return n, err == nil && !math.IsNaN(n)
}
