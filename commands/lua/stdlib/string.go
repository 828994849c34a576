package stdlib

import "limitd/commands/lua"

func stringLibrary() map[string]lua.Value {
	eachMatch := lua.Func(matchAll)
	return map[string]lua.Value{
		"byte":    lua.MultiFunc(stringBytes),
		"char":    lua.Func(stringOfBytes),
		"find":    lua.MultiFunc(find),
		"format":  lua.Func(format),
		"gfind":   eachMatch,
		"gmatch":  eachMatch,
		"gsub":    lua.MultiFunc(substitute),
		"len":     lua.Func(func(s *lua.State, args []lua.Value) lua.Value { return lua.Int(len(s.StringArg(args, 0))) }),
		"lower":   changeCase('A'),
		"match":   lua.MultiFunc(match),
		"rep":     lua.Func(repeat),
		"reverse": lua.Func(reverse),
		"sub":     lua.Func(substring),
		"upper":   changeCase('a'),
	}
}

// positionArg reads a position in text, from 1. A negative one counts from the end.
func positionArg(s *lua.State, args []lua.Value, i, fallback int, text string) int {
	position := int64(fallback)
	if !lua.Arg(args, i).IsNil() {
		position = lua.Truncate(s.NumberArg(args, i))
	}
	if position < 0 {
		position += int64(len(text)) + 1
	}
	return int(min(max(position, 0), int64(len(text))+1))
}

// slice returns the bytes of text from first to last, counted from 1.
func slice(text string, first, last int) string {
	first, last = max(first, 1), min(last, len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func substring(s *lua.State, args []lua.Value) lua.Value {
	text := s.StringArg(args, 0)
	s.NumberArg(args, 1)
	return s.String(slice(text, positionArg(s, args, 1, 1, text), positionArg(s, args, 2, -1, text)))
}

func stringBytes(s *lua.State, args []lua.Value) int {
	text := s.StringArg(args, 0)
	first := positionArg(s, args, 1, 1, text)
	text = slice(text, first, positionArg(s, args, 2, first, text))
	if len(text)+len(args) > lua.MaxResults {
		s.Fail("stack overflow (string slice too long)")
	}
	s.Charge(len(text))
	for i := range len(text) {
		s.Push(lua.Int(int(text[i])))
	}
	return len(text)
}

func stringOfBytes(s *lua.State, args []lua.Value) lua.Value {
	v, room := s.Blank(len(args))
	for i := range args {
		c := s.IntArg(args, i)
		if c < 0 || c > 255 {
			s.FailArg(i, "invalid value")
		}
		room[i] = byte(c)
	}
	return v
}

// changeCase returns a function that flips the case of the 26 letters from first on.
func changeCase(first byte) lua.Value {
	return lua.Func(func(s *lua.State, args []lua.Value) lua.Value {
		text := s.StringArg(args, 0)
		s.Charge(len(text) / 2)
		v, room := s.Blank(len(text))
		for i := range room {
			room[i] = text[i]
			if text[i]-first < 26 {
				room[i] ^= 0x20
			}
		}
		return v
	})
}

func reverse(s *lua.State, args []lua.Value) lua.Value {
	text := s.StringArg(args, 0)
	s.Charge(len(text) / 4)
	v, room := s.Blank(len(text))
	for i := range room {
		room[i] = text[len(text)-1-i]
	}
	return v
}

func repeat(s *lua.State, args []lua.Value) lua.Value {
	text, times := s.StringArg(args, 0), max(s.IntArg(args, 1), 0)
	v, room := s.Blank(int(min(int64(len(text))*int64(times), lua.MaxBytes)))
	for filled := copy(room, text); filled < len(room); {
		filled += copy(room[filled:], room[:filled])
	}
	return v
}
