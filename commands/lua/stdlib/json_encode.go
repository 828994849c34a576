package stdlib

import (
	"fmt"
	"math"
	"strconv"

	"limitd/commands/lua"
)

var jsonEscapes = func() [256]string {
	escapes := [256]string{
		'"': `\"`, '\\': `\\`, '/': `\/`, '\b': `\b`, '\t': `\t`, '\n': `\n`, '\f': `\f`, '\r': `\r`, 0x7f: `\u007f`,
	}
	for c := range ' ' {
		if escapes[c] == "" {
			escapes[c] = fmt.Sprintf(`\u%04x`, c)
		}
	}
	return escapes
}()

type jsonEncoder struct {
	s        *lua.State
	settings *jsonSettings
}

func encodeJSON(s *lua.State, settings *jsonSettings, args []lua.Value) int {
	if len(args) != 1 {
		s.FailArg(0, "expected 1 argument")
	}
	start := len(s.Buf)
	jsonEncoder{s, settings}.value(args[0], 1)
	return s.PushAll(s.Finish(start))
}

func (e jsonEncoder) refuse(v lua.Value, reason string) {
	e.s.Fail("Cannot serialise %s: %s", v.Kind(), reason)
}

func (e jsonEncoder) value(v lua.Value, depth int) {
	e.s.Charge(4)
	switch v.Kind() {
	case lua.KindNil, lua.KindUserdata:
		e.s.Write("null")
	case lua.KindBoolean:
		e.s.Write(v.Describe())
	case lua.KindNumber:
		e.number(v)
	case lua.KindString:
		writeEscaped(e.s, v.Str(), &jsonEscapes)
	case lua.KindTable:
		if depth > min(e.settings[encodeDepth], maxCodecDepth) {
			e.s.Fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		if length, isArray := e.arrayLength(v.Table()); isArray {
			e.array(v.Table(), length, depth)
		} else {
			e.object(v.Table(), depth)
		}
	default:
		e.refuse(v, "type not supported")
	}
}

func (e jsonEncoder) number(v lua.Value) {
	n := v.Num()
	finite := !math.IsNaN(n) && !math.IsInf(n, 0)
	switch {
	case finite && e.settings[numberPrecision] != defaultJSONSettings[numberPrecision]:
		e.s.Charge(lua.NumberSteps)
		e.s.Write(strconv.FormatFloat(n, 'g', e.settings[numberPrecision], 64))
	case finite:
		e.s.WriteValue(v)
	case e.settings[encodeInvalid] == off:
		e.refuse(v, "must not be NaN or Inf")
	case e.settings[encodeInvalid] == asNull:
		e.s.Write("null")
	case math.IsNaN(n):
		e.s.Write("nan")
	default:
		e.s.WriteValue(v)
	}
}

// countItems returns the number of keys and the largest, if all are whole numbers from 1.
func countItems(t *lua.Table) (count, largest int, ok bool) {
	for key := range t.All() {
		n := key.Num()
		if n < 1 || n > math.MaxInt32 || n != math.Floor(n) {
			return 0, 0, false
		}
		count, largest = count+1, max(largest, int(n))
	}
	return count, largest, true
}

func (e jsonEncoder) arrayLength(t *lua.Table) (length int, isArray bool) {
	if meta := e.s.Metatable(t.Value()); meta != nil && meta.Get(fieldIsArray).Truthy() {
		return t.Len(), true
	}
	count, largest, _ := countItems(t)
	if e.settings[sparseRatio] > 0 && largest > count*e.settings[sparseRatio] && largest > e.settings[sparseSafe] {
		if e.settings[convertSparse] == off {
			e.refuse(t.Value(), "excessively sparse array")
		}
		return 0, false
	}
	return largest, largest > 0
}

func (e jsonEncoder) array(t *lua.Table, length, depth int) {
	e.s.Write("[")
	for i := 1; i <= length; i++ {
		if i > 1 {
			e.s.Write(",")
		}
		e.value(t.At(i), depth+1)
	}
	e.s.Write("]")
}

func (e jsonEncoder) object(t *lua.Table, depth int) {
	e.s.Write("{")
	separator := ""
	for key, value := range t.All() {
		e.s.Write(separator)
		separator = ","
		switch {
		case key.IsString():
			writeEscaped(e.s, key.Str(), &jsonEscapes)
		case key.IsNumber():
			e.s.Write(`"`)
			e.number(key)
			e.s.Write(`"`)
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.s.Write(":")
		e.value(value, depth+1)
	}
	e.s.Write("}")
}
