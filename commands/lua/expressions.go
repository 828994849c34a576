package lua

import (
	"fmt"
	"slices"

	"github.com/yuin/gopher-lua/ast"

	"limitd/commands/lua/syntax"
)

// expression computes one value. It may move the stack, so its result must be in a
// variable before the stack is indexed.
type expression func(*State) Value

func constantly(v Value) expression { return func(*State) Value { return v } }

// constant returns the value of a literal, a shared global or a field of one. Those
// never change, so the program need not look them up.
func (c *compiler) constant(e ast.Expr) (Value, bool) {
	switch e := e.(type) {
	case *ast.NilExpr:
		return Nil, true
	case *ast.TrueExpr:
		return True, true
	case *ast.FalseExpr:
		return False, true
	case *ast.NumberExpr:
		n, ok := syntax.ParseNumber(e.Value)
		return Number(n), ok
	case *ast.StringExpr:
		return c.intern(syntax.StringValue(e)), true
	case *ast.IdentExpr:
		if c.lookup(e.Value) == nil {
			v, ok := c.env.globals[syntax.Name(e.Value)]
			return v, ok
		}
	case *ast.AttrGetExpr:
		name, isName := e.Object.(*ast.IdentExpr)
		key, isField := e.Key.(*ast.StringExpr)
		if isName && isField {
			if library, _ := c.constant(name); library.Table() != nil {
				return library.Table().Get(c.intern(syntax.StringValue(key))), true
			}
		}
	}
	return Nil, false
}

func (c *compiler) expression(e ast.Expr) expression {
	if !c.descend(e.Line()) {
		return nil
	}
	defer c.ascend()
	if v, ok := c.constant(e); ok {
		return constantly(v)
	}
	switch e := e.(type) {
	case *ast.IdentExpr:
		return c.variable(e)
	case *ast.AttrGetExpr:
		return c.index(e)
	case *ast.FuncCallExpr:
		return c.callForOne(e, false)
	case *ast.ArithmeticOpExpr:
		return c.arithmetic(e)
	case *ast.StringConcatOpExpr:
		return c.concat(e)
	case *ast.LogicalOpExpr:
		return c.logical(e)
	case *ast.TableExpr:
		return c.table(e)
	case *ast.FunctionExpr:
		proto := c.function(e)
		return func(s *State) Value { return s.instantiate(proto) }
	case *ast.UnaryMinusOpExpr:
		return c.negate(e)
	case *ast.RelationalOpExpr:
		return c.comparison(e)
	case *ast.UnaryNotOpExpr:
		operand := c.expression(e.Expr)
		return func(s *State) Value { return Bool(!operand(s).Truthy()) }
	case *ast.UnaryLenOpExpr:
		operand, at := c.expression(e.Expr), c.siteOf(e.Expr, e.Line())
		return func(s *State) Value { return s.length(at, operand(s)) }
	case *ast.Comma3Expr:
		c.useVarargs(e)
		return func(s *State) Value { return Arg(s.stack[s.base-s.varargs:s.base], 0) }
	}
	panic(fmt.Sprintf("lua: unknown expression %T", e))
}

func (c *compiler) useVarargs(e *ast.Comma3Expr) {
	if !c.proto.variadic {
		c.fail(e.Line(), "cannot use '...' outside a vararg function near '...'")
	}
	c.usesVarargs = true
}

// input returns the number of the input that e names, or -1.
func (c *compiler) input(e ast.Expr) int {
	if name, ok := e.(*ast.IdentExpr); ok && c.lookup(name.Value) == nil {
		return slices.Index(c.env.inputs, name.Value)
	}
	return -1
}

func (c *compiler) variable(e *ast.IdentExpr) expression {
	l := c.lookup(e.Value)
	switch input := c.input(e); {
	case c.owns(l):
		slot := l.slot
		return func(s *State) Value { return s.stack[s.base+slot] }
	case l != nil:
		i := c.capture(c.scope, l, e.Line())
		return func(s *State) Value { return *s.upvalue(i) }
	case input >= 0:
		return func(s *State) Value { return s.inputs[input].Value() }
	case e.Value == "_G":
		return func(s *State) Value { return s.globalTable().Value() }
	}
	at, name := c.site(e.Line()), syntax.Name(e.Value)
	return func(s *State) Value {
		s.failAt(at, missingGlobal, name)
		return Nil
	}
}

