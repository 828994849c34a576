package decimal

import (
	"math/bits"
	"strings"
)

// signedLong is ±mantissa × 2^exponent. The mantissa has its top bit set, or is 0.
type signedLong struct {
	mantissa uint64
	exponent int
	negative bool
}

func parseSignedLong(text string) (n signedLong, ok bool) {
	text, n.negative = strings.CutPrefix(text, "-")
	n.mantissa, n.exponent, ok = ParseLong(text)
	shift := bits.LeadingZeros64(n.mantissa)
	n.mantissa, n.exponent = n.mantissa<<shift, n.exponent-shift
	return n, ok
}

// plus rounds the sum to 64 bits. It fails if the sizes are so far apart that 128 bits do not hold it exactly.
func (n signedLong) plus(other signedLong) (sum signedLong, ok bool) {
	if n.mantissa == 0 {
		return other, true
	} else if other.mantissa == 0 {
		return n, true
	}
	if n.exponent < other.exponent || n.exponent == other.exponent && n.mantissa < other.mantissa {
		n, other = other, n
	}
	gap := n.exponent - other.exponent
	if gap > 63 {
		return sum, false
	}
	combine := bits.Add64
	if n.negative != other.negative {
		combine = bits.Sub64
	}
	low, carry := combine(n.mantissa<<63, other.mantissa<<(63-gap), 0)
	high, _ := combine(n.mantissa>>1, other.mantissa>>(gap+1), carry)
	n.exponent++
	if high == 0 {
		high, low, n.exponent = low, 0, n.exponent-64
	}
	shift := bits.LeadingZeros64(high)
	n.mantissa, n.exponent = high<<shift|low>>(64-shift), n.exponent-shift
	if roundsUp(n.mantissa, low<<shift, 0) {
		n.mantissa++
		if n.mantissa == 0 {
			n.mantissa, n.exponent = 1<<63, n.exponent+1
		}
	}
	return n, true
}

// AppendSum appends the sum of two numbers as AppendLong does. Each is what ParseLong reads, perhaps after a minus. It
// fails for others, and for some sums that are huge or tiny, and then writes nothing. a and b may lie in the spare room of dst.
func AppendSum(dst []byte, a, b string) (_ []byte, ok bool) {
	x, xOK := parseSignedLong(a)
	y, yOK := parseSignedLong(b)
	if !xOK || !yOK {
		return dst, false
	}
	// From this exponent on, a number does not print as 0, which would have no sign.
	const leastExponent = -63 - 56
	sum, ok := x.plus(y)
	switch {
	case ok && sum.mantissa == 0:
		return append(dst, '0'), true
	case !ok || sum.exponent < leastExponent || sum.exponent >= 0:
		return dst, false
	case sum.negative:
		dst = append(dst, '-')
	}
	return AppendLong(dst, sum.mantissa, sum.exponent), true
}
