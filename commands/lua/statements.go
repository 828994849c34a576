package lua

import (
	"fmt"
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// flow says how a statement ended.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowReturn   // the results lie from s.results to the top
	flowTailCall // a Lua function and its arguments lie there
)

type statement func(*State) flow

// sequence compiles statements in the current scope.
func (c *compiler) sequence(stmts []ast.Stmt) statement {
	compiled := make([]statement, len(stmts))
	for i, stmt := range stmts {
		compiled[i] = c.statement(stmt)
	}
	if len(compiled) == 1 {
		return compiled[0]
	}
	return func(s *State) flow {
		for _, run := range compiled {
			if outcome := run(s); outcome != flowNext {
				return outcome
			}
		}
		return flowNext
	}
}

// scoped compiles code whose variables end with it.
func (c *compiler) scoped(compile func() statement) statement {
	locals, used := len(c.locals), c.used
	body := compile()
	captured := slices.ContainsFunc(c.locals[locals:], func(l *local) bool { return l.captured })
	c.forget(locals)
	c.used = used
	if !captured {
		return body
	}
	return func(s *State) flow {
		outcome := body(s)
		s.closeUpvalues(s.base + used)
		return outcome
	}
}

func (c *compiler) block(stmts []ast.Stmt) statement {
	return c.scoped(func() statement { return c.sequence(stmts) })
}

// branch compiles a block that may not run. A large one pays for itself, if it does.
func (c *compiler) branch(stmts []ast.Stmt) statement {
	const prepaidSteps = 64
	before := c.steps
	body := c.block(stmts)
	steps := c.steps - before
	if steps <= prepaidSteps {
		return body
	}
	c.steps = before
	return func(s *State) flow {
		s.Charge(steps)
		return body(s)
	}
}

func (c *compiler) statement(stmt ast.Stmt) statement {
	if !c.descend(stmt.Line()) {
		return nil
	}
	defer c.ascend()
	switch stmt := stmt.(type) {
	case *ast.LocalAssignStmt:
		return c.declaration(stmt)
	case *ast.AssignStmt:
		last := stmt.Rhs[len(stmt.Rhs)-1]
		return c.assignment(stmt.Lhs, stmt.Rhs, max(last.Line(), last.LastLine()))
	case *ast.FuncDefStmt:
		return c.definition(stmt)
	case *ast.FuncCallStmt:
		call := c.callForOne(stmt.Expr.(*ast.FuncCallExpr), true)
		return func(s *State) flow {
			call(s)
			return flowNext
		}
	case *ast.DoBlockStmt:
		return c.block(stmt.Stmts)
	case *ast.IfStmt:
		return c.conditional(stmt)
	case *ast.WhileStmt:
		return c.while(stmt)
	case *ast.RepeatStmt:
		return c.repeat(stmt)
	case *ast.NumberForStmt:
		return c.count(stmt)
	case *ast.GenericForStmt:
		return c.iterate(stmt)
	case *ast.ReturnStmt:
		return c.results(stmt)
	case *ast.BreakStmt:
		if c.loops == 0 {
			c.fail(stmt.Line(), "no loop to break")
		}
		return func(*State) flow { return flowBreak }
	}
	panic(fmt.Sprintf("lua: unknown statement %T", stmt))
}

func storeSlot(slot int, value expression) statement {
	return func(s *State) flow {
		v := value(s)
		s.stack[s.base+slot] = v
		return flowNext
	}
}

func (c *compiler) declaration(stmt *ast.LocalAssignStmt) statement {
	// Only "local function" has a last line, and only there is the name visible inside.
	if stmt.LastLine() != 0 {
		slot := c.declare(stmt.Names[0], stmt.Line()).slot
		return storeSlot(slot, c.expression(stmt.Exprs[0]))
	}
	if len(stmt.Names) == 1 && len(stmt.Exprs) == 1 {
		value := c.expression(stmt.Exprs[0])
		return storeSlot(c.declare(stmt.Names[0], stmt.Line()).slot, value)
	}
	values, first, n := c.list(stmt.Exprs), c.used, len(stmt.Names)
	for _, name := range stmt.Names {
		c.declare(name, stmt.Line())
	}
	c.steps += n
	return func(s *State) flow {
		at := values.pushExactly(s, n)
		for i, v := range s.stack[at:s.top] {
			s.stack[s.base+first+i] = v
		}
		s.top = at
		return flowNext
	}
}

