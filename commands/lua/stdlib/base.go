package stdlib

import (
	"errors"
	"strconv"
	"strings"

	"limitd/commands/lua"
	"limitd/commands/lua/syntax"
)

var (
	fieldMetatable = lua.Constant("__metatable")
	fieldToString  = lua.Constant("__tostring")
	nextFunction   = lua.MultiFunc(next)
	nextItem       = lua.MultiFunc(followingItem)
	kindNames      = func() (names [lua.KindUserdata + 1]lua.Value) {
		for kind := range names {
			names[kind] = lua.Constant(lua.Kind(kind).String())
		}
		return names
	}()
)

func baseFunctions() map[string]lua.Value {
	return map[string]lua.Value{
		"_VERSION":       lua.Constant("Lua 5.1"),
		"assert":         lua.MultiFunc(assert),
		"collectgarbage": lua.Func(collectGarbage),
		"error":          lua.Func(raise),
		"gcinfo":         lua.Func(func(s *lua.State, _ []lua.Value) lua.Value { return lua.Int(s.BytesInUse() >> 10) }),
		"getmetatable":   lua.Func(getMetatable),
		"ipairs":         iterator(nextItem, lua.Int(0)),
		"load":           lua.MultiFunc(load),
		"loadstring":     lua.MultiFunc(loadString),
		"next":           nextFunction,
		"pairs":          iterator(nextFunction, lua.Nil),
		"pcall":          ProtectedCall(func(_ *lua.State, raised lua.Value) lua.Value { return raised }),
		"rawequal":       lua.Func(rawEqual),
		"rawget":         lua.Func(rawGet),
		"rawset":         lua.Func(rawSet),
		"select":         lua.MultiFunc(selectArgs),
		"setmetatable":   lua.Func(setMetatable),
		"tonumber":       lua.UnaryFunc(toNumber, func(x float64) float64 { return x }),
		"tostring":       lua.Func(toString),
		"type":           lua.Func(func(s *lua.State, args []lua.Value) lua.Value { return kindNames[s.AnyArg(args, 0).Kind()] }),
		"unpack":         lua.MultiFunc(unpack),
		"xpcall":         lua.MultiFunc(callWithHandler),
	}
}

func assert(s *lua.State, args []lua.Value) int {
	if s.AnyArg(args, 0).Truthy() {
		return len(args) // they are the top of the stack
	}
	s.Fail("%s", s.OptionalStringArg(args, 1, "assertion failed!"))
	return 0
}

// collectGarbage only reports: Go's collector is not for a script to steer.
func collectGarbage(s *lua.State, args []lua.Value) lua.Value {
	if lua.Arg(args, 0).IsNil() {
		return lua.Int(0)
	}
	answers := []lua.Value{lua.Number(float64(s.BytesInUse()) / 1024), lua.True, lua.Int(200), lua.Int(200), lua.Int(0)}
	chosen := option(s, args, 0, "count", "step", "setpause", "setstepmul", "collect", "stop", "restart")
	return answers[min(chosen, len(answers)-1)]
}

func raise(s *lua.State, args []lua.Value) lua.Value {
	v, level := lua.Arg(args, 0), s.OptionalIntArg(args, 1, 1)
	if v.IsText() && level > 0 {
		start := len(s.Buf)
		s.Write(s.Where(level))
		s.WriteValue(v)
		v = s.Finish(start)
	}
	s.Raise(v)
	return lua.Nil
}

// ProtectedCall returns a pcall that passes what it catches through present.
func ProtectedCall(present func(s *lua.State, raised lua.Value) lua.Value) lua.Value {
	return lua.MultiFunc(func(s *lua.State, args []lua.Value) int {
		s.Push(lua.True)
		n, raised, ok := s.Try(s.AnyArg(args, 0), args[1:]...)
		if ok {
			return 1 + n
		}
		s.Push(raised)
		return s.PushAll(lua.False, present(s, raised))
	})
}

func callWithHandler(s *lua.State, args []lua.Value) int {
	handler := s.AnyArg(args, 1)
	s.Push(lua.True)
	n, raised, ok := s.Try(args[0])
	if ok {
		return 1 + n
	}
	// An error in the handler goes to the handler again, for a while.
	for tries := 0; tries < 200 && handler.Kind() == lua.KindFunction; tries++ {
		if n, raised, ok = s.Try(handler, raised); ok {
			for raised = lua.Nil; n > 0; n-- {
				raised = s.Pop()
			}
			return s.PushAll(lua.False, raised)
		}
	}
	return s.PushAll(lua.False, s.String("error in error handling"))
}

func getMetatable(s *lua.State, args []lua.Value) lua.Value {
	meta := s.Metatable(s.AnyArg(args, 0))
	if meta == nil {
		return lua.Nil
	}
	if disguise := meta.Get(fieldMetatable); !disguise.IsNil() {
		return disguise
	}
	return meta.Value()
}

