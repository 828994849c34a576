package stdlib

import (
	"math"
	"strings"

	"limitd/commands/lua"
)

func structLibrary() map[string]lua.Value {
	return map[string]lua.Value{
		"pack":   lua.Func(packStruct),
		"unpack": lua.MultiFunc(unpackStruct),
		"size":   lua.Func(structSize),
	}
}

// writeInteger writes the low size bytes of n, and zeros beyond its eight.
func writeInteger(s *lua.State, n uint64, size int, bigEndian bool) {
	s.Reserve(size)
	for i := range size {
		if bigEndian {
			i = size - 1 - i
		}
		s.Buf = append(s.Buf, byte(n>>(8*i)))
	}
}

func readInteger(data string, bigEndian bool) (n uint64) {
	for i := range len(data) {
		if !bigEndian {
			i = len(data) - 1 - i
		}
		n = n<<8 | uint64(data[i])
	}
	return n
}

func extendSign(n uint64, size int) int64 {
	unused := max(64-8*size, 0)
	return int64(n<<unused) >> unused
}

// layout reads a format of the struct library, field by field.
type layout struct {
	s         *lua.State
	rest      string
	bigEndian bool
	alignment int

	// The current field.
	letter byte
	size   int
}

var fieldSizes = [256]int{'b': 1, 'B': 1, 'h': 2, 'H': 2, 'l': 8, 'L': 8, 'T': 8, 'f': 4, 'd': 8, 'x': 1}

func newLayout(s *lua.State, args []lua.Value) layout {
	text, _, _ := strings.Cut(s.StringArg(args, 0), "\x00")
	s.Charge(8 * len(text))
	return layout{s: s, rest: text, alignment: 1}
}

// next moves to the next field, and reports whether there is one.
func (l *layout) next() bool {
	const largestInteger = 32
	for l.rest != "" {
		l.letter, l.rest = l.rest[0], l.rest[1:]
		l.size = fieldSizes[l.letter]
		switch l.letter {
		case ' ':
		case '<', '>':
			l.bigEndian = l.letter == '>'
		case '!':
			l.alignment = l.number(8)
			if l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
				l.s.Fail("alignment %d is not a power of 2", l.alignment)
			}
		case 'c':
			l.size = l.number(1)
			return true
		case 'i', 'I':
			l.size = l.number(4)
			if l.size > largestInteger {
				l.s.Fail("integral size %d is larger than limit of %d", l.size, largestInteger)
			}
			return true
		default:
			if l.size == 0 && l.letter != 's' {
				l.s.FailArg(0, "invalid format option '"+string([]byte{l.letter})+"'")
			}
			return true
		}
	}
	return false
}

func (l *layout) number(fallback int) int {
	if l.rest == "" || l.rest[0]-'0' >= 10 {
		return fallback
	}
	var n int64
	for ; l.rest != "" && l.rest[0]-'0' < 10; l.rest = l.rest[1:] {
		n = 10*n + int64(l.rest[0]-'0')
		if n > math.MaxInt32 {
			l.s.Fail("integral size overflow")
		}
	}
	return int(n)
}

// padding returns how many bytes precede the current field if it would start at offset.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.letter == 'c' {
		return 0
	}
	unit := min(l.size, l.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

func packStruct(s *lua.State, args []lua.Value) lua.Value {
	l, start := newLayout(s, args), len(s.Buf)
	args = append(args[:len(args):len(args)], lua.Nil) // a missing argument is reported as nil
	for i := 1; l.next(); {
		writeInteger(s, 0, l.padding(len(s.Buf)-start), false)
		if l.letter == 'x' {
			s.Write("\x00")
		} else {
			l.pack(args, i)
			i++
		}
	}
	return s.Finish(start)
}

func (l *layout) pack(args []lua.Value, i int) {
	switch s := l.s; l.letter {
	case 'f':
		writeInteger(s, uint64(math.Float32bits(float32(s.NumberArg(args, i)))), l.size, l.bigEndian)
	case 'd':
		writeInteger(s, math.Float64bits(s.NumberArg(args, i)), l.size, l.bigEndian)
	case 's':
		s.Write(s.StringArg(args, i))
		s.Write("\x00")
	case 'c':
		text := s.StringArg(args, i)
		if len(text) < l.size {
			s.FailArg(i+1, "string too short")
		}
		if l.size > 0 {
			text = text[:l.size]
		}
		s.Write(text)
	default:
		writeInteger(s, unsigned(s.NumberArg(args, i)), l.size, l.bigEndian)
	}
}

func unpackStruct(s *lua.State, args []lua.Value) int {
	l, data, at, count := newLayout(s, args), s.StringArg(args, 1), s.OptionalIntArg(args, 2, 1)-1, 0
	if at < 0 {
		s.FailArg(2, "offset must be 1 or greater")
	}
	for ; l.next(); at += l.size {
		at += l.padding(at)
		switch {
		case at > len(data):
		case l.letter == 'c' && l.size == 0:
			l.size = l.popLength(count)
			count--
		case l.letter == 's':
			l.size = strings.IndexByte(data[at:], 0) + 1
			if l.size == 0 {
				s.Fail("unfinished string in data")
			}
		}
		if l.size < 0 || l.size > len(data)-at {
			s.FailArg(1, "data string too short")
		}
		if count+len(args) >= lua.MaxResults {
			s.Fail("stack overflow (too many results)")
		}
		if l.letter != 'x' {
			count += s.PushAll(l.decode(data[at : at+l.size]))
		}
	}
	return count + s.PushAll(lua.Int(at+1))
}

// popLength takes the last of count results as the length of a c0 field.
func (l *layout) popLength(count int) int {
	if count > 0 {
		if n, ok := l.s.ToNumber(l.s.Pop()); ok {
			return int(lua.Truncate(n))
		}
	}
	l.s.Fail("format 'c0' needs a previous size")
	return 0
}

func (l *layout) decode(field string) lua.Value {
	switch l.letter {
	case 'c':
		return l.s.String(field)
	case 's':
		return l.s.String(field[:len(field)-1])
	}
	switch n := readInteger(field, l.bigEndian); {
	case l.letter == 'f':
		return lua.Number(float64(math.Float32frombits(uint32(n))))
	case l.letter == 'd':
		return lua.Number(math.Float64frombits(n))
	case l.letter >= 'a':
		return lua.Number(float64(extendSign(n, l.size)))
	default:
		return lua.Number(float64(n))
	}
}

func structSize(s *lua.State, args []lua.Value) lua.Value {
	l, size := newLayout(s, args), 0
	for ; l.next(); size += l.padding(size) + l.size {
		if l.letter == 's' {
			s.FailArg(0, "option 's' has no fixed size")
		}
		if l.letter == 'c' && l.size == 0 {
			s.FailArg(0, "option 'c0' has no fixed size")
		}
	}
	return lua.Int(size)
}