// target compiles the left side of an assignment. prepare, which may be nil, computes
// its table and key into temporaries.
func (c *compiler) target(e ast.Expr, line int) (prepare func(*State), store func(*State, Value)) {
	c.steps += 3
	if field, ok := e.(*ast.AttrGetExpr); ok {
		slot, _ := c.temporary(), c.temporary()
		object, key, at := c.expression(field.Object), c.expression(field.Key), c.siteOf(field.Object, line)
		prepare = func(s *State) {
			v := object(s)
			s.stack[s.base+slot] = v
			v = key(s)
			s.stack[s.base+slot+1] = v
		}
		return prepare, func(s *State, v Value) { s.assign(at, s.stack[s.base+slot], s.stack[s.base+slot+1], v) }
	}
	switch l := c.lookup(e.(*ast.IdentExpr).Value); {
	case c.owns(l):
		return nil, func(s *State, v Value) { s.stack[s.base+l.slot] = v }
	case l == nil:
		at := c.site(line)
		return nil, func(s *State, _ Value) { s.checkWritable(at, s.globalTable()) }
	default:
		i := c.capture(c.scope, l, line)
		return nil, func(s *State, v Value) { *s.upvalue(i) = v }
	}
}

func (c *compiler) assignment(targets, exprs []ast.Expr, line int) statement {
	if l := c.ownLocal(targets[0]); l != nil && len(targets) == 1 && len(exprs) == 1 {
		return storeSlot(l.slot, c.expression(exprs[0]))
	}
	used := c.used
	var prepares []func(*State)
	var stores []func(*State, Value)
	for _, e := range targets {
		prepare, store := c.target(e, line)
		stores = append(stores, store)
		if prepare != nil {
			prepares = append(prepares, prepare)
		}
	}
	values := c.list(exprs)
	c.used = used
	return func(s *State) flow {
		for _, prepare := range prepares {
			prepare(s)
		}
		values.pushExactly(s, len(stores))
		for i := len(stores) - 1; i >= 0; i-- {
			stores[i](s, s.Pop())
		}
		return flowNext
	}
}

func (c *compiler) definition(stmt *ast.FuncDefStmt) statement {
	target := stmt.Name.Func
	if target == nil { // a method
		target = &ast.AttrGetExpr{Object: stmt.Name.Receiver, Key: &ast.StringExpr{Value: stmt.Name.Method}}
		stmt.Func.ParList.Names = slices.Insert(stmt.Func.ParList.Names, 0, "self")
	}
	return c.assignment([]ast.Expr{target}, []ast.Expr{stmt.Func}, stmt.Line())
}

func (c *compiler) conditional(stmt *ast.IfStmt) statement {
	type clause struct {
		holds expression
		body  statement
	}
	var clauses []clause
	var otherwise statement
	for stmt != nil {
		clauses = append(clauses, clause{c.expression(stmt.Condition), c.branch(stmt.Then)})
		rest := stmt.Else
		stmt = nil
		if len(rest) == 1 {
			stmt, _ = rest[0].(*ast.IfStmt)
		}
		if stmt == nil && len(rest) > 0 {
			otherwise = c.branch(rest)
		}
	}
	return func(s *State) flow {
		for _, clause := range clauses {
			if clause.holds(s).Truthy() {
				return clause.body(s)
			}
		}
		if otherwise != nil {
			return otherwise(s)
		}
		return flowNext
	}
}

func (c *compiler) results(stmt *ast.ReturnStmt) statement {
	if len(stmt.Exprs) == 1 && c.spreads(stmt.Exprs[0]) {
		if call, ok := stmt.Exprs[0].(*ast.FuncCallExpr); ok {
			return c.tailCall(call)
		}
	}
	values := c.list(stmt.Exprs)
	return func(s *State) flow {
		start := s.top
		values.push(s)
		s.results = start
		return flowReturn
	}
}

func (c *compiler) tailCall(e *ast.FuncCallExpr) statement {
	prepare := c.prepareCall(e)
	return func(s *State) flow {
		start, outcome := prepare(s), flowTailCall
		if s.callable(start).proto == nil {
			s.call(start)
			outcome = flowReturn
		}
		s.results = start
		return outcome
	}
}
