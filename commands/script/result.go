package script

import (
	"fmt"
	"strings"

	"limitd/commands/lua"
	"limitd/internal/resp"
)

// The bounds of a script's reply. A table that holds itself, or one table many times,
// is small in the script but not in the reply.
const (
	maxResultBytes = lua.MaxBytes
	maxResultDepth = 1000
)

var (
	errResultSize  = fmt.Errorf("script's reply exceeds its limit of %d MiB", maxResultBytes>>20)
	errResultDepth = fmt.Errorf("reached lua stack limit: script's reply is nested more than %d deep", maxResultDepth)
)

// The fields of the tables that stand for replies which Lua has no type for.
var (
	fieldErr       = lua.Constant("err")
	fieldOK        = lua.Constant("ok")
	fieldDouble    = lua.Constant("double")
	fieldBigNumber = lua.Constant("big_number")
	fieldVerbatim  = lua.Constant("verbatim_string")
	fieldFormat    = lua.Constant("format")
	fieldString    = lua.Constant("string")
	fieldMap       = lua.Constant("map")
	fieldSet       = lua.Constant("set")
)

var lineBreaksToSpaces = strings.NewReplacer("\r", " ", "\n", " ")

// resultWriter writes a script's result as a reply. It calls no metamethod.
type resultWriter struct {
	s        *lua.State
	out      *resp.Writer
	limit    int  // on the length of out.Buf
	booleans bool // the script chose RESP3, so false is not a null
}

func (w *resultWriter) value(v lua.Value, depth int) {
	w.s.Charge(8)
	switch kind := v.Kind(); {
	case kind == lua.KindNumber:
		w.out.Int(lua.Truncate(v.Num()))
	case kind == lua.KindString:
		w.out.String(v.Str())
	case kind == lua.KindTable:
		w.table(v.Table(), depth+1)
	case kind == lua.KindBoolean && w.booleans:
		w.out.Bool(v.Truthy())
	case v == lua.True:
		w.out.Int(1)
	default:
		w.out.Null()
	}
	if len(w.out.Buf) > w.limit {
		w.s.Stop(errResultSize)
	}
}

func (w *resultWriter) table(t *lua.Table, depth int) {
	if depth > maxResultDepth {
		w.s.Stop(errResultDepth)
	}
	if t.HasFields() && w.special(t, depth) {
		return
	}
	n := 0
	for !t.At(n + 1).IsNil() {
		n++
	}
	w.s.Charge(n)
	w.out.Array(n)
	for i := range n {
		w.value(t.At(i+1), depth)
	}
}

// special writes a table that stands for something other than an array, if t is one.
func (w *resultWriter) special(t *lua.Table, depth int) bool {
	if v := t.Get(fieldErr); v.IsString() {
		w.s.Charge(len(v.Str()) / lua.BytesPerStep)
		w.out.Error(errorText(v.Str()))
	} else if v := t.Get(fieldOK); v.IsString() {
		w.s.Charge(len(v.Str()) / lua.BytesPerStep)
		w.out.Status(untilZero(v.Str()))
	} else if v := t.Get(fieldDouble); v.IsNumber() {
		w.out.Double(v.Num())
	} else if v := t.Get(fieldBigNumber); v.IsString() {
		w.out.BigNumber(lineBreaksToSpaces.Replace(v.Str()))
	} else if v := t.Get(fieldVerbatim).Table(); v != nil && v.Get(fieldFormat).IsString() && v.Get(fieldString).IsString() {
		format := v.Get(fieldFormat).Str()
		w.out.Verbatim(untilZero(format[:min(len(format), 3)]), v.Get(fieldString).Str())
	} else if pairs := t.Get(fieldMap).Table(); pairs != nil {
		w.out.Map(pairs.Count())
		w.members(pairs, true, depth)
	} else if members := t.Get(fieldSet).Table(); members != nil {
		w.out.Set(members.Count())
		w.members(members, false, depth)
	} else {
		return false
	}
	return true
}

func (w *resultWriter) members(t *lua.Table, withValues bool, depth int) {
	for key, value := range t.All() {
		w.value(key, depth)
		if withValues {
			w.value(value, depth)
		}
	}
}
