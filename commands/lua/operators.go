package lua

import (
	"math"
	"strings"
)

var (
	eventIndex    = Constant("__index")
	eventNewIndex = Constant("__newindex")
	eventCall     = Constant("__call")
	eventEqual    = Constant("__eq")
	eventLess     = Constant("__lt")
	eventAtMost   = Constant("__le")
	eventConcat   = Constant("__concat")
)

// maxDelegations bounds a chain of __index or __newindex tables.
const maxDelegations = 100

// Metatable returns the metatable of v, or nil.
func (s *State) Metatable(v Value) *Table {
	if t := v.Table(); t != nil {
		return t.meta
	}
	if v.IsString() {
		return s.env.stringMeta
	}
	return nil
}

// SetMetatable sets or, with nil, removes the metatable of t.
func (s *State) SetMetatable(t, meta *Table) {
	s.checkWritable(nil, t)
	t.meta = meta
}

func (s *State) metamethod(v, event Value) Value {
	if meta := s.Metatable(v); meta != nil {
		s.steps -= 4
		return meta.Get(event)
	}
	return Value{}
}

// callHandler calls a metamethod for the operator at a site, or for a library function.
func (s *State) callHandler(at *site, handler Value, args ...Value) Value {
	if at == nil {
		return s.Call(handler, args...)
	}
	start := s.top
	s.Push(handler)
	s.PushAll(args...)
	s.site = at
	s.nesting += callNesting
	s.call(start)
	s.nesting -= callNesting
	return s.first(start)
}

// Index returns v[key], with metamethods.
func (s *State) Index(v, key Value) Value { return s.index(nil, v, key) }

func (s *State) index(at *site, v, key Value) Value {
	for hops := range maxDelegations {
		t := v.Table()
		if t != nil {
			if found := t.Get(key); !found.IsNil() || t.meta == nil {
				return found
			}
		}
		handler := s.metamethod(v, eventIndex)
		switch {
		case handler.Kind() == KindFunction:
			return s.callHandler(at, handler, v, key)
		case !handler.IsNil():
			v = handler
		case t != nil:
			return Value{}
		default:
			s.failType(at.after(hops), "index", v)
		}
	}
	s.failAt(at, "loop in gettable")
	return Value{}
}

// after returns the site without its variable once a metatable has led away from that.
func (at *site) after(hops int) *site {
	if at == nil || hops == 0 {
		return at
	}
	return &site{chunk: at.chunk, line: at.line}
}

func (s *State) checkWritable(at *site, t *Table) {
	if t.shared {
		s.failAt(at, "Attempt to modify a readonly table")
	}
}

// Set sets t[key] without metamethods.
func (s *State) Set(t *Table, key, value Value) { *s.writableSlot(nil, t, key) = value }

// SetAt sets t[i] without metamethods.
func (s *State) SetAt(t *Table, i int, value Value) {
	if uint(i-1) < uint(len(t.array)) {
		t.array[i-1] = value // a shared table has no array
	} else {
		s.Set(t, Int(i), value)
	}
}

func (s *State) writableSlot(at *site, t *Table, key Value) *Value {
	s.checkWritable(at, t)
	if key.IsNil() {
		s.failAt(at, "table index is nil")
	}
	if math.IsNaN(key.num) {
		s.failAt(at, "table index is NaN")
	}
	return t.slot(key)
}

func (s *State) assign(at *site, v, key, value Value) {
	for hops := range maxDelegations {
		t := v.Table()
		if t == nil {
			s.failType(at.after(hops), "index", v)
		}
		slot := s.writableSlot(at, t, key)
		var handler Value
		if t.meta != nil && slot.IsNil() {
			handler = s.metamethod(v, eventNewIndex)
		}
		if handler.IsNil() {
			*slot = value
			return
		}
		if handler.Kind() == KindFunction {
			s.callHandler(at, handler, v, key, value)
			return
		}
		v = handler
	}
	s.failAt(at, "loop in settable")
}

// arithmetic is an operator on numbers.
type arithmetic struct {
	event Value
	apply func(a, b float64) float64
}

var (
	negation    = &arithmetic{Constant("__unm"), func(a, _ float64) float64 { return -a }}
	arithmetics = map[string]*arithmetic{
		"+": {Constant("__add"), func(a, b float64) float64 { return a + b }},
		"-": {Constant("__sub"), func(a, b float64) float64 { return a - b }},
		"*": {Constant("__mul"), func(a, b float64) float64 { return a * b }},
		"/": {Constant("__div"), func(a, b float64) float64 { return a / b }},
		"%": {Constant("__mod"), modulo},
		"^": {Constant("__pow"), Pow},
	}
)

