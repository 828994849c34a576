// Package decimal converts between floats and plain decimal text, for the everyday
// numbers where that can be done faster than strconv does it, with the same results.
package decimal

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

var powersOfTen = func() (powers [20]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// Parse reads up to 19 bytes of digits, with at most one point after the first.
func Parse(text string) (float64, bool) {
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	var digits uint64
	places := -1
	for i := range len(text) {
		if digit := text[i] - '0'; digit < 10 {
			digits = digits*10 + uint64(digit)
		} else if text[i] == '.' && places < 0 && i > 0 {
			places = len(text) - i - 1
		} else {
			return 0, false
		}
	}
	switch {
	case places < 0:
		return float64(digits), true
	case digits <= 1<<53: // both are exact, so the quotient is rounded once
		return float64(int64(digits)) / float64(int64(powersOfTen[places])), true
	}
	return divide(digits, powersOfTen[places]), true
}

// divide rounds a quotient correctly: it takes over 60 bits, and the last says whether more follow.
func divide(a, b uint64) float64 {
	shiftA, shiftB := bits.LeadingZeros64(a), bits.LeadingZeros64(b)
	a, b = a<<shiftA, b<<shiftB
	quotient, remainder := bits.Div64(a>>2, a<<62, b)
	scale := math.Float64frombits(uint64(1023-62+shiftB-shiftA) << 52)
	return float64(int64(quotient|min(remainder, 1))) * scale
}

// AppendShortest appends n in the fewest digits that read back as n, without an exponent.
func AppendShortest(dst []byte, n float64) []byte {
	if n >= 1 && n < 1<<52 {
		word := math.Float64bits(n)
		mantissa, shift := word&(1<<52-1)|1<<52, 1075-word>>52 // n is mantissa/2^shift
		// With this many places, decimals lie further apart than floats, so at most one
		// reads back as n. With one more place, the nearest always does.
		places := shift * 1233 >> 12
		for last := places + 1; places <= last; places++ {
			unit, half := powersOfTen[places], uint64(1)<<(shift-1)
			high, low := bits.Mul64(mantissa&(2*half-1), unit)
			fraction, excess := high<<(64-shift)|low>>shift, low&(2*half-1)
			if excess > half {
				fraction, excess = fraction+1, 2*half-excess
			}
			if 2*excess < unit && excess != half {
				return appendParts(dst, mantissa>>shift, fraction, int(places))
			}
		}
	}
	return strconv.AppendFloat(dst, n, 'f', -1, 64)
}

// Append14 appends a finite n as C's %.14g does.
func Append14(dst []byte, n float64) []byte {
	if whole := int64(n); n >= 1 && n < 1e14 && float64(whole) == n {
		return AppendInt(dst, whole)
	}
	if n >= 1e-3 && n < 1e13 {
		places := 16
		for thousandths := uint64(n * 1e3); thousandths >= powersOfTen[17-places]; {
			places--
		}
		// The product is off by at most 1/128, which matters only near a half.
		scaled := n * float64(int64(powersOfTen[places]))
		rounded := int64(scaled + 0.5)
		if scaled > 1e13 && scaled < 1e14 && math.Abs(scaled-float64(rounded)) < 0.48 {
			unit := powersOfTen[places]
			return appendParts(dst, uint64(rounded)/unit, uint64(rounded)%unit, places)
		}
	}
	return strconv.AppendFloat(dst, n, 'g', 14, 64)
}

// appendParts appends whole and a fraction of up to 16 places, without zeros at its end.
func appendParts(dst []byte, whole, fraction uint64, places int) []byte {
	dst = appendUint(dst, whole)
	fraction *= powersOfTen[16-places]
	if fraction == 0 {
		return dst
	}
	dst = append(dst, '.')
	last := EightDigits(fraction / 1e8)
	if fraction%1e8 != 0 {
		dst, last = appendDigits(dst, last, 8), EightDigits(fraction%1e8)
	}
	return appendDigits(dst, last, 8-bits.LeadingZeros64(last)/8)
}

// AppendInt appends n in decimal.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return appendUint(append(dst, '-'), uint64(-n))
	}
	return appendUint(dst, uint64(n))
}

func appendUint(dst []byte, n uint64) []byte {
	if n < 10 {
		return append(dst, '0'+byte(n))
	}
	if n >= 1e8 {
		return appendDigits(appendUint(dst, n/1e8), EightDigits(n%1e8), 8)
	}
	digits := EightDigits(n)
	zeros := bits.TrailingZeros64(digits) / 8
	return appendDigits(dst, digits>>(8*zeros), 8-zeros)
}

// EightDigits puts a digit of n in each byte, the first in the lowest. It splits n in
// halves, quarters and eighths, dividing all the parts with one multiplication.
func EightDigits(n uint64) uint64 {
	halves := n/1e4 | n%1e4<<32
	hundreds := halves * 10486 >> 20 & 0x0000007f_0000007f
	quarters := hundreds | (halves-100*hundreds)<<16
	tens := quarters * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (quarters-10*tens)<<8
}

// appendDigits appends the first n of eight digits. It may overwrite the spare room of dst.
func appendDigits(dst []byte, digits uint64, n int) []byte {
	return binary.LittleEndian.AppendUint64(dst, digits|0x30303030_30303030)[:len(dst)+n]
}
