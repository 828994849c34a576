package resp

import (
	"bytes"
	"math"
	"strconv"

	"limitd/internal/decimal"
)

// Bool writes a boolean: in RESP2, 1 or 0.
func (w *Writer) Bool(b bool) {
	switch {
	case w.RESP3 && b:
		w.Buf = append(w.Buf, "#t\r\n"...)
	case w.RESP3:
		w.Buf = append(w.Buf, "#f\r\n"...)
	case b:
		w.Int(1)
	default:
		w.Int(0)
	}
}

// Double writes a floating-point number: in RESP2, a string.
func (w *Writer) Double(n float64) {
	var room [32]byte
	w.DoubleText(AppendDouble(room[:0], n))
}

// BigNumber writes the digits of an integer of any size: in RESP2, a string.
// They must not hold a line break.
func (w *Writer) BigNumber(digits string) {
	if !w.RESP3 {
		w.String(digits)
		return
	}
	w.Buf = append(append(append(w.Buf, '('), digits...), "\r\n"...)
}

// Verbatim writes text in a format such as "txt", which is cut or padded to three bytes.
// RESP2 gets the text alone.
func (w *Writer) Verbatim(format, text string) {
	if !w.RESP3 {
		w.String(text)
		return
	}
	start := len(w.Buf)
	w.String((format + "   ")[:3] + ":" + text)
	w.Buf[start] = '='
}

// AppendDouble appends n as Redis writes a score: as an integer if it is whole and at
// most 2^62, and otherwise in the fewest digits that read back as n.
func AppendDouble(dst []byte, n float64) []byte {
	switch {
	case n == 0 && math.Signbit(n):
		return append(dst, "-0"...)
	case math.Abs(n) <= 1<<62 && n == float64(int64(n)):
		return decimal.AppendInt(dst, int64(n))
	case math.IsNaN(n):
		return append(dst, "nan"...)
	case math.IsInf(n, 1):
		return append(dst, "inf"...)
	case math.IsInf(n, -1):
		return append(dst, "-inf"...)
	}
	// Redis leaves out the exponent for few decimals, for a number near 1, and for a whole
	// number that ends in few zeros.
	start, size := len(dst), math.Abs(n)
	if size < 1e-7 || size > 1e25 {
		return appendScientific(dst, n)
	}
	dst = decimal.AppendShortest(dst, n)
	if size >= 1e-3 && size < 1e4 {
		return dst
	}
	point := bytes.IndexByte(dst[start:], '.')
	if point >= 0 && len(dst)-start-point <= 7 || point < 0 && !bytes.HasSuffix(dst, []byte("00000000")) {
		return dst
	}
	if point >= 0 && n >= 1e4 && n < 1e10 { // a Unix time, as a rule: move the point, to save a second conversion
		copy(dst[start+2:], dst[start+1:start+point])
		dst[start+1] = '.'
		return append(dst, 'e', '+', '0'+byte(point-1))
	}
	return appendScientific(dst[:start], n)
}

// appendScientific does not pad the exponent with a zero, as strconv does.
func appendScientific(dst []byte, n float64) []byte {
	dst = strconv.AppendFloat(dst, n, 'e', -1, 64)
	if last := len(dst) - 1; dst[last-3] == 'e' && dst[last-1] == '0' {
		return append(dst[:last-1], dst[last])
	}
	return dst
}
