package syntax

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxTokens bounds the memory and time that parsing and compiling take.
	MaxTokens = 200_000
	// MaxLevels is how deeply blocks and brackets may nest.
	MaxLevels = 200
	// MaxDepth bounds chains of operators and suffixes, which nest without brackets.
	MaxDepth = 1000
	// hardNumberTokens is how many tokens take as long to compile as one hard number.
	hardNumberTokens = 100
)

// opening is a block or bracket that is still open.
type opening struct {
	token  string
	line   int
	awaits string // the keyword that ends its head
	// pending is the screen's count outside it.
	pending int
}

var headEnds = map[string]string{"if": "then", "for": "do", "while": "do"}

// screen reads the source as Lua's lexer does, and writes each token, on its own
// line number, in a form that the parser reads correctly.
type screen struct {
	source    string
	at, line  int
	out       []byte
	lineStart int // in out
	tokens    int
	previous  string
	open      []opening
	pending   int // operators that the parser may be holding on its stack

	// If stopLine is above 0, run ends before the token that reaches this place in out.
	stopLine, stopColumn int
	stoppedAt            string
}

func (sc *screen) run() *Error {
	for {
		if fault := sc.skipBlank(); fault != nil {
			return fault
		}
		if sc.at == len(sc.source) {
			return nil
		}
		start, written := sc.at, len(sc.out)
		fault := sc.copyToken()
		token := sc.source[start:sc.at]
		if sc.line == sc.stopLine && len(sc.out)-sc.lineStart >= sc.stopColumn {
			sc.stoppedAt = token
			return nil
		}
		if fault == nil {
			fault = sc.track(token)
		}
		if fault != nil {
			sc.out = sc.out[:written]
			return fault
		}
		sc.out = append(sc.out, ' ')
	}
}

// track follows the nesting, and refuses the sequences that only the parser allows.
func (sc *screen) track(token string) *Error {
	sc.tokens++
	if sc.tokens > MaxTokens {
		return &Error{sc.line, fmt.Sprintf("chunk has more than %d tokens", MaxTokens)}
	}
	last := len(sc.open) - 1
	switch token {
	case "not", "-", "#", "^", "..":
		sc.pending++
	case ",", ";", "=", "and", "or", "then", "do", "if", "while", "repeat", "return", ")", "}", "]", "end", "until":
		sc.pending = 0
		if last >= 0 {
			sc.pending = sc.open[last].pending
		}
	}
	switch token {
	case ";", ",":
		if slices.Contains([]string{";", ",", "do", "then", "else", "repeat"}, sc.previous) {
			return errorNear(sc.line, "unexpected symbol", token)
		}
	case "(", "{", "[", "function", "repeat", "if", "for", "while":
		sc.open = append(sc.open, opening{token, sc.line, headEnds[token], sc.pending})
	case "elseif":
		if last >= 0 {
			sc.open[last].awaits = "then"
		}
	case "then", "do":
		if last >= 0 && sc.open[last].awaits == token {
			sc.open[last].awaits = ""
		} else {
			sc.open = append(sc.open, opening{token, sc.line, "", sc.pending})
		}
	case ")", "}", "]", "end", "until":
		sc.open = sc.open[:max(last, 0)]
	}
	if len(sc.open) >= MaxLevels || sc.pending > MaxDepth {
		return &Error{sc.line, "chunk has too many syntax levels"}
	}
	sc.previous = token
	return nil
}

// peek returns the byte that lies ahead bytes further on, or 0 past the end.
func (sc *screen) peek(ahead int) byte {
	if sc.at+ahead < len(sc.source) {
		return sc.source[sc.at+ahead]
	}
	return 0
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }

// newline passes a line break of one or two bytes.
func (sc *screen) newline() {
	if next := sc.peek(1); isNewline(next) && next != sc.peek(0) {
		sc.at++
	}
	sc.at++
	sc.line++
	sc.out = append(sc.out, '\n')
	sc.lineStart = len(sc.out)
}

func (sc *screen) skipBlank() *Error {
	for sc.at < len(sc.source) {
		switch c := sc.peek(0); {
		case isNewline(c):
			sc.newline()
		case strings.IndexByte(Spaces, c) >= 0:
			sc.at++
		case c == '-' && sc.peek(1) == '-':
			sc.at += 2
			if level, ok := sc.bracketLevel('['); !ok {
				sc.at = skip(sc.source, sc.at, func(c byte) bool { return !isNewline(c) })
			} else if fault := sc.copyLong(level, "comment"); fault != nil {
				return fault
			}
		default:
			return nil
		}
	}
	return nil
}

