package syntax

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"limitd/internal/decimal"
)

// Spaces holds the bytes that C's isspace accepts.
const Spaces = " \t\n\v\f\r"

// ParseNumber reads a number as Lua does: what C's strtod takes, with space around it.
func ParseNumber(text string) (float64, bool) {
	if n, ok := decimal.Parse(text); ok {
		return n, true
	}
	text, _, _ = strings.Cut(text, "\x00")
	text = strings.Trim(text, Spaces)
	n, length := ScanNumber(text)
	return n, length > 0 && length == len(text)
}

// IsHard reports whether reading n from so many bytes may have taken long arithmetic.
func IsHard(n float64, length int) bool {
	size := math.Abs(n)
	return !math.IsNaN(n) && (length > 24 || length > 4 && (size < 1e-30 || size > 1e30))
}

// ScanNumber reads the longest number at the start of text, as C's strtod does.
// If there is none, n is NaN and the length is 0.
func ScanNumber(text string) (n float64, length int) {
	start, sign := 0, 1.0
	if text != "" && (text[0] == '-' || text[0] == '+') {
		start = 1
		if text[0] == '-' {
			sign = -1
		}
	}
	rest, suffix := text[start:], ""
	switch {
	case hasFoldedPrefix(rest, "infinity"):
		length = len("infinity")
	case hasFoldedPrefix(rest, "inf"), hasFoldedPrefix(rest, "nan"):
		length = len("inf")
	case hasFoldedPrefix(rest, "0x") && scanMantissa(rest[2:], isHexDigit) > 0:
		length = 2 + scanMantissa(rest[2:], isHexDigit)
		exponent := scanExponent(rest[length:], 'p')
		length += exponent
		if exponent == 0 {
			suffix = "p0"
		}
	default:
		length = scanMantissa(rest, isDigit)
		length += scanExponent(rest[length:], 'e')
	}
	n, err := strconv.ParseFloat(rest[:length]+suffix, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return math.NaN(), 0
	}
	return math.Copysign(n, sign), start + length
}

func hasFoldedPrefix(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func scanMantissa(text string, digit func(byte) bool) int {
	end := skip(text, 0, digit)
	if end == len(text) || text[end] != '.' {
		return end
	}
	end = skip(text, end+1, digit)
	if end == 1 {
		return 0
	}
	return end
}

func scanExponent(text string, letter byte) int {
	if len(text) < 2 || text[0]|0x20 != letter {
		return 0
	}
	start := 1
	if text[1] == '-' || text[1] == '+' {
		start++
	}
	if end := skip(text, start, isDigit); end > start {
		return end
	}
	return 0
}

// skip returns the first position from at whose byte is not in the class.
func skip(text string, at int, class func(byte) bool) int {
	for at < len(text) && class(text[at]) {
		at++
	}
	return at
}

func isDigit(c byte) bool    { return c-'0' < 10 }
func isHexDigit(c byte) bool { return isDigit(c) || c|0x20-'a' < 6 }
func isNamePart(c byte) bool { return isDigit(c) || c|0x20-'a' < 26 || c == '_' }
