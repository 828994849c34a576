package stdlib

import (
	"strings"

	"limitd/commands/lua"
	"limitd/commands/lua/pattern"
)

func newMatcher(s *lua.State, args []lua.Value) pattern.Matcher {
	subject := s.StringArg(args, 0)
	text, anchored := strings.CutPrefix(s.StringArg(args, 1), "^")
	return pattern.New(s, subject, text, anchored)
}

func startArg(s *lua.State, args []lua.Value, subject string) int {
	return max(positionArg(s, args, 2, 1, subject)-1, 0)
}

func match(s *lua.State, args []lua.Value) int {
	m := newMatcher(s, args)
	if !m.Find(startArg(s, args, m.Subject)) {
		return s.PushAll(lua.Nil)
	}
	return m.PushCaptures(1)
}

func find(s *lua.State, args []lua.Value) int {
	m := newMatcher(s, args)
	wanted, start := s.StringArg(args, 1), startArg(s, args, m.Subject)
	s.Charge(len(wanted) / 2)
	if visible, _, _ := strings.Cut(wanted, "\x00"); lua.Arg(args, 3).Truthy() || !strings.ContainsAny(visible, "^$*+?.([%-") {
		if at := indexFrom(s, m.Subject, wanted, start); at >= 0 {
			return s.PushAll(lua.Int(at+1), lua.Int(at+len(wanted)))
		}
	} else if m.Find(start) {
		return s.PushAll(lua.Int(m.Start+1), lua.Int(m.End)) + m.PushCaptures(0)
	}
	return s.PushAll(lua.Nil)
}

// indexFrom is strings.Index, with its steps counted. That can take quadratic time on a long needle,
// so it gets only the needle's head.
func indexFrom(s *lua.State, text, wanted string, start int) int {
	head := wanted[:min(len(wanted), 16)]
	for ; start <= len(text); start++ {
		skipped := strings.Index(text[start:], head)
		if skipped < 0 {
			break
		}
		s.Charge(4 + skipped/2 + len(wanted)/lua.BytesPerStep)
		start += skipped
		if strings.HasPrefix(text[start:], wanted) {
			return start
		}
	}
	s.Charge(max(len(text)-start, 0) / 2)
	return -1
}

func matchAll(s *lua.State, args []lua.Value) lua.Value {
	m := pattern.New(s, s.StringArg(args, 0), s.StringArg(args, 1), false)
	position := 0
	return s.Closure(func(*lua.State, []lua.Value) int {
		if !m.Find(position) {
			return 0
		}
		position = max(m.End, m.Start+1)
		return m.PushCaptures(1)
	}, args[0], args[1])
}

func substitute(s *lua.State, args []lua.Value) int {
	m, replacement := newMatcher(s, args), lua.Arg(args, 2)
	limit := s.OptionalIntArg(args, 3, len(m.Subject)+1)
	if !replacement.IsText() && replacement.Kind() != lua.KindFunction && replacement.Table() == nil {
		s.FailArg(2, "string/function/table expected")
	}
	replacement = s.Text(replacement)
	start, copied, count := len(s.Buf), 0, 0
	for position := 0; count < limit && m.Find(position); position = max(m.End, m.Start+1) {
		s.Write(m.Subject[copied:m.Start])
		writeReplacement(s, &m, replacement)
		copied = m.End
		count++
		if m.Anchored {
			break
		}
	}
	s.Write(m.Subject[copied:])
	return s.PushAll(s.Finish(start), lua.Int(count))
}

func writeReplacement(s *lua.State, m *pattern.Matcher, replacement lua.Value) {
	var v lua.Value
	switch replacement.Kind() {
	case lua.KindString:
		expand(s, m, replacement.Str())
		return
	case lua.KindTable:
		v = s.Index(replacement, m.Capture(0))
	default:
		v = s.CallPushed(replacement, m.PushCaptures(1))
	}
	switch {
	case !v.Truthy():
		s.Write(m.Text())
	case v.IsText():
		s.WriteValue(v)
	default:
		s.Fail("invalid replacement value (a %s)", v.Kind())
	}
}

// expand writes a template in which %0 to %9 stand for the match and its captures.
func expand(s *lua.State, m *pattern.Matcher, template string) {
	for {
		plain, rest, escaped := strings.Cut(template, "%")
		s.Write(plain)
		s.Charge(4)
		switch {
		case !escaped:
			return
		case rest == "":
			s.Write("\x00") // C reads the terminator
			return
		case rest[0] == '0':
			s.Write(m.Text())
		case rest[0]-'1' < 9:
			s.WriteValue(m.Capture(int(rest[0] - '1')))
		default:
			s.Write(rest[:1])
		}
		template = rest[1:]
	}
}
