package lua

import "github.com/yuin/gopher-lua/ast"

// loop is the body of a loop, and the cost in steps of one turn.
type loop struct {
	body  statement
	steps int
	at    *site
}

func (c *compiler) loop(line int, compile func() statement) *loop {
	before := c.steps
	c.loops++
	l := &loop{body: c.scoped(compile), at: c.site(line)}
	c.loops--
	l.steps, c.steps = c.steps-before+2, before
	return l
}

// turn runs the body once. If the loop is over, it says how the loop statement ends.
func (l *loop) turn(s *State) (outcome flow, over bool) {
	s.steps -= l.steps
	if s.steps < 0 {
		s.site = l.at
		s.poll()
	}
	outcome = l.body(s)
	if outcome == flowBreak {
		return flowNext, true
	}
	return outcome, outcome != flowNext
}

func (l *loop) forever(s *State) flow {
	for {
		if outcome, over := l.turn(s); over {
			return outcome
		}
	}
}

func (c *compiler) while(stmt *ast.WhileStmt) statement {
	return c.loop(stmt.Line(), func() statement {
		holds, body := c.expression(stmt.Condition), c.sequence(stmt.Stmts)
		return func(s *State) flow {
			if !holds(s).Truthy() {
				return flowBreak
			}
			return body(s)
		}
	}).forever
}

func (c *compiler) repeat(stmt *ast.RepeatStmt) statement {
	return c.loop(stmt.Line(), func() statement {
		body, done := c.sequence(stmt.Stmts), c.expression(stmt.Condition)
		return func(s *State) flow {
			outcome := body(s)
			if outcome == flowNext && done(s).Truthy() {
				return flowBreak
			}
			return outcome
		}
	}).forever
}

func (c *compiler) count(stmt *ast.NumberForStmt) statement {
	bounds := &list{values: []operand{c.operand(stmt.Init), c.operand(stmt.Limit), {constant: Int(1)}}}
	if stmt.Step != nil {
		bounds.values[2] = c.operand(stmt.Step)
	}
	slot := c.used
	l := c.loop(stmt.Line(), func() statement {
		c.declare(stmt.Name, stmt.Line())
		return c.sequence(stmt.Stmts)
	})
	c.steps += 4
	return func(s *State) flow {
		at := bounds.pushExactly(s, 3)
		i := s.loopBound(l.at, s.stack[at], "initial value")
		limit := s.loopBound(l.at, s.stack[at+1], "limit")
		step := s.loopBound(l.at, s.stack[at+2], "step")
		s.top = at
		// Subtracting the step first rounds as the reference interpreter does.
		for i = i - step + step; step > 0 && i <= limit || !(step > 0) && limit <= i; i += step {
			s.stack[s.base+slot] = Number(i)
			if outcome, over := l.turn(s); over {
				return outcome
			}
		}
		return flowNext
	}
}

func (s *State) loopBound(at *site, v Value, role string) float64 {
	n, ok := s.ToNumber(v)
	if !ok {
		s.failAt(at, "'for' %s must be a number", role)
	}
	return n
}

func (c *compiler) iterate(stmt *ast.GenericForStmt) statement {
	values := c.list(stmt.Exprs)
	// The iterator, its state and its last key come before the loop's variables.
	slot, _, _ := c.temporary(), c.temporary(), c.temporary()
	names := len(stmt.Names)
	l := c.loop(stmt.Line(), func() statement {
		for _, name := range stmt.Names {
			c.declare(name, stmt.Line())
		}
		c.steps += callSteps + names
		return c.sequence(stmt.Stmts)
	})
	c.used = slot
	call := &site{chunk: c.chunk, line: stmt.Line(), scope: "local", name: "(for generator)"}
	return func(s *State) flow {
		at, control := values.pushExactly(s, 3), s.base+slot
		copy(s.stack[control:], s.stack[at:s.top])
		for s.top = at; ; {
			s.PushAll(s.stack[control : control+3]...)
			s.site = call
			if s.stack[at].Kind() != KindFunction {
				s.site = l.at
			}
			s.call(at)
			s.adjust(at + names)
			s.top = at
			if s.stack[at].IsNil() {
				return flowNext
			}
			s.stack[control+2] = s.stack[at]
			copy(s.stack[control+3:], s.stack[at:at+names])
			if outcome, over := l.turn(s); over {
				return outcome
			}
		}
	}
}
