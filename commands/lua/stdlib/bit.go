package stdlib

import (
	"fmt"
	"math"
	"math/bits"

	"limitd/commands/lua"
)

func bitLibrary() map[string]lua.Value {
	return map[string]lua.Value{
		"tobit":   bitUnary(func(x uint32) uint32 { return x }),
		"bnot":    bitUnary(func(x uint32) uint32 { return ^x }),
		"bswap":   bitUnary(bits.ReverseBytes32),
		"band":    bitFold(func(x, y uint32) uint32 { return x & y }),
		"bor":     bitFold(func(x, y uint32) uint32 { return x | y }),
		"bxor":    bitFold(func(x, y uint32) uint32 { return x ^ y }),
		"lshift":  bitShift(func(x uint32, n int) uint32 { return x << n }),
		"rshift":  bitShift(func(x uint32, n int) uint32 { return x >> n }),
		"arshift": bitShift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
		"rol":     bitShift(bits.RotateLeft32),
		"ror":     bitShift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
		"tohex":   lua.Func(toHex),
	}
}

// bitsArg rounds a number to 32 bits. The addition moves them to the end of the mantissa.
func bitsArg(s *lua.State, args []lua.Value, i int) uint32 {
	return uint32(math.Float64bits(s.NumberArg(args, i) + (1<<52 + 1<<51)))
}

func signed(x uint32) lua.Value { return lua.Int(int(int32(x))) }

func bitUnary(f func(uint32) uint32) lua.Value {
	return lua.Func(func(s *lua.State, args []lua.Value) lua.Value { return signed(f(bitsArg(s, args, 0))) })
}

func bitFold(f func(x, y uint32) uint32) lua.Value {
	return lua.Func(func(s *lua.State, args []lua.Value) lua.Value {
		x := bitsArg(s, args, 0)
		for i := len(args) - 1; i > 0; i-- {
			x = f(x, bitsArg(s, args, i))
		}
		return signed(x)
	})
}

func bitShift(f func(x uint32, n int) uint32) lua.Value {
	return lua.Func(func(s *lua.State, args []lua.Value) lua.Value {
		return signed(f(bitsArg(s, args, 0), int(bitsArg(s, args, 1)&31)))
	})
}

func toHex(s *lua.State, args []lua.Value) lua.Value {
	x, digits, layout := bitsArg(s, args, 0), int64(8), "%08x"
	if len(args) > 1 {
		digits = int64(int32(bitsArg(s, args, 1)))
	}
	if digits < 0 {
		digits, layout = -digits, "%08X"
	}
	s.Charge(40)
	return s.String(fmt.Sprintf(layout, x)[8-min(digits, 8):])
}
