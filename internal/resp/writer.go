package resp

import (
	"encoding/binary"
	"slices"

	"limitd/internal/decimal"
	"limitd/internal/sys"

	"github.com/tidwall/redcon"
)

// Writer appends replies to a buffer, in RESP2 or RESP3.
type Writer struct {
	Buf   []byte
	RESP3 bool
}

// OK writes the status OK.
func (w *Writer) OK() { w.Buf = redcon.AppendOK(w.Buf) }

// Status writes a simple string. Line breaks become spaces.
func (w *Writer) Status(text string) { w.Buf = redcon.AppendString(w.Buf, text) }

// Error writes an error, whose text starts with its code. Line breaks become spaces.
func (w *Writer) Error(text string) { w.Buf = redcon.AppendError(w.Buf, text) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Buf = redcon.AppendInt(w.Buf, n) }

// Ints writes an array of integers. It is every decision's reply, so numbers of up to eight
// digits are written with one store each.
func (w *Writer) Ints(values ...int64) {
	const longest = len(":-9223372036854775808\r\n")
	buf := slices.Grow(redcon.AppendArray(w.Buf, len(values)), longest*len(values))
	for _, n := range values {
		if uint64(n) >= 1e8 {
			buf = redcon.AppendInt(buf, n)
			continue
		}
		// A loop that the processor predicts lets it go on to the next number before these
		// digits are worked out.
		digits, size := uint64(n)+'0', uint(1)
		if n >= 10 {
			size++
			for power := int64(100); n >= power; power *= 10 {
				size++
			}
			digits = (decimal.EightDigits(uint64(n)) + 0x3030303030303030) >> ((64 - 8*size) & 63)
		}
		room := (*[11]byte)(buf[len(buf):cap(buf)])
		room[0] = ':'
		binary.LittleEndian.PutUint64(room[1:], digits)
		binary.LittleEndian.PutUint16(room[1+size:], crlf)
		buf = buf[:len(buf)+int(size)+3]
	}
	w.Buf = buf
}

// StringFraming is the most that a string takes beyond its bytes.
const StringFraming = len("$9999999999\r\n\r\n")

// Bulk writes a binary string.
func (w *Writer) Bulk(b []byte) { w.String(sys.String(b)) }

// String writes a binary string. Long replies are made of these, so the buffer grows in long steps.
func (w *Writer) String(s string) {
	const maxStep = 4 << 20
	if cap(w.Buf)-len(w.Buf) < len(s)+StringFraming {
		w.Buf = slices.Grow(w.Buf, max(len(s)+StringFraming, min(len(w.Buf), maxStep)))
	}
	w.Buf = redcon.AppendBulkString(w.Buf, s)
}

// Strings writes an array of binary strings.
func (w *Writer) Strings(values ...string) {
	w.Array(len(values))
	for _, s := range values {
		w.String(s)
	}
}

// Text writes lines for people to read: in RESP3, a verbatim string.
func (w *Writer) Text(s string) { w.Verbatim("txt", s) }

// Null writes the absence of a string.
func (w *Writer) Null() {
	if w.RESP3 {
		w.Buf = append(w.Buf, "_\r\n"...)
	} else {
		w.Buf = redcon.AppendNull(w.Buf)
	}
}

// NullArray writes the absence of an array.
func (w *Writer) NullArray() {
	if w.RESP3 {
		w.Null()
	} else {
		w.Array(-1)
	}
}

// DoubleText writes a floating-point number that is already text: in RESP2, a string.
func (w *Writer) DoubleText(text []byte) {
	if w.RESP3 {
		w.Buf = append(append(append(w.Buf, ','), text...), "\r\n"...)
	} else {
		w.Bulk(text)
	}
}

// Push starts a message of n replies that no command asked for: in RESP2, an array.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

// Array starts an array of n replies.
func (w *Writer) Array(n int) { w.Buf = redcon.AppendArray(w.Buf, n) }

// Set starts a set of n replies: in RESP2, an array.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Map starts n pairs of replies: in RESP2, a flat array.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

func (w *Writer) aggregate(kind byte, length, lengthAsArray int) {
	if !w.RESP3 {
		w.Array(lengthAsArray)
		return
	}
	start := len(w.Buf)
	w.Array(length)
	w.Buf[start] = kind
}

// StringField writes one pair of a map.
func (w *Writer) StringField(name, value string) {
	w.String(name)
	w.String(value)
}

// IntField writes one pair of a map.
func (w *Writer) IntField(name string, value int64) {
	w.String(name)
	w.Int(value)
}