func (sc *screen) copyToken() *Error {
	start, c := sc.at, sc.peek(0)
	switch {
	case isDigit(c) || c == '.' && isDigit(sc.peek(1)):
		return sc.copyNumber()
	case isNamePart(c):
		sc.at = skip(sc.source, sc.at, isNamePart)
		sc.out = append(sc.out, sc.source[start:sc.at]...)
		if resemblesGoto(sc.source[start:sc.at]) {
			sc.out = append(sc.out, '_')
		}
		return nil
	case c == '"' || c == '\'':
		return sc.copyQuoted()
	case c == '[':
		if level, ok := sc.bracketLevel('['); ok {
			return sc.copyLong(level, "string")
		} else if level > 0 {
			return errorNear(sc.line, "invalid long string delimiter", sc.source[start:start+level+1])
		}
	}
	switch {
	case c == '.' && sc.peek(1) == '.' && sc.peek(2) == '.':
		sc.at += 3
	case c == '.' && sc.peek(1) == '.', strings.IndexByte("=~<>", c) >= 0 && sc.peek(1) == '=':
		sc.at += 2
	case strings.IndexByte("+-*/%^#=<>(){}[];:,.", c) >= 0:
		sc.at++
	case c < ' ':
		return errorNear(sc.line, sc.expectation(""), fmt.Sprintf("char(%d)", c))
	default:
		return errorNear(sc.line, sc.expectation(""), sc.source[start:start+1])
	}
	sc.out = append(sc.out, sc.source[start:sc.at]...)
	return nil
}

func (sc *screen) copyNumber() *Error {
	start := sc.at
	sc.at = skip(sc.source, sc.at, func(c byte) bool { return isDigit(c) || c == '.' })
	if sc.peek(0)|0x20 == 'e' && (sc.peek(1) == '-' || sc.peek(1) == '+') {
		sc.at += 2
	}
	sc.at = skip(sc.source, sc.at, isNamePart)
	n, ok := ParseNumber(sc.source[start:sc.at])
	if !ok {
		return errorNear(sc.line, "malformed number", sc.source[start:sc.at])
	}
	if IsHard(n, sc.at-start) {
		sc.tokens += hardNumberTokens
	}
	sc.out = append(sc.out, strings.Replace(strconv.FormatFloat(n, 'e', -1, 64), "+Inf", "1e999", 1)...)
	return nil
}

func (sc *screen) copyQuoted() *Error {
	start, quote := sc.at, sc.peek(0)
	sc.out = append(sc.out, quote, ' ')
	for sc.at++; sc.at < len(sc.source); {
		c := sc.peek(0)
		if isNewline(c) {
			return errorNear(sc.line, "unfinished string", sc.source[start:sc.at])
		}
		sc.out = append(sc.out, c)
		sc.at++
		if c == quote {
			return nil
		}
		if c != '\\' || sc.at == len(sc.source) {
			continue
		}
		digits := sc.source[sc.at:min(sc.at+3, len(sc.source))]
		switch {
		case isNewline(sc.peek(0)):
			sc.newline()
		case skip(digits, 0, isDigit) == 3 && digits > "255":
			return errorNear(sc.line, "escape sequence too large", sc.source[start:sc.at-1])
		default:
			sc.out = append(sc.out, sc.peek(0))
			sc.at++
		}
	}
	return errorNear(sc.line, "unfinished string", "<eof>")
}

// bracketLevel counts the equals signs after a bracket, and says whether a second follows.
func (sc *screen) bracketLevel(bracket byte) (level int, ok bool) {
	if sc.peek(0) != bracket {
		return 0, false
	}
	for sc.peek(level+1) == '=' {
		level++
	}
	return level, sc.peek(level+1) == bracket
}

// copyLong passes a long "comment", or writes a long "string" as a quoted one.
func (sc *screen) copyLong(level int, what string) *Error {
	write := func(text ...byte) {
		if what == "string" {
			sc.out = append(sc.out, text...)
		}
	}
	sc.at += level + 2
	if isNewline(sc.peek(0)) {
		sc.newline()
	}
	write('"', ' ')
	for sc.at < len(sc.source) {
		if closing, ok := sc.bracketLevel(']'); ok && closing == level {
			sc.at += level + 2
			write('"')
			return nil
		}
		c := sc.peek(0)
		if isNewline(c) || c == '"' || c == '\\' {
			write('\\')
		}
		if isNewline(c) {
			sc.newline()
		} else {
			write(c)
			sc.at++
		}
	}
	return errorNear(sc.line, "unfinished long "+what, "<eof>")
}
