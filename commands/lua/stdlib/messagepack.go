package stdlib

import (
	"math"

	"limitd/commands/lua"
)

// MessagePack's type bytes. Wider forms of a type follow the narrowest.
const (
	packFixMap    = 0x80
	packFixArray  = 0x90
	packFixString = 0xa0
	packNil       = 0xc0
	packFalse     = 0xc2
	packTrue      = 0xc3
	packFloat32   = 0xca
	packFloat64   = 0xcb
	packUint8     = 0xcc
	packInt8      = 0xd0
	packString8   = 0xd9
	packArray16   = 0xdc
	packMap16     = 0xde
	packNegative  = 0xe0

	// maxPackDepth is where cmsgpack writes nil for a table, so that a cycle ends.
	maxPackDepth = 16
)

func messagePackLibrary() map[string]lua.Value {
	return map[string]lua.Value{
		"_NAME":    lua.Constant("cmsgpack"),
		"_VERSION": lua.Constant("lua-cmsgpack 0.4.0"),
		"pack":     lua.Func(packMessages),
		"unpack": lua.MultiFunc(func(s *lua.State, args []lua.Value) int {
			return unpackMessages(s, s.StringArg(args, 0), 0, 0)
		}),
		"unpack_one": lua.MultiFunc(func(s *lua.State, args []lua.Value) int {
			return unpackMessages(s, s.StringArg(args, 0), 1, s.OptionalIntArg(args, 1, 0))
		}),
		"unpack_limit": lua.MultiFunc(func(s *lua.State, args []lua.Value) int {
			return unpackMessages(s, s.StringArg(args, 0), s.IntArg(args, 1), s.OptionalIntArg(args, 2, 0))
		}),
	}
}

func packMessages(s *lua.State, args []lua.Value) lua.Value {
	if len(args) == 0 {
		s.FailArg(-1, "MessagePack pack needs input.")
	}
	start := len(s.Buf)
	for _, v := range args {
		packValue(s, v, 0)
	}
	return s.Finish(start)
}

// packHead writes a type byte and a big-endian number of size bytes.
func packHead(s *lua.State, kind byte, n uint64, size int) {
	s.Charge(4)
	writeInteger(s, uint64(kind), 1, true)
	writeInteger(s, n, size, true)
}

func packValue(s *lua.State, v lua.Value, depth int) {
	switch {
	case v.IsNumber():
		packNumber(s, v.Num())
	case v.IsString():
		if n := len(v.Str()); n >= 32 && n <= math.MaxUint8 {
			packHead(s, packString8, uint64(n), 1)
		} else {
			packLength(s, n, 32, packFixString, packString8+1)
		}
		s.Write(v.Str())
	case v == lua.True:
		packHead(s, packTrue, 0, 0)
	case v == lua.False:
		packHead(s, packFalse, 0, 0)
	case v.Table() != nil && depth < maxPackDepth:
		packTable(s, v.Table(), depth+1)
	default:
		packHead(s, packNil, 0, 0)
	}
}

func packLength(s *lua.State, n, fixLimit int, fix, wide byte) {
	switch {
	case n < fixLimit:
		packHead(s, fix|byte(n), 0, 0)
	case n <= math.MaxUint16:
		packHead(s, wide, uint64(n), 2)
	default:
		packHead(s, wide+1, uint64(n), 4)
	}
}

func packNumber(s *lua.State, n float64) {
	whole := lua.Truncate(n)
	switch {
	case float64(whole) != n && float64(float32(n)) == n:
		packHead(s, packFloat32, uint64(math.Float32bits(float32(n))), 4)
	case float64(whole) != n:
		packHead(s, packFloat64, math.Float64bits(n), 8)
	case whole >= -32 && whole <= math.MaxInt8:
		packHead(s, byte(whole), 0, 0)
	default:
		kind, magnitude, size := byte(packUint8), uint64(whole), 1
		if whole < 0 {
			kind, magnitude = packInt8, uint64(^whole)<<1
		}
		for ; magnitude>>(8*size) != 0; size *= 2 {
			kind++
		}
		packHead(s, kind, uint64(whole), size)
	}
}

