package lua

import (
	"github.com/yuin/gopher-lua/ast"

	"limitd/commands/lua/syntax"
)

// operand is an expression that needs no call when it is a local variable or a constant.
type operand struct {
	compute  expression // nil for a local variable
	slot     int
	constant Value // unless it is nil
}

func (c *compiler) operand(e ast.Expr) operand {
	if l := c.ownLocal(e); l != nil {
		c.steps++
		return operand{slot: l.slot}
	}
	constant, _ := c.constant(e)
	return operand{compute: c.expression(e), constant: constant}
}

// value is small enough to be inlined.
func (o *operand) value(s *State) Value {
	if o.compute == nil {
		return s.stack[s.base+o.slot]
	}
	return o.compute(s)
}

// list pushes the values of several expressions, all of the last one's among them.
type list struct {
	values []operand
	rest   func(*State) // nil unless the last expression is a call or "..."
}

func (l *list) push(s *State) {
	values := l.values
	for i := range values {
		v := values[i].constant
		if v.IsNil() {
			v = values[i].value(s)
		}
		s.Push(v)
	}
	if l.rest != nil {
		l.rest(s)
	}
}

// pushExactly drops values or adds nils to make n, and returns the position of the first.
func (l *list) pushExactly(s *State, n int) int {
	at := s.top
	l.push(s)
	s.adjust(at + n)
	return at
}

func (s *State) adjust(top int) {
	for s.top < top {
		s.Push(Value{})
	}
	s.top = top
}

// spreads reports whether e can have other than one value.
func (c *compiler) spreads(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet && c.knownNative(e) == nil
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

func (c *compiler) list(exprs []ast.Expr) *list {
	l := &list{}
	for i, e := range exprs {
		if i == len(exprs)-1 && c.spreads(e) {
			l.rest = c.spread(e)
		} else {
			l.values = append(l.values, c.operand(e))
		}
	}
	return l
}

// spread compiles a call or "..." to push all of its values.
func (c *compiler) spread(e ast.Expr) func(*State) {
	if !c.descend(e.Line()) {
		return nil
	}
	defer c.ascend()
	if varargs, ok := e.(*ast.Comma3Expr); ok {
		c.useVarargs(varargs)
		return func(s *State) {
			s.Charge(s.varargs)
			s.PushAll(s.stack[s.base-s.varargs : s.base]...)
		}
	}
	prepare := c.prepareCall(e.(*ast.FuncCallExpr))
	return func(s *State) { s.call(prepare(s)) }
}

// knownNative returns the library function that e calls, if it is fixed and has one result.
func (c *compiler) knownNative(e *ast.FuncCallExpr) *native {
	if callee, _ := c.constant(e.Func); callee.Kind() == KindFunction && callee.obj.fn.one != nil {
		return &callee.obj.fn.native
	}
	return nil
}

// prepareCall compiles code that pushes a function and its arguments, and returns their position.
func (c *compiler) prepareCall(e *ast.FuncCallExpr) func(*State) int {
	c.steps += callSteps
	if e.Func != nil {
		callee, at, args := c.expression(e.Func), c.siteOf(e.Func, e.Line()), c.list(e.Args)
		return func(s *State) int {
			start := s.top
			s.Push(callee(s))
			args.push(s)
			s.site = at
			return start
		}
	}
	receiver, lookup, args := c.expression(e.Receiver), c.siteOf(e.Receiver, e.Line()), c.list(e.Args)
	name := c.intern(syntax.Name(e.Method))
	at := &site{chunk: c.chunk, line: e.Line(), scope: "method", name: name.Str()}
	return func(s *State) int {
		start, self := s.top, receiver(s)
		s.Push(s.index(lookup, self, name))
		s.Push(self)
		args.push(s)
		s.site = at
		return start
	}
}

func (c *compiler) callForOne(e *ast.FuncCallExpr, unused bool) expression {
	native := c.knownNative(e)
	if native == nil {
		prepare := c.prepareCall(e)
		return func(s *State) Value {
			start := prepare(s)
			s.call(start)
			return s.first(start)
		}
	}
	c.steps += callSteps / 2
	at, args := c.siteOf(e.Func, e.Line()), c.list(e.Args)
	at.unused = unused
	switch {
	case args.rest == nil && len(args.values) == 1 && native.unary != nil:
		arg := args.values[0]
		return func(s *State) Value {
			v := arg.value(s)
			if n, ok := s.ToNumber(v); ok {
				return Number(native.unary(n))
			}
			s.Push(v)
			return s.callNative(native.one, at, s.top-1)
		}
	case args.rest == nil && len(args.values) == 2 && native.binary != nil:
		first, second := args.values[0], args.values[1]
		return func(s *State) Value {
			a := first.value(s)
			s.Push(a)
			b := second.value(s)
			if numbers(a, b) {
				s.top--
				return Number(native.binary(a.num, b.num))
			}
			s.Push(b)
			return s.callNative(native.one, at, s.top-2)
		}
	}
	return func(s *State) Value {
		start := s.top
		args.push(s)
		return s.callNative(native.one, at, start)
	}
}

// callNative calls a function with one result, and pops its arguments, which lie from start on.
func (s *State) callNative(f func(*State, []Value) Value, at *site, start int) Value {
	s.site = at
	v := f(s, s.stack[start:s.top])
	s.top = start
	return v
}

// itemsPerFlush is how many items of a constructor wait before they enter the table.
// It decides which wins when an item and a field have the same key.
const itemsPerFlush = 50

func (c *compiler) table(e *ast.TableExpr) expression {
	type field struct {
		key   expression // nil for an item
		value operand
		at    *site
	}
	var fields []field
	var rest func(*State)
	items := 0
	for i, f := range e.Fields {
		switch {
		case f.Key != nil:
			fields = append(fields, field{c.expression(f.Key), c.operand(f.Value), c.site(f.Value.Line())})
			c.steps += 4
		case i == len(e.Fields)-1 && c.spreads(f.Value):
			rest = c.spread(f.Value)
		default:
			fields = append(fields, field{value: c.operand(f.Value)})
			items++
		}
	}
	arraySize, nodeCount := roundSize(items), roundSize(len(fields)-items)
	return func(s *State) Value {
		t := s.NewTable(arraySize, nodeCount)
		s.Push(t.Value())
		start, stored := s.top, 0
		for i := range fields {
			f := &fields[i]
			if s.top-start == itemsPerFlush {
				stored = s.flushItems(t, start, stored)
			}
			if f.key == nil {
				s.Push(f.value.value(s))
				continue
			}
			s.Push(f.key(s))
			v := f.value.value(s)
			*s.writableSlot(f.at, t, s.Pop()) = v
		}
		if rest != nil {
			rest(s)
		}
		s.flushItems(t, start, stored)
		return s.Pop()
	}
}

// flushItems pops the values from start on into t, after those stored, and returns the new total.
func (s *State) flushItems(t *Table, start, stored int) int {
	total := stored + s.top - start
	if total > len(t.array) {
		t.resize(total, len(t.nodes))
	}
	if total > stored {
		copy(t.array[stored:], s.stack[start:s.top])
	}
	s.top = start
	return total
}

// roundSize rounds up to four significant bits, as the reference interpreter's size hints do.
func roundSize(n int) int {
	shift := 0
	for ; n >= 16; shift++ {
		n = (n + 1) / 2
	}
	return n << shift
}
