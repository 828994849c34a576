package script

import (
	"fmt"
	"strings"

	"limitd/commands/lua"
	"limitd/commands/lua/syntax"
)

// fieldCounted marks an error that came from a command. Scripts can see it, as in Redis.
var fieldCounted = lua.Constant("ignore_error_stats_update")

// replyReader turns a command's reply into a Lua value. The server wrote the reply, so
// it is taken to be well formed.
type replyReader struct {
	s     *lua.State
	rest  string
	resp3 bool
}

// line returns the text up to the next line break, and passes that.
func (r *replyReader) line() string {
	end := strings.IndexByte(r.rest, '\r')
	line := r.rest[:end]
	r.rest = r.rest[end+2:]
	return line
}

// integer reads a line of digits, which may have a minus sign.
func (r *replyReader) integer() int64 {
	var n, sign, at = int64(0), int64(1), 0
	if r.rest[0] == '-' {
		sign, at = -1, 1
	}
	for ; r.rest[at] != '\r'; at++ {
		n = 10*n + int64(r.rest[at]-'0')
	}
	r.rest = r.rest[at+2:]
	return sign * n
}

func (r *replyReader) blob(length int64) string {
	text := r.rest[:length]
	r.rest = r.rest[length+2:]
	return text
}

func (r *replyReader) value() lua.Value {
	s, kind := r.s, r.rest[0]
	r.rest = r.rest[1:]
	switch kind {
	case ':':
		return lua.Number(float64(r.integer()))
	case '$':
		if length := r.integer(); length >= 0 {
			return s.String(r.blob(length))
		}
		return lua.False
	case '*':
		return r.array(int(r.integer()))
	case '+':
		return tagged(s, fieldOK, s.String(r.line()))
	case '-':
		failure := errorTable(s, r.line())
		s.Set(failure.Table(), fieldCounted, lua.True)
		return failure
	case '_':
		r.line()
		return lua.Nil
	case '#':
		return lua.Bool(r.line() == "t")
	case ',':
		n, _ := syntax.ParseNumber(r.line())
		return tagged(s, fieldDouble, lua.Number(n))
	case '(':
		return tagged(s, fieldBigNumber, s.String(r.line()))
	case '=':
		text := r.blob(r.integer())
		verbatim := tagged(s, fieldString, s.String(text[len("txt:"):]))
		s.Set(verbatim.Table(), fieldFormat, s.String(text[:len("txt")]))
		return tagged(s, fieldVerbatim, verbatim)
	case '%':
		return r.collection(fieldMap, r.value)
	case '~':
		return r.collection(fieldSet, func() lua.Value { return lua.True })
	}
	panic(fmt.Sprintf("script: a command's reply starts with %q", kind))
}

func (r *replyReader) array(n int) lua.Value {
	if n < 0 {
		return lua.False
	}
	room := n
	if r.resp3 {
		room = 0 // nulls leave holes, so the length depends on growing as Redis's table does
	}
	t := r.s.NewTable(room, 0)
	r.s.Push(t.Value())
	for i := range n {
		r.s.SetAt(t, i+1, r.value())
	}
	return r.s.Pop()
}

func (r *replyReader) collection(tag lua.Value, value func() lua.Value) lua.Value {
	t := r.s.NewTable(0, 0)
	r.s.Push(t.Value())
	for range r.integer() {
		r.s.Set(t, r.value(), value())
	}
	return tagged(r.s, tag, r.s.Pop())
}

// tagged returns a table with one field.
func tagged(s *lua.State, field, value lua.Value) lua.Value {
	t := s.NewTable(0, 1)
	s.Set(t, field, value)
	return t.Value()
}

// errorTable returns the table for an error. A message of one word gets the code ERR.
func errorTable(s *lua.State, message string) lua.Value {
	code, rest, found := strings.Cut(untilZero(message), " ")
	if !found {
		code, rest = "ERR", code
	}
	s.Charge(len(message) / lua.BytesPerStep)
	return tagged(s, fieldErr, s.String(code+" "+strings.Trim(rest, "\r\n")))
}