// operation is one use of an arithmetic operator.
type operation struct {
	*arithmetic
	left, right *site
}

func (s *State) calculate(op *operation, a, b Value) Value {
	x, leftOK := s.ToNumber(a)
	y, rightOK := s.ToNumber(b)
	if leftOK && rightOK {
		return Number(op.apply(x, y))
	}
	handler := s.eitherMetamethod(a, b, op.event)
	switch {
	case !handler.IsNil():
	case leftOK:
		s.failType(op.right, "perform arithmetic on", b)
	default:
		s.failType(op.left, "perform arithmetic on", a)
	}
	return s.callHandler(op.left, handler, a, b)
}

func (s *State) eitherMetamethod(a, b, event Value) Value {
	if handler := s.metamethod(a, event); !handler.IsNil() {
		return handler
	}
	return s.metamethod(b, event)
}

// RawEqual compares without metamethods.
func (s *State) RawEqual(a, b Value) bool {
	if a.obj == b.obj {
		return a.num == b.num
	}
	if !a.IsString() || !b.IsString() || len(a.obj.str) != len(b.obj.str) {
		return false
	}
	s.Charge(len(a.obj.str) / BytesPerStep)
	return a.obj.str == b.obj.str
}

func (s *State) equal(at *site, a, b Value) bool {
	if a.obj == b.obj || a.Table() == nil || b.Table() == nil {
		return s.RawEqual(a, b)
	}
	result, _ := s.compareByHandler(at, a, b, eventEqual)
	return result
}

// compareByHandler asks the metamethod that a and b share, if they do.
func (s *State) compareByHandler(at *site, a, b, event Value) (result, found bool) {
	handler := s.metamethod(a, event)
	if handler.IsNil() || !s.RawEqual(handler, s.metamethod(b, event)) {
		return false, false
	}
	return s.callHandler(at, handler, a, b).Truthy(), true
}

// Less returns a < b, with metamethods.
func (s *State) Less(a, b Value) bool { return s.ordered(nil, a, b, false) }

// ordered returns a < b or, with orEqual, a <= b.
func (s *State) ordered(at *site, a, b Value, orEqual bool) bool {
	switch {
	case a.Kind() != b.Kind():
		s.failAt(at, "attempt to compare %s with %s", a.Kind(), b.Kind())
	case a.IsNumber():
		return a.num < b.num || orEqual && a.num == b.num
	case a.IsString():
		s.Charge(2 + min(len(a.obj.str), len(b.obj.str))/BytesPerStep)
		order := strings.Compare(a.obj.str, b.obj.str)
		return order < 0 || orEqual && order == 0
	case orEqual:
		if result, found := s.compareByHandler(at, a, b, eventAtMost); found {
			return result
		}
		a, b = b, a
	}
	result, found := s.compareByHandler(at, a, b, eventLess)
	if !found {
		s.failAt(at, "attempt to compare two %s values", a.Kind())
	}
	return result != orEqual
}

// concat joins and pops the last values on the stack, one for each site, from the right.
func (s *State) concat(sites []*site) Value {
	start := s.top - len(sites)
	for s.top-start > 1 {
		from := s.top
		for from > start && s.stack[from-1].IsText() {
			from--
		}
		var joined Value
		if s.top-from >= 2 {
			joined = s.join(s.stack[from:s.top])
		} else {
			from = s.top - 2
			a, b := s.stack[from], s.stack[from+1]
			handler := s.eitherMetamethod(a, b, eventConcat)
			switch {
			case !handler.IsNil():
			case a.IsText():
				s.failType(sites[from+1-start], "concatenate", b)
			default:
				s.failType(sites[from-start], "concatenate", a)
			}
			joined = s.callHandler(sites[from-start], handler, a, b)
		}
		s.stack[from], s.top = joined, from+1
	}
	return s.Pop()
}

// join concatenates strings and numbers on the stack.
func (s *State) join(parts []Value) Value {
	size := 0
	for i, part := range parts {
		if part.IsNumber() {
			parts[i] = s.Text(part)
		}
		size += len(parts[i].obj.str)
	}
	joined, room := s.Blank(size)
	for _, part := range parts {
		room = room[copy(room, part.obj.str):]
	}
	return joined
}

func (s *State) length(at *site, v Value) Value {
	if t := v.Table(); t != nil {
		return Int(t.Len())
	}
	if !v.IsString() {
		s.failType(at, "get length of", v)
	}
	return Int(len(v.obj.str))
}
