package stdlib

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"limitd/commands/lua"
	"limitd/commands/lua/syntax"
)

// A token's kind is how messages name it. A faulty token's kind says what is wrong.
const (
	tokenObject    = "T_OBJ_BEGIN"
	tokenObjectEnd = "T_OBJ_END"
	tokenArray     = "T_ARR_BEGIN"
	tokenArrayEnd  = "T_ARR_END"
	tokenColon     = "T_COLON"
	tokenComma     = "T_COMMA"
	tokenString    = "T_STRING"
	tokenEnd       = "T_END"
)

var (
	jsonPunctuation = [256]string{
		'{': tokenObject, '}': tokenObjectEnd, '[': tokenArray, ']': tokenArrayEnd, ':': tokenColon, ',': tokenComma, 0: tokenEnd,
	}
	jsonUnescapes = [256]string{'"': `"`, '\\': `\`, '/': "/", 'b': "\b", 't': "\t", 'n': "\n", 'f': "\f", 'r': "\r"}
	jsonWords     = []struct {
		text, kind string
		value      lua.Value
	}{{"true", "T_BOOLEAN", lua.True}, {"false", "T_BOOLEAN", lua.False}, {"null", "T_NULL", lua.Null}}
)

type jsonDecoder struct {
	s        *lua.State
	settings *jsonSettings
	text     string
	at       int

	// The current token. Only a scalar has a value.
	kind   string
	start  int
	scalar lua.Value
}

func decodeJSON(s *lua.State, settings *jsonSettings, args []lua.Value) int {
	if len(args) != 1 {
		s.FailArg(0, "expected 1 argument")
	}
	d := jsonDecoder{s: s, settings: settings, text: s.StringArg(args, 0)}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		s.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	s.Charge(len(d.text))
	d.advance()
	s.Push(d.value(1))
	d.advance()
	d.expect(tokenEnd, "the end")
	return 1
}

func (d *jsonDecoder) expect(kind, description string) {
	if d.kind != kind {
		d.failExpecting(description)
	}
}

func (d *jsonDecoder) failExpecting(description string) {
	d.s.Fail("Expected %s but found %s at character %d", description, d.kind, d.start+1)
}

// value decodes the value that starts with the current token.
func (d *jsonDecoder) value(depth int) lua.Value {
	if !d.scalar.IsNil() {
		return d.scalar
	}
	if d.kind != tokenObject && d.kind != tokenArray {
		d.failExpecting("value")
	}
	if depth > min(d.settings[decodeDepth], maxCodecDepth) {
		d.s.Fail("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	t := d.s.NewTable(0, 0)
	d.s.Push(t.Value())
	if d.kind == tokenObject {
		d.members(tokenObjectEnd, "comma or object end", func(int) { d.field(t, depth) })
		return d.s.Pop()
	}
	if d.settings[markArrays] == on {
		d.s.SetMetatable(t, arrayMeta)
	}
	d.members(tokenArrayEnd, "comma or array end", func(i int) { d.s.SetAt(t, i, d.value(depth+1)) })
	return d.s.Pop()
}

func (d *jsonDecoder) members(closer, expectation string, member func(i int)) {
	d.advance()
	if d.kind == closer {
		return
	}
	for i := 1; ; i++ {
		member(i)
		d.advance()
		if d.kind == closer {
			return
		}
		d.expect(tokenComma, expectation)
		d.advance()
	}
}

func (d *jsonDecoder) field(t *lua.Table, depth int) {
	d.expect(tokenString, "object key string")
	key := d.scalar
	d.advance()
	d.expect(tokenColon, "colon")
	d.advance()
	d.s.Set(t, key, d.value(depth+1))
}

// peek returns the current byte, or 0 at the end.
func (d *jsonDecoder) peek() byte {
	if d.at < len(d.text) {
		return d.text[d.at]
	}
	return 0
}

// advance reads the next token.
func (d *jsonDecoder) advance() {
	d.s.Charge(6)
	c := d.peek()
	for ; c == ' ' || c == '\t' || c == '\n' || c == '\r'; c = d.peek() {
		d.at++
	}
	d.start, d.scalar, d.kind = d.at, lua.Nil, jsonPunctuation[c]
	switch {
	case d.kind != "":
		d.at++
	case c == '"':
		d.kind = d.readString()
		if d.kind != tokenString {
			d.start = d.at
		}
	default:
		d.kind = d.readBare()
	}
}

// readBare reads a word or a number.
func (d *jsonDecoder) readBare() (kind string) {
	rest := d.text[d.at:]
	for _, word := range jsonWords {
		if strings.HasPrefix(rest, word.text) {
			d.at, d.scalar = d.at+len(word.text), word.value
			return word.kind
		}
	}
	n, length := syntax.ScanNumber(rest)
	d.s.ChargeReading(n, length)
	numeric := rest[0] == '-' || rest[0]-'0' < 10
	switch {
	case !numeric && (d.settings[decodeInvalid] == off || rest[0] == '.' || length == 0 && rest[0] != '+'):
		return "invalid token"
	case length == 0 || d.settings[decodeInvalid] == off && !isStrictNumber(rest[:length]):
		return "invalid number"
	}
	d.at, d.scalar = d.at+length, lua.Number(n)
	return "T_NUMBER"
}

// isStrictNumber refuses what strtod adds to JSON: words, hexadecimal and leading zeros.
func isStrictNumber(text string) bool {
	text = strings.TrimPrefix(text, "-")
	if text[0] == '0' && len(text) > 1 {
		return text[1]|0x20 != 'x' && text[1]-'0' >= 10
	}
	return text[0] <= '9'
}

func (d *jsonDecoder) readString() (kind string) {
	start := len(d.s.Buf)
	for d.at++; ; {
		plain := d.at
		for c := d.peek(); c != '"' && c != '\\' && c != 0; c = d.peek() {
			d.at++
		}
		d.s.Write(d.text[plain:d.at])
		switch rest := d.text[d.at:]; {
		case d.peek() == 0:
			return "unexpected end of string"
		case rest[0] == '"':
			d.at, d.scalar = d.at+1, d.s.Finish(start)
			return tokenString
		case strings.HasPrefix(rest, `\u`):
			r, length := unicodeEscape(rest)
			if length == 0 {
				return "invalid unicode escape code"
			}
			d.s.Reserve(utf8.UTFMax)
			d.s.Buf, d.at = utf8.AppendRune(d.s.Buf, r), d.at+length
		case len(rest) > 1 && jsonUnescapes[rest[1]] != "":
			d.s.Write(jsonUnescapes[rest[1]])
			d.at += 2
		default:
			return "invalid escape code"
		}
	}
}

// unicodeEscape reads one \uXXXX or a surrogate pair. The length is 0 if it is invalid.
func unicodeEscape(text string) (r rune, length int) {
	first, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	second, _ := codeUnit(text[6:])
	r = utf16.DecodeRune(first, second)
	if r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func codeUnit(text string) (rune, bool) {
	if len(text) < 6 || text[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:6], 16, 16)
	return rune(unit), err == nil
}
