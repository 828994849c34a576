// Package pattern matches Lua 5.1's string patterns, and accounts for the work.
package pattern

import "strings"

const (
	maxCaptures = 32
	// maxDepth bounds the Go stack. Each quantifier and capture that has matched takes a level.
	maxDepth   = 5000
	unfinished = -2
)

// Position is the End of a capture that holds only a position.
const Position = -1

// Capture is a part of the subject.
type Capture struct{ Start, End int }

// Host pays for a match and hears of bad patterns.
type Host interface {
	// Charge is told of work. It may panic to end the match.
	Charge(steps int)
	// Fail must not return.
	Fail(format string, args ...any)
}

// Matcher matches one pattern at chosen places in one subject.
type Matcher struct {
	host             Host
	subject, pattern string
	captures         []Capture
	depth, unpaid    int
}

// New returns a matcher. As in C, the pattern ends at a zero byte. A leading ^ is not special.
func New(host Host, subject, pattern string) Matcher {
	host.Charge(10 + len(pattern)/16)
	pattern, _, _ = strings.Cut(pattern, "\x00")
	return Matcher{host: host, subject: subject, pattern: pattern}
}

// MatchAt returns the end of the match that starts at a position, or -1.
func (m *Matcher) MatchAt(start int) int {
	m.captures = m.captures[:0]
	end := m.match(start, 0)
	m.pay()
	return end
}

// Captures returns how many captures the last match has.
func (m *Matcher) Captures() int { return len(m.captures) }

// Capture returns a capture of the last match, counted from 0.
func (m *Matcher) Capture(i int) Capture {
	if i >= len(m.captures) {
		m.host.Fail("invalid capture index")
	}
	if m.captures[i].End == unfinished {
		m.host.Fail("unfinished capture")
	}
	return m.captures[i]
}

func (m *Matcher) spend(steps int) {
	m.unpaid += steps
	if m.unpaid > 4096 {
		m.pay()
	}
}

func (m *Matcher) pay() {
	m.host.Charge(m.unpaid)
	m.unpaid = 0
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
		m.host.Fail("pattern too complex")
	}
	end := m.matchItems(s, p)
	m.depth--
	return end
}

func (m *Matcher) matchItems(s, p int) int {
	for s >= 0 {
		m.spend(4)
		switch c, next := m.at(p), m.at(p+1); {
		case c == 0:
			return s
		case c == '(' && next == ')':
			return m.open(Capture{s, Position}, p+2)
		case c == '(':
			return m.open(Capture{s, unfinished}, p+1)
		case c == ')':
			return m.close(s, p+1)
		case c == '$' && next == 0:
			if s == len(m.subject) {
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

func (m *Matcher) open(capture Capture, p int) int {
	if len(m.captures) == maxCaptures {
		m.host.Fail("too many captures")
	}
	m.captures = append(m.captures, capture)
	end := m.match(capture.Start, p)
	if end < 0 {
		m.captures = m.captures[:len(m.captures)-1]
	}
	return end
}

func (m *Matcher) close(s, p int) int {
	i := len(m.captures) - 1
	for i >= 0 && m.captures[i].End != unfinished {
		i--
	}
	if i < 0 {
		m.host.Fail("invalid pattern capture")
	}
	m.captures[i].End = s
	end := m.match(s, p)
	if end < 0 {
		m.captures[i].End = unfinished
	}
	return end
}

func (m *Matcher) balanced(s, p int) int {
	opener, closer := m.at(p), m.at(p+1)
	if closer == 0 {
		m.host.Fail("unbalanced pattern")
	}
	if s == len(m.subject) || m.subject[s] != opener {
		return -1
	}
	for depth := 1; s+1 < len(m.subject); {
		s++
		m.spend(1)
		switch m.subject[s] {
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
		m.host.Fail("missing '[' after '%%f' in pattern")
	}
	set := m.classAt(p)
	var before, after byte
	if s > 0 {
		before = m.subject[s-1]
	}
	if s < len(m.subject) {
		after = m.subject[s]
	}
	if inSet(set, before) || !inSet(set, after) {
		s = -1
	}
	return s, p + len(set)
}

func (m *Matcher) backReference(s, i int) int {
	if i < 0 || i >= len(m.captures) || m.captures[i].End == unfinished {
		m.host.Fail("invalid capture index")
	}
	c := m.captures[i]
	if c.End == Position {
		return -1
	}
	m.spend((c.End - c.Start) / 16)
	if !strings.HasPrefix(m.subject[s:], m.subject[c.Start:c.End]) {
		return -1
	}
	return s + c.End - c.Start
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
