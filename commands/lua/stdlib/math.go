package stdlib

import (
	"math"
	"math/rand/v2"

	"limitd/commands/lua"
)

const radiansPerDegree = math.Pi / 180

func mathLibrary() map[string]lua.Value {
	remainder := lua.Func(floatRemainder)
	library := map[string]lua.Value{
		"huge":       lua.Number(math.Inf(1)),
		"pi":         lua.Number(math.Pi),
		"floor":      cheapMath(math.Floor),
		"ceil":       cheapMath(math.Ceil),
		"abs":        cheapMath(math.Abs),
		"atan2":      binaryMath(math.Atan2),
		"pow":        binaryMath(lua.Pow),
		"fmod":       remainder,
		"mod":        remainder,
		"frexp":      lua.MultiFunc(splitExponent),
		"ldexp":      lua.Func(joinExponent),
		"modf":       lua.MultiFunc(splitFraction),
		"max":        extreme(1),
		"min":        extreme(-1),
		"random":     lua.Func(random),
		"randomseed": lua.MultiFunc(seedRandom),
	}
	for name, f := range map[string]func(float64) float64{
		"sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / radiansPerDegree },
		"rad": func(x float64) float64 { return x * radiansPerDegree },
	} {
		library[name] = lua.Func(func(s *lua.State, args []lua.Value) lua.Value {
			s.Charge(6)
			return mathResult(f(s.NumberArg(args, 0)))
		})
	}
	return library
}

func cheapMath(f func(float64) float64) lua.Value {
	return lua.UnaryFunc(func(s *lua.State, args []lua.Value) lua.Value { return lua.Number(f(s.NumberArg(args, 0))) }, f)
}

// mathResult gives a NaN the sign that C's does, which shows when it is printed.
func mathResult(n float64) lua.Value {
	if math.IsNaN(n) {
		n = lua.Invalid()
	}
	return lua.Number(n)
}

// log10 is exact for powers of ten, as C's is and Go's is not. Scripts count digits with it.
func log10(x float64) float64 {
	logarithm := math.Log10(x)
	if whole := math.Round(logarithm); math.Abs(logarithm-whole) < 1e-9 && lua.Pow(10, whole) == x {
		return whole
	}
	return logarithm
}

func binaryMath(f func(x, y float64) float64) lua.Value {
	return lua.Func(func(s *lua.State, args []lua.Value) lua.Value {
		s.Charge(30)
		return lua.Number(f(s.NumberArg(args, 0), s.NumberArg(args, 1)))
	})
}

func floatRemainder(s *lua.State, args []lua.Value) lua.Value {
	x, y := s.NumberArg(args, 0), s.NumberArg(args, 1)
	_, large := math.Frexp(x)
	_, small := math.Frexp(y)
	s.Charge(4 * max(large-small, 1)) // math.Mod takes a turn for each bit of the quotient
	return mathResult(math.Mod(x, y))
}

func splitExponent(s *lua.State, args []lua.Value) int {
	fraction, exponent := math.Frexp(s.NumberArg(args, 0))
	return s.PushAll(lua.Number(fraction), lua.Int(exponent))
}

func joinExponent(s *lua.State, args []lua.Value) lua.Value {
	return lua.Number(math.Ldexp(s.NumberArg(args, 0), s.IntArg(args, 1)))
}

func splitFraction(s *lua.State, args []lua.Value) int {
	whole, fraction := math.Modf(s.NumberArg(args, 0))
	if math.IsInf(whole, 0) {
		fraction = math.Copysign(0, whole)
	}
	return s.PushAll(lua.Number(whole), lua.Number(fraction))
}

// extreme returns max for the sign 1 and min for -1.
func extreme(sign float64) lua.Value {
	choose := func(best, n float64) float64 {
		if sign*n > sign*best {
			return n
		}
		return best
	}
	return lua.BinaryFunc(func(s *lua.State, args []lua.Value) lua.Value {
		best := s.NumberArg(args, 0)
		for i := 1; i < len(args); i++ {
			best = choose(best, s.NumberArg(args, i))
		}
		return lua.Number(best)
	}, choose)
}

func seedRandom(s *lua.State, args []lua.Value) int {
	state := sessionOf(s)
	state.seeded, state.random = true, uint64(uint32(s.IntArg(args, 0)))<<16|0x330e
	return 0
}

// randomBits returns 31 bits: those of POSIX's lrand48 once the script has chosen a seed.
func randomBits(s *lua.State) uint32 {
	state, _ := s.Session.(*session)
	if state == nil || !state.seeded {
		return rand.Uint32() >> 1
	}
	state.random = (state.random*0x5deece66d + 0xb) & (1<<48 - 1)
	return uint32(state.random >> 17)
}

func random(s *lua.State, args []lua.Value) lua.Value {
	s.Charge(6)
	fraction := float64(randomBits(s)%math.MaxInt32) / math.MaxInt32
	low := 1
	switch len(args) {
	case 0:
		return lua.Number(fraction)
	case 1:
	case 2:
		low = s.IntArg(args, 0)
	default:
		s.Fail("wrong number of arguments")
	}
	high := s.IntArg(args, len(args)-1)
	if low > high {
		s.FailArg(len(args)-1, "interval is empty")
	}
	return lua.Number(math.Floor(fraction*(float64(high)-float64(low)+1)) + float64(low))
}
