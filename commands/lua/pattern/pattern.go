// Package pattern matches Lua 5.1's string patterns, and accounts for the work.
package pattern

import (
	"strings"

	"limitd/commands/lua"
)

const (
	maxCaptures = 32
	// maxDepth bounds the Go stack. Each quantifier and capture that has matched takes a level.
	maxDepth = 5000
)

// capture is a part of the subject.
type capture struct{ start, end int }

// The end of a capture that holds only a position, and of one that is still open.
const position, unfinished = -1, -2

// Matcher matches one pattern in one subject.
type Matcher struct {
	Subject string
	// Anchored keeps a match at the place where the search starts.
	Anchored bool
	// Start and End are those of the last match.
	Start, End int

	state    *lua.State
	pattern  string
	captures []capture
	depth    int
}

// New returns a matcher. As in C, the pattern ends at a zero byte. A leading ^ is not special.
func New(s *lua.State, subject, pattern string, anchored bool) Matcher {
	s.Charge(10 + len(pattern)/lua.BytesPerStep)
	pattern, _, _ = strings.Cut(pattern, "\x00")
	return Matcher{Subject: subject, Anchored: anchored, state: s, pattern: pattern}
}

// Find looks for the first match at or after a place.
func (m *Matcher) Find(from int) bool {
	for m.Start = from; m.Start <= len(m.Subject); m.Start++ {
		m.captures, m.depth = m.captures[:0], 0
		m.End = m.match(m.Start, 0)
		if m.End >= 0 || m.Anchored {
			return m.End >= 0
		}
	}
	return false
}

// Text returns the last match.
func (m *Matcher) Text() string { return m.Subject[m.Start:m.End] }

// Capture returns a capture, counted from 0. Without any, the whole match stands for the first.
func (m *Matcher) Capture(i int) lua.Value {
	switch {
	case i == 0 && len(m.captures) == 0:
		return m.state.String(m.Text())
	case i >= len(m.captures):
		m.state.Fail("invalid capture index")
	case m.captures[i].end == unfinished:
		m.state.Fail("unfinished capture")
	case m.captures[i].end == position:
		return lua.Int(m.captures[i].start + 1)
	}
	return m.state.String(m.Subject[m.captures[i].start:m.captures[i].end])
}

// PushCaptures pushes the captures, but no fewer than least, and returns their number.
func (m *Matcher) PushCaptures(least int) int {
	n := max(len(m.captures), least)
	for i := range n {
		m.state.Push(m.Capture(i))
	}
	return n
}

// at returns a byte of the pattern, or 0 at its end.
func (m *Matcher) at(p int) byte {
	if p < len(m.pattern) {
		return m.pattern[p]
	}
	return 0
}

// match matches the pattern from p on against the subject from s on.
func (m *Matcher) match(s, p int) int {
	m.depth++
	if m.depth > maxDepth {
		m.state.Fail("pattern too complex")
	}
	end := m.matchItems(s, p)
	m.depth--
	return end
}

func (m *Matcher) matchItems(s, p int) int {
	for s >= 0 {
		m.state.Charge(4)
		switch c, next := m.at(p), m.at(p+1); {
		case c == 0:
			return s
		case c == '(' && next == ')':
			return m.open(capture{s, position}, p+2)
		case c == '(':
			return m.open(capture{s, unfinished}, p+1)
		case c == ')':
			return m.close(s, p+1)
		case c == '$' && next == 0:
			if s == len(m.Subject) {
				return s
			}
			return -1
		case c == '%' && next == 'b':
			s, p = m.balanced(s, p+2), p+4
		case c == '%' && next == 'f':
			s, p = m.frontier(s, p+2)
		case c == '%' && isDigit(next):
			s, p = m.backReference(s, int(next)-'1'), p+2
		default:
			class := m.classAt(p)
			p += len(class)
			switch quantifier := m.at(p); {
			case quantifier == '*':
				return m.longest(s, 0, class, p+1)
			case quantifier == '+':
				return m.longest(s, 1, class, p+1)
			case quantifier == '-':
				return m.shortest(s, class, p+1)
			case quantifier == '?':
				p++
				if m.accepts(class, s) {
					if end := m.match(s+1, p); end >= 0 {
						return end
					}
				}
			case m.accepts(class, s):
				s++
			default:
				return -1
			}
		}
	}
	return -1
}

func (m *Matcher) open(c capture, p int) int {
	if len(m.captures) == maxCaptures {
		m.state.Fail("too many captures")
	}
	m.captures = append(m.captures, c)
	end := m.match(c.start, p)
	if end < 0 {
		m.captures = m.captures[:len(m.captures)-1]
	}
	return end
}

func (m *Matcher) close(s, p int) int {
	i := len(m.captures) - 1
	for i >= 0 && m.captures[i].end != unfinished {
		i--
	}
	if i < 0 {
		m.state.Fail("invalid pattern capture")
	}
	m.captures[i].end = s
	end := m.match(s, p)
	if end < 0 {
		m.captures[i].end = unfinished
	}
	return end
}

func (m *Matcher) balanced(s, p int) int {
	opener, closer := m.at(p), m.at(p+1)
	if closer == 0 {
		m.state.Fail("unbalanced pattern")
	}
	if s == len(m.Subject) || m.Subject[s] != opener {
		return -1
	}
	for depth := 1; s+1 < len(m.Subject); {
		s++
		m.state.Charge(1)
		switch m.Subject[s] {
		case closer:
			depth--
			if depth == 0 {
				return s + 1
			}
		case opener:
			depth++
		}
	}
	return -1
}

func (m *Matcher) frontier(s, p int) (int, int) {
	if m.at(p) != '[' {
		m.state.Fail("missing '[' after '%%f' in pattern")
	}
	set := m.classAt(p)
	var before, after byte
	if s > 0 {
		before = m.Subject[s-1]
	}
	if s < len(m.Subject) {
		after = m.Subject[s]
	}
	if inSet(set, before) || !inSet(set, after) {
		s = -1
	}
	return s, p + len(set)
}

func (m *Matcher) backReference(s, i int) int {
	if i < 0 || i >= len(m.captures) || m.captures[i].end == unfinished {
		m.state.Fail("invalid capture index")
	}
	c := m.captures[i]
	if c.end == position {
		return -1
	}
	m.state.Charge((c.end - c.start) / lua.BytesPerStep)
	if !strings.HasPrefix(m.Subject[s:], m.Subject[c.start:c.end]) {
		return -1
	}
	return s + c.end - c.start
}

func (m *Matcher) longest(s, least int, class string, p int) int {
	n := 0
	for m.accepts(class, s+n) {
		n++
	}
	for ; n >= least; n-- {
		if end := m.match(s+n, p); end >= 0 {
			return end
		}
	}
	return -1
}

func (m *Matcher) shortest(s int, class string, p int) int {
	for ; ; s++ {
		if end := m.match(s, p); end >= 0 || !m.accepts(class, s) {
			return end
		}
	}
}
