package lua

import (
	"math"
	"strconv"

	"limitd/commands/lua/syntax"
	"limitd/internal/decimal"
)

// AppendNumber appends n as tostring writes it: C's %.14g.
func AppendNumber(dst []byte, n float64) []byte {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		if math.Signbit(n) {
			dst = append(dst, '-')
		}
		if math.IsNaN(n) {
			return append(dst, "nan"...)
		}
		return append(dst, "inf"...)
	}
	return decimal.Append14(dst, n)
}

// Truncate converts n as C does on x86-64, where whatever does not fit becomes the
// lowest integer. Go leaves that case to the processor.
func Truncate(n float64) int64 {
	if n >= -(1<<63) && n < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

// ToNumber returns the number that v is or spells.
func (s *State) ToNumber(v Value) (float64, bool) {
	if v.IsNumber() {
		return v.num, true
	}
	if !v.IsString() {
		return 0, false
	}
	if n, ok := decimal.Parse(v.obj.str); ok {
		s.steps -= 8
		return n, true
	}
	n, ok := syntax.ParseNumber(v.obj.str)
	s.ChargeReading(n, len(v.obj.str))
	return n, ok
}

// ChargeReading charges for having read n from so many bytes.
func (s *State) ChargeReading(n float64, length int) {
	const hardSteps = 8000
	if syntax.IsHard(n, length) {
		s.Charge(hardSteps)
	}
	s.Charge(NumberSteps + 2*length)
}

// Invalid is the result of an invalid operation in C on x86-64: a NaN with its sign set.
func Invalid() float64 { return math.Copysign(math.NaN(), -1) }

// Pow is C's pow.
func Pow(x, y float64) float64 {
	if x == 10 && y == math.Trunc(y) && (y > 22 && y < 309 || y < -22 && y > -308) {
		// math.Pow is an ulp or more off for large powers of ten.
		if power, ok := syntax.ParseNumber("1e" + strconv.Itoa(int(y))); ok {
			return power
		}
	}
	power := math.Pow(x, y)
	if math.IsNaN(power) && !math.IsNaN(x) && !math.IsNaN(y) {
		return Invalid()
	}
	return power
}

// modulo takes the sign of the divisor. The conversion forbids a fused multiply-add.
func modulo(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }
