package pattern

// classAt returns the part of the pattern that describes one byte: a, ., %d or [a-z].
func (m *Matcher) classAt(start int) string {
	p := start + 1
	switch m.at(start) {
	case '%':
		if m.at(p) == 0 {
			m.state.Fail("malformed pattern (ends with '%%')")
		}
		p++
	case '[':
		if m.at(p) == '^' {
			p++
		}
		for first := true; first || m.at(p) != ']'; first = false {
			if m.at(p) == 0 {
				m.state.Fail("malformed pattern (missing ']')")
			}
			if m.at(p) == '%' {
				p++
			}
			p++
		}
		p++
		m.state.Charge(p - start)
	}
	return m.pattern[start:p]
}

// accepts reports whether the subject has a byte of the class at s.
func (m *Matcher) accepts(class string, s int) bool {
	if s >= len(m.Subject) {
		return false
	}
	m.state.Charge(1 + len(class))
	switch c := m.Subject[s]; class[0] {
	case '.':
		return true
	case '%':
		return inEscape(class[1], c)
	case '[':
		return inSet(class, c)
	default:
		return class[0] == c
	}
}

func inSet(set string, c byte) bool {
	p, last, wanted := 1, len(set)-1, true
	if set[p] == '^' {
		p, wanted = 2, false
	}
	for ; p < last; p++ {
		var found bool
		switch {
		case set[p] == '%':
			p++
			found = inEscape(set[p], c)
		case set[p+1] == '-' && p+2 < last:
			found = set[p] <= c && c <= set[p+2]
			p += 2
		default:
			found = set[p] == c
		}
		if found {
			return wanted
		}
	}
	return !wanted
}

// inEscape reports whether c matches % followed by letter. A capital means the opposite.
func inEscape(letter, c byte) bool {
	var found bool
	switch letter | 0x20 {
	case 'a':
		found = isLetter(c)
	case 'c':
		found = c < ' ' || c == 0x7f
	case 'd':
		found = isDigit(c)
	case 'l':
		found = c-'a' < 26
	case 'p':
		found = c > ' ' && c < 0x7f && !isLetter(c) && !isDigit(c)
	case 's':
		found = c == ' ' || c-'\t' < 5
	case 'u':
		found = c-'A' < 26
	case 'w':
		found = isLetter(c) || isDigit(c)
	case 'x':
		found = isDigit(c) || c|0x20-'a' < 6
	case 'z':
		found = c == 0
	default:
		return letter == c
	}
	return found == (letter >= 'a')
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
