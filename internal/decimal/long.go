package decimal

import (
	"bytes"
	"math/bits"
	"strconv"
	"strings"
)

// longPlaces is how many decimals AppendLong writes at most.
const longPlaces = 17

// ParseLong reads up to 19 digits, and up to 19 more after a point, as mantissa × 2^exponent. The mantissa is rounded to 64 bits.
func ParseLong(text string) (mantissa uint64, exponent int, ok bool) {
	wholeText, fractionText, hasPoint := strings.Cut(text, ".")
	if len(wholeText) > 19 || len(fractionText) > 19 {
		return 0, 0, false
	}
	high, err := strconv.ParseUint(wholeText, 10, 64)
	if err != nil || !hasPoint {
		return high, 0, err == nil
	}
	fraction, err := strconv.ParseUint(fractionText, 10, 64)
	if err != nil || fraction == 0 {
		return high, 0, err == nil
	}
	unit := powersOfTen[len(fractionText)]
	low, rest := bits.Div64(fraction, 0, unit)
	if high == 0 {
		high, exponent = low, -64
		low, rest = bits.Div64(rest, 0, unit)
	}
	shift := bits.LeadingZeros64(high)
	mantissa, exponent = high<<shift|low>>(64-shift), exponent-shift
	if roundsUp(mantissa, low<<shift, rest) {
		mantissa++
		if mantissa == 0 {
			return 1, exponent + 64, true
		}
	}
	return mantissa, exponent, true
}

// roundsUp says whether n, followed by a word of binary places and more, is nearer to n+1. A tie goes to the even one.
func roundsUp(n, places, more uint64) bool {
	const half = 1 << 63
	return places > half || places == half && (more != 0 || n%2 == 1)
}

// AppendLong appends mantissa × 2^exponent, rounded to 17 decimals and without zeros at their end. The exponent
// must be from -128 to -1.
func AppendLong(dst []byte, mantissa uint64, exponent int) []byte {
	var whole, high, low uint64
	if exponent >= -64 {
		whole, high = mantissa>>-exponent, mantissa<<(64+exponent)
	} else {
		high, low = mantissa>>(-64-exponent), mantissa<<(128+exponent)
	}
	const unit = 1e17
	fraction, places := bits.Mul64(high, unit)
	carried, more := bits.Mul64(low, unit)
	places, carry := bits.Add64(places, carried, 0)
	fraction += carry
	if roundsUp(fraction, places, more) {
		fraction++
	}
	dst = appendUint(dst, whole+fraction/unit)
	if fraction%unit == 0 {
		return dst
	}
	// A leading 1 keeps the zeros after the point, and then becomes the point.
	dst = appendUint(dst, unit+fraction%unit)
	dst[len(dst)-longPlaces-1] = '.'
	return bytes.TrimRight(dst, "0")
}