// operands compiles two expressions that are computed one after the other.
func (c *compiler) operands(a, b ast.Expr) (left, right operand) {
	_, leftFixed := c.constant(a)
	_, rightFixed := c.constant(b)
	variable := c.ownLocal(a)
	if leftFixed || rightFixed || c.ownLocal(b) != nil || variable != nil && !variable.captured {
		return c.operand(a), c.operand(b)
	}
	slot := c.temporary()
	first, second := c.expression(a), c.expression(b)
	c.used = slot
	c.steps++
	if variable != nil {
		// Lua reads a local operand last, so it sees what the other operand did to it.
		return operand{compute: func(s *State) Value {
			v := second(s)
			s.stack[s.base+slot] = v
			return first(s)
		}}, operand{slot: slot}
	}
	// The first value waits on the stack, where its memory is counted.
	return operand{compute: func(s *State) Value {
		v := first(s)
		s.stack[s.base+slot] = v
		return v
	}}, operand{compute: second}
}

func (c *compiler) index(e *ast.AttrGetExpr) expression {
	at := c.siteOf(e.Object, e.Line())
	c.steps += 2
	key, fixed := c.constant(e.Key)
	if !fixed {
		object, key := c.operands(e.Object, e.Key)
		return func(s *State) Value { return s.index(at, object.value(s), key.value(s)) }
	}
	i := int(key.num) - 1
	if float64(i+1) != key.num {
		i = -1
	}
	if input := c.input(e.Object); input >= 0 {
		return func(s *State) Value {
			t := &s.inputs[input]
			if uint(i) < uint(len(t.array)) && !t.array[i].IsNil() {
				return t.array[i]
			}
			return s.index(at, t.Value(), key)
		}
	}
	object := c.operand(e.Object)
	return func(s *State) Value {
		v := object.value(s)
		if t := v.Table(); t != nil && uint(i) < uint(len(t.array)) && !t.array[i].IsNil() {
			return t.array[i]
		}
		return s.index(at, v, key)
	}
}

func numbers(a, b Value) bool { return a.obj == &numberTag && b.obj == &numberTag }

func (c *compiler) arithmetic(e *ast.ArithmeticOpExpr) expression {
	left, right := c.operands(e.Lhs, e.Rhs)
	line := e.Rhs.Line()
	op := &operation{arithmetics[e.Operator], c.siteOf(e.Lhs, line), c.siteOf(e.Rhs, line)}
	if e.Operator == "^" {
		c.steps += 30
	}
	c.steps++
	return func(s *State) Value {
		a, b := left.value(s), right.value(s)
		if numbers(a, b) {
			return Number(op.apply(a.num, b.num))
		}
		return s.calculate(op, a, b)
	}
}

func (c *compiler) negate(e *ast.UnaryMinusOpExpr) expression {
	if v, _ := c.constant(e.Expr); v.IsNumber() {
		return constantly(Number(-v.num))
	}
	operand, at := c.expression(e.Expr), c.siteOf(e.Expr, e.Line())
	op := &operation{negation, at, at}
	return func(s *State) Value {
		v := operand(s)
		if v.IsNumber() {
			return Number(-v.num)
		}
		return s.calculate(op, v, v)
	}
}

func (c *compiler) concat(e *ast.StringConcatOpExpr) expression {
	var parts []ast.Expr
	for more := true; more; {
		parts = append(parts, e.Lhs)
		last := e.Rhs
		e, more = last.(*ast.StringConcatOpExpr)
		if !more {
			parts = append(parts, last)
		}
	}
	values, sites := make([]expression, len(parts)), make([]*site, len(parts))
	for i, part := range parts {
		values[i], sites[i] = c.expression(part), c.siteOf(part, parts[len(parts)-1].Line())
	}
	c.steps += 4 + 2*len(parts)
	return func(s *State) Value {
		for _, value := range values {
			s.Push(value(s))
		}
		return s.concat(sites)
	}
}

func (c *compiler) logical(e *ast.LogicalOpExpr) expression {
	left, right := c.expression(e.Lhs), c.expression(e.Rhs)
	decisive := e.Operator == "or"
	return func(s *State) Value {
		if v := left(s); v.Truthy() == decisive {
			return v
		}
		return right(s)
	}
}

func (c *compiler) comparison(e *ast.RelationalOpExpr) expression {
	left, right := c.operands(e.Lhs, e.Rhs)
	at := c.site(e.Rhs.Line())
	if e.Operator == "==" || e.Operator == "~=" {
		want := e.Operator == "=="
		return func(s *State) Value {
			a, b := left.value(s), right.value(s)
			if a.obj == b.obj {
				return Bool((a.num == b.num) == want)
			}
			return Bool(s.equal(at, a, b) == want)
		}
	}
	swapped, orEqual := e.Operator[0] == '>', len(e.Operator) == 2
	return func(s *State) Value {
		a, b := left.value(s), right.value(s)
		if swapped {
			a, b = b, a
		}
		if numbers(a, b) {
			return Bool(a.num < b.num || orEqual && a.num == b.num)
		}
		return Bool(s.ordered(at, a, b, orEqual))
	}
}