func packTable(s *lua.State, t *lua.Table, depth int) {
	if count, largest, ok := countItems(t); ok && count == largest {
		packLength(s, count, 16, packFixArray, packArray16)
		for i := 1; i <= count; i++ {
			packValue(s, t.At(i), depth)
		}
		return
	}
	packLength(s, t.Count(), 16, packFixMap, packMap16)
	for key, value := range t.All() {
		packValue(s, key, depth)
		packValue(s, value, depth)
	}
}

// unpackMessages decodes up to limit values from an offset on, after the offset at which to
// go on. With neither a limit nor an offset it decodes all, and returns only them.
func unpackMessages(s *lua.State, data string, limit, offset int) int {
	if offset < 0 || limit < 0 {
		s.Fail("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	}
	if offset > len(data) {
		s.Fail("Start offset %d greater than input length %d.", offset, len(data))
	}
	all, u := limit == 0 && offset == 0, unpacker{s, data[offset:]}
	var values []lua.Value
	for i := 0; u.rest != "" && (all || i < limit); i++ {
		u.checkRoom(i, lua.MaxResults)
		values = append(values, u.value(0))
		s.Push(values[i])
	}
	if all {
		return len(values)
	}
	next := len(data) - len(u.rest)
	if u.rest == "" {
		next = -1
	}
	return s.PushAll(lua.Int(next)) + s.PushAll(values...)
}

type unpacker struct {
	s    *lua.State
	rest string
}

func (u *unpacker) checkRoom(used, limit int) {
	if used >= limit {
		u.s.Fail("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
	}
}

func (u *unpacker) take(n uint64) string {
	if n > uint64(len(u.rest)) {
		u.s.Fail("Missing bytes in input.")
	}
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpacker) number(size uint64) uint64 { return readInteger(u.take(size), true) }

func (u *unpacker) value(depth int) lua.Value {
	u.s.Charge(8)
	u.checkRoom(depth, maxCodecDepth)
	switch kind := u.number(1); {
	case kind < packFixMap || kind >= packNegative:
		return lua.Int(int(int8(kind)))
	case kind < packFixArray:
		return u.table(kind-packFixMap, true, depth)
	case kind < packFixString:
		return u.table(kind-packFixArray, false, depth)
	case kind < packNil:
		return u.s.String(u.take(kind - packFixString))
	case kind == packNil:
		return lua.Nil
	case kind == packFalse || kind == packTrue:
		return lua.Bool(kind == packTrue)
	case kind == packFloat32:
		return lua.Number(float64(math.Float32frombits(uint32(u.number(4)))))
	case kind == packFloat64:
		return lua.Number(math.Float64frombits(u.number(8)))
	case kind-packUint8 < 4:
		return lua.Number(float64(int64(u.number(1 << (kind - packUint8))))) // 2^63 and above wrap, as in Redis
	case kind-packInt8 < 4:
		size := 1 << (kind - packInt8)
		return lua.Number(float64(extendSign(u.number(uint64(size)), size)))
	case kind-packString8 < 3:
		return u.s.String(u.take(u.number(1 << (kind - packString8))))
	case kind >= packArray16:
		return u.table(u.number(2<<(kind&1)), kind >= packMap16, depth)
	}
	u.s.Fail("Bad data format in input.")
	return lua.Nil
}

func (u *unpacker) table(length uint64, isMap bool, depth int) lua.Value {
	t := u.s.NewTable(0, 0)
	u.s.Push(t.Value())
	for i := range length {
		key := lua.Number(float64(i + 1))
		if isMap {
			key = u.value(depth + 1)
		}
		u.s.Push(key)
		u.s.Set(t, key, u.value(depth+1))
		u.s.Pop()
	}
	return u.s.Pop()
}
