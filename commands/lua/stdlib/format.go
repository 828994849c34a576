package stdlib

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"limitd/commands/lua"
)

// directive is one conversion of C's printf.
type directive struct {
	flags            string
	width, precision int // the precision is -1 if absent
	verb             byte
}

// longestNumber is room for %99.99f of the largest number.
const longestNumber = 512

func format(s *lua.State, args []lua.Value) lua.Value {
	template, start := s.StringArg(args, 0), len(s.Buf)
	for i := 0; ; {
		plain, rest, found := strings.Cut(template, "%")
		s.Write(plain)
		if !found {
			return s.Finish(start)
		}
		s.Charge(4)
		if strings.HasPrefix(rest, "%") {
			s.Write("%")
			template = rest[1:]
			continue
		}
		i++
		if i >= len(args) {
			s.FailArg(i, "no value")
		}
		var d directive
		template = d.parse(s, rest)
		d.write(s, args, i)
	}
}

// parse reads what follows a percent sign, and returns the rest.
func (d *directive) parse(s *lua.State, text string) string {
	afterFlags := strings.TrimLeft(text, "-+ #0")
	d.flags, d.precision = text[:len(text)-len(afterFlags)], -1
	if len(d.flags) > 5 {
		s.Charge(len(d.flags))
		s.Fail("invalid format (repeated flags)")
	}
	d.width, text = twoDigits(s, afterFlags)
	if rest, ok := strings.CutPrefix(text, "."); ok {
		d.precision, text = twoDigits(s, rest)
	}
	if text == "" {
		s.Fail("invalid option '%%' to 'format'")
	}
	d.verb = text[0]
	return text[1:]
}

func twoDigits(s *lua.State, text string) (int, string) {
	n := 0
	for i := 0; text != "" && text[0]-'0' < 10; i++ {
		if i == 2 {
			s.Fail("invalid format (width or precision too long)")
		}
		n, text = 10*n+int(text[0]-'0'), text[1:]
	}
	return n, text
}

func (d *directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

func (d *directive) write(s *lua.State, args []lua.Value, i int) {
	s.Reserve(longestNumber)
	start, digitsAt := len(s.Buf), -1 // where zeros may pad
	switch d.verb {
	case 'd', 'i', 'o', 'u', 'x', 'X':
		n := s.NumberArg(args, i)
		s.Buf, digitsAt = d.appendInteger(s.Buf, n)
	case 'e', 'E', 'f', 'g', 'G':
		n := s.NumberArg(args, i)
		if _, exponent := math.Frexp(n); d.verb == 'f' || d.precision > 15 {
			s.Charge(10 * (max(exponent, -exponent) + d.precision + 1)) // long arithmetic
		}
		s.Buf, digitsAt = d.appendFloat(s.Buf, n)
	case 'c':
		if c := byte(s.IntArg(args, i)); c != 0 {
			s.Buf = append(s.Buf, c)
		}
	case 's':
		s.Write(d.clip(s.StringArg(args, i)))
	case 'q':
		writeEscaped(s, s.StringArg(args, i), &quotedEscapes)
		return
	default:
		s.Fail("invalid option '%%%s' to 'format'", []byte{d.verb})
	}
	if d.verb == 'X' || d.verb == 'E' || d.verb == 'G' {
		copy(s.Buf[start:], bytes.ToUpper(s.Buf[start:]))
	}
	switch missing := d.width - (len(s.Buf) - start); {
	case d.has('-'):
		s.Buf = pad(s.Buf, len(s.Buf), missing, ' ')
	case d.has('0') && digitsAt >= 0:
		s.Buf = pad(s.Buf, digitsAt, missing, '0')
	default:
		s.Buf = pad(s.Buf, start, missing, ' ')
	}
}

// pad inserts n copies of filler, if n is above 0.
func pad(b []byte, at, n int, filler byte) []byte {
	if n <= 0 {
		return b
	}
	return slices.Insert(b, at, bytes.Repeat([]byte{filler}, n)...)
}

// clip cuts text at the precision and, unless Lua bypasses C for it, at a zero byte.
func (d *directive) clip(text string) string {
	if d.precision >= 0 {
		text = text[:min(len(text), d.precision)]
	}
	if len(text) < 100 {
		text, _, _ = strings.Cut(text, "\x00")
	}
	return text
}

func (d *directive) appendSign(b []byte, negative bool) []byte {
	switch {
	case negative:
		return append(b, '-')
	case d.has('+'):
		return append(b, '+')
	case d.has(' '):
		return append(b, ' ')
	}
	return b
}

// unsigned converts n as C does on x86-64.
func unsigned(n float64) uint64 {
	if n >= 1<<63 {
		return uint64(lua.Truncate(n-(1<<63))) ^ 1<<63
	}
	return uint64(lua.Truncate(n))
}

func (d *directive) appendInteger(b []byte, n float64) (_ []byte, digitsAt int) {
	magnitude, base := unsigned(n), 10
	switch d.verb {
	case 'd', 'i':
		whole := lua.Truncate(n)
		b, magnitude = d.appendSign(b, whole < 0), uint64(max(whole, -whole))
	case 'o':
		base = 8
	case 'x', 'X':
		base = 16
		if d.has('#') && magnitude != 0 {
			b = append(b, "0x"...)
		}
	}
	digitsAt = len(b)
	if base == 8 && d.has('#') && (magnitude != 0 || d.precision == 0) {
		b = append(b, '0')
	}
	if magnitude != 0 || d.precision != 0 {
		b = strconv.AppendUint(b, magnitude, base)
	}
	if d.precision >= 0 {
		return pad(b, digitsAt, d.precision-(len(b)-digitsAt), '0'), -1
	}
	return b, digitsAt
}

func (d *directive) appendFloat(b []byte, n float64) (_ []byte, digitsAt int) {
	b, n = d.appendSign(b, math.Signbit(n)), math.Abs(n)
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return lua.AppendNumber(b, n), -1
	}
	verb, precision := d.verb|0x20, d.precision
	if precision < 0 {
		precision = 6
	}
	if verb == 'g' {
		precision = max(precision, 1)
	}
	if d.has('#') {
		return fmt.Appendf(b, "%#.*"+string(rune(verb)), precision, n), len(b)
	}
	return strconv.AppendFloat(b, n, verb, precision, 64), len(b)
}

var quotedEscapes = [256]string{'"': `\"`, '\\': `\\`, '\n': "\\\n", '\r': `\r`, 0: `\000`}

// writeEscaped writes text in double quotes, replacing the bytes that have an escape.
func writeEscaped(s *lua.State, text string, escapes *[256]string) {
	s.Charge(len(text) / 2)
	s.Write(`"`)
	written := 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != "" {
			s.Write(text[written:i])
			s.Write(escape)
			written = i + 1
		}
	}
	s.Write(text[written:])
	s.Write(`"`)
}
