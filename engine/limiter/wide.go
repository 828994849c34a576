package limiter

import "math/bits"

// wide is an unsigned 128-bit integer: room for a count times a duration.
type wide struct{ hi, lo uint64 }

func mul(a, b uint64) wide {
	hi, lo := bits.Mul64(a, b)
	return wide{hi, lo}
}

// times returns w*n, which must fit.
func (w wide) times(n uint64) wide {
	product := mul(w.lo, n)
	product.hi += w.hi * n
	return product
}

func (w wide) plus(v wide) wide {
	lo, carry := bits.Add64(w.lo, v.lo, 0)
	return wide{w.hi + v.hi + carry, lo}
}

// minus returns w-v, or zero if v is larger.
func (w wide) minus(v wide) wide {
	lo, borrow := bits.Sub64(w.lo, v.lo, 0)
	hi, borrow := bits.Sub64(w.hi, v.hi, borrow)
	if borrow != 0 {
		return wide{}
	}
	return wide{hi, lo}
}

func (w wide) less(v wide) bool { return w.hi < v.hi || w.hi == v.hi && w.lo < v.lo }

func (w wide) atMost(v wide) wide {
	if v.less(w) {
		return v
	}
	return w
}

func (w wide) atLeast(v wide) wide {
	if w.less(v) {
		return v
	}
	return w
}

func (w wide) divMod(n uint64) (wide, uint64) {
	lo, rem := bits.Div64(w.hi%n, w.lo, n)
	return wide{w.hi / n, lo}, rem
}

// ceilDiv returns w/n rounded up, which must fit in 64 bits.
func (w wide) ceilDiv(n uint64) uint64 {
	quo, rem := bits.Div64(w.hi, w.lo, n)
	if rem != 0 {
		quo++
	}
	return quo
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// byteWidth returns how many bytes hold n.
func byteWidth(n uint64) int { return (bits.Len64(n) + 7) / 8 }

// appendUint appends the low width bytes of n, least significant first.
func appendUint(dst []byte, n uint64, width int) []byte {
	for ; width > 0; width-- {
		dst = append(dst, byte(n))
		n >>= 8
	}
	return dst
}

// readUint reads all of b as appendUint wrote it.
func readUint(b []byte) (n uint64) {
	for i := len(b) - 1; i >= 0; i-- {
		n = n<<8 | uint64(b[i])
	}
	return n
}
