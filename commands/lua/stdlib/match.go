package stdlib

import (
	"strings"

	"limitd/commands/lua"
	"limitd/commands/lua/pattern"
)

// search is a pattern and its subject, and the last match.
type search struct {
	pattern.Matcher
	subject    string
	anchored   bool
	start, end int
}

func newSearch(s *lua.State, args []lua.Value) search {
	subject := s.StringArg(args, 0)
	text, anchored := strings.CutPrefix(s.StringArg(args, 1), "^")
	return search{Matcher: pattern.New(s, subject, text), subject: subject, anchored: anchored}
}

// from finds the first match at or after a position.
func (m *search) from(position int) bool {
	for m.start = position; m.start <= len(m.subject); m.start++ {
		m.end = m.MatchAt(m.start)
		if m.end >= 0 || m.anchored {
			return m.end >= 0
		}
	}
	return false
}

// capture returns a capture. Without any, the whole match stands for the first.
func (m *search) capture(s *lua.State, i int) lua.Value {
	if i == 0 && m.Captures() == 0 {
		return s.String(m.subject[m.start:m.end])
	}
	c := m.Capture(i)
	if c.End == pattern.Position {
		return lua.Int(c.Start + 1)
	}
	return s.String(m.subject[c.Start:c.End])
}

func (m *search) pushCaptures(s *lua.State, least int) int {
	n := max(m.Captures(), least)
	for i := range n {
		s.Push(m.capture(s, i))
	}
	return n
}

func startArg(s *lua.State, args []lua.Value, subject string) int {
	return max(positionArg(s, args, 2, 1, subject)-1, 0)
}

func match(s *lua.State, args []lua.Value) int {
	m := newSearch(s, args)
	if !m.from(startArg(s, args, m.subject)) {
		return s.PushAll(lua.Nil)
	}
	return m.pushCaptures(s, 1)
}

func find(s *lua.State, args []lua.Value) int {
	m := newSearch(s, args)
	wanted, start := s.StringArg(args, 1), startArg(s, args, m.subject)
	s.Charge(len(wanted) / 2)
	if visible, _, _ := strings.Cut(wanted, "\x00"); lua.Arg(args, 3).Truthy() || !strings.ContainsAny(visible, "^$*+?.([%-") {
		if at := indexFrom(s, m.subject, wanted, start); at >= 0 {
			return s.PushAll(lua.Int(at+1), lua.Int(at+len(wanted)))
		}
	} else if m.from(start) {
		return s.PushAll(lua.Int(m.start+1), lua.Int(m.end)) + m.pushCaptures(s, 0)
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
	subject := s.StringArg(args, 0)
	m := search{Matcher: pattern.New(s, subject, s.StringArg(args, 1)), subject: subject}
	position := 0
	return s.Closure(func(s *lua.State, _ []lua.Value) int {
		if !m.from(position) {
			return 0
		}
		position = max(m.end, m.start+1)
		return m.pushCaptures(s, 1)
	}, args[0], args[1])
}

func substitute(s *lua.State, args []lua.Value) int {
	m, replacement := newSearch(s, args), lua.Arg(args, 2)
	limit := s.OptionalIntArg(args, 3, len(m.subject)+1)
	if !replacement.IsText() && replacement.Kind() != lua.KindFunction && replacement.Table() == nil {
		s.FailArg(2, "string/function/table expected")
	}
	replacement = s.Text(replacement)
	start, copied, count := len(s.Buf), 0, 0
	for position := 0; count < limit && m.from(position); position = max(m.end, m.start+1) {
		s.Write(m.subject[copied:m.start])
		m.writeReplacement(s, replacement)
		copied = m.end
		count++
		if m.anchored {
			break
		}
	}
	s.Write(m.subject[copied:])
	return s.PushAll(s.Finish(start), lua.Int(count))
}

func (m *search) writeReplacement(s *lua.State, replacement lua.Value) {
	var v lua.Value
	switch replacement.Kind() {
	case lua.KindString:
		m.expand(s, replacement.Str())
		return
	case lua.KindTable:
		v = s.Index(replacement, m.capture(s, 0))
	default:
		v = s.CallPushed(replacement, m.pushCaptures(s, 1))
	}
	switch {
	case !v.Truthy():
		s.Write(m.subject[m.start:m.end])
	case v.IsText():
		s.WriteValue(v)
	default:
		s.Fail("invalid replacement value (a %s)", v.Kind())
	}
}

// expand writes a template in which %0 to %9 stand for the match and its captures.
func (m *search) expand(s *lua.State, template string) {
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
			s.Write(m.subject[m.start:m.end])
		case rest[0]-'1' < 9:
			s.WriteValue(m.capture(s, int(rest[0]-'1')))
		default:
			s.Write(rest[:1])
		}
		template = rest[1:]
	}
}
