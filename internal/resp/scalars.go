package resp

import (
	"bytes"
	"math"
	"strconv"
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
	if w.RESP3 {
		w.Buf = append(AppendDouble(append(w.Buf, ','), n), "\r\n"...)
		return
	}
	var room [32]byte
	w.Bulk(AppendDouble(room[:0], n))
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
	case math.Abs(n) <= 1<<62 && n == math.Trunc(n):
		return strconv.AppendInt(dst, int64(n), 10)
	case math.IsNaN(n):
		return append(dst, "nan"...)
	case math.IsInf(n, 1):
		return append(dst, "inf"...)
	case math.IsInf(n, -1):
		return append(dst, "-inf"...)
	}
	return appendShortest(dst, n)
}

// appendShortest uses an exponent only where Redis does, and never pads it with a zero.
func appendShortest(dst []byte, n float64) []byte {
	var room [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(room[:0], math.Abs(n), 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	if n < 0 {
		dst = append(dst, '-')
	}
	first, others := mantissa[0], mantissa[min(2, len(mantissa)):]
	const zeros = "0000000"
	switch lastPlace := exponent - len(others); {
	case lastPlace >= 0 && lastPlace <= len(zeros):
		return append(append(append(dst, first), others...), zeros[:lastPlace]...)
	case lastPlace >= 0 || lastPlace <= -7 && (exponent <= -4 || exponent >= 4):
		return append(append(append(dst, mantissa...), 'e', power[0]), bytes.TrimLeft(power[1:], "0")...)
	case exponent < 0:
		return append(append(append(append(dst, "0."...), zeros[:-exponent-1]...), first), others...)
	default:
		return append(append(append(append(dst, first), others[:exponent]...), '.'), others[exponent:]...)
	}
}