func setMetatable(s *lua.State, args []lua.Value) lua.Value {
	t := s.TableArg(args, 0)
	if len(args) < 2 || !args[1].IsNil() && args[1].Table() == nil {
		s.FailArg(1, "nil or table expected")
	}
	if old := s.Metatable(args[0]); old != nil && !old.Get(fieldMetatable).IsNil() {
		s.Fail("cannot change a protected metatable")
	}
	s.SetMetatable(t, args[1].Table())
	return args[0]
}

func iterator(step, initial lua.Value) lua.Value {
	return lua.MultiFunc(func(s *lua.State, args []lua.Value) int {
		return s.PushAll(step, s.TableArg(args, 0).Value(), initial)
	})
}

func next(s *lua.State, args []lua.Value) int {
	key, value := s.Following(s.TableArg(args, 0), lua.Arg(args, 1))
	if key.IsNil() {
		return s.PushAll(lua.Nil)
	}
	return s.PushAll(key, value)
}

func followingItem(s *lua.State, args []lua.Value) int {
	i := s.IntArg(args, 1) + 1
	if value := s.TableArg(args, 0).At(i); !value.IsNil() {
		return s.PushAll(lua.Int(i), value)
	}
	return 0
}

func loadString(s *lua.State, args []lua.Value) int {
	source := s.StringArg(args, 0)
	return compile(s, source, source, args)
}

func load(s *lua.State, args []lua.Value) int {
	reader, start := s.KindArg(args, 0, lua.KindFunction), len(s.Buf)
	_, raised, ok := s.Try(s.Closure(func(s *lua.State, _ []lua.Value) int {
		for {
			piece := s.Call(reader)
			if piece.IsNil() || piece.IsString() && piece.Str() == "" {
				return 0
			}
			if !piece.IsText() {
				s.Raise(s.String(s.Where(2) + "reader function must return a string"))
			}
			s.WriteValue(piece)
		}
	}))
	if !ok {
		return s.PushAll(lua.Nil, raised)
	}
	return compile(s, s.Finish(start).Str(), "=(load)", args)
}

func compile(s *lua.State, source, name string, args []lua.Value) int {
	fn, err := s.Load(source, s.OptionalStringArg(args, 1, name))
	if err != nil {
		return s.PushAll(lua.Nil, s.String(err.Error()))
	}
	return s.PushAll(fn)
}

func rawEqual(s *lua.State, args []lua.Value) lua.Value {
	return lua.Bool(s.RawEqual(s.AnyArg(args, 0), s.AnyArg(args, 1)))
}

func rawGet(s *lua.State, args []lua.Value) lua.Value {
	return s.TableArg(args, 0).Get(s.AnyArg(args, 1))
}

func rawSet(s *lua.State, args []lua.Value) lua.Value {
	s.Set(s.TableArg(args, 0), s.AnyArg(args, 1), s.AnyArg(args, 2))
	return args[0]
}

func selectArgs(s *lua.State, args []lua.Value) int {
	if v := lua.Arg(args, 0); v.IsString() && strings.HasPrefix(v.Str(), "#") {
		return s.PushAll(lua.Int(len(args) - 1))
	}
	i := s.IntArg(args, 0)
	if i < 0 {
		i += len(args)
	}
	if i < 1 {
		s.FailArg(0, "index out of range")
	}
	return max(len(args)-i, 0) // they are the top of the stack
}

func toNumber(s *lua.State, args []lua.Value) lua.Value {
	if base := s.OptionalIntArg(args, 1, 10); base != 10 {
		text := s.StringArg(args, 0)
		if base < 2 || base > 36 {
			s.FailArg(1, "base out of range")
		}
		s.Charge(20 + len(text))
		return parseInBase(text, base)
	}
	if n, ok := s.ToNumber(s.AnyArg(args, 0)); ok {
		return lua.Number(n)
	}
	return lua.Nil
}

// parseInBase reads as C's strtoul does: a minus sign wraps around, and too much saturates.
func parseInBase(text string, base int) lua.Value {
	text, negative := strings.CutPrefix(strings.Trim(text, syntax.Spaces), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 && len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text = text[2:]
	}
	n, err := strconv.ParseUint(text, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return lua.Nil
	}
	if negative && err == nil {
		n = -n
	}
	return lua.Number(float64(n))
}

func toString(s *lua.State, args []lua.Value) lua.Value {
	v := s.AnyArg(args, 0)
	if v.IsText() {
		return s.Text(v)
	}
	if meta := s.Metatable(v); meta != nil {
		if handler := meta.Get(fieldToString); !handler.IsNil() {
			return s.Call(handler, v)
		}
	}
	s.Charge(50)
	return s.String(v.Describe())
}

func unpack(s *lua.State, args []lua.Value) int {
	t, first := s.TableArg(args, 0), s.OptionalIntArg(args, 1, 1)
	last := s.OptionalIntArg(args, 2, t.Len())
	n := max(last-first+1, 0)
	if n+len(args) > lua.MaxResults {
		s.Fail("too many results to unpack")
	}
	s.Charge(n)
	for i := range n {
		s.Push(t.At(first + i))
	}
	return n
}
