package lua

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yuin/gopher-lua/ast"

	"limitd/commands/lua/syntax"
)

const (
	maxLocals   = 200
	maxUpvalues = 60
)

// Program is a compiled chunk.
type Program struct {
	// Main is the function that runs it.
	Main Value
	// Bytes estimates the memory that it takes.
	Bytes int
}

// Compile compiles source. Messages call it by name: after an "@" or "=" as it is,
// and otherwise as a quotation.
func (e *Environment) Compile(source, name string) (*Program, error) {
	program, _, err := e.compile(source, name)
	return program, err
}

func (e *Environment) compile(source, name string) (_ *Program, tokens int, _ error) {
	c := &compiler{env: e, chunk: &chunk{name, chunkLabel(name)}, constants: map[string]Value{}, visible: map[string]*local{}}
	body, tokens, fault := syntax.Parse(source)
	c.fault = fault
	main := sharedFunction(native{})
	main.obj.fn.proto = c.function(&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: body})
	if c.fault != nil {
		return nil, tokens, fmt.Errorf("%s:%w", c.chunk.label, c.fault)
	}
	return &Program{main, len(source) + (tokens+4)*tokenBytes}, tokens, nil
}

// Load compiles source during a run, and charges the run for it.
func (s *State) Load(source, name string) (Value, error) {
	const fixedSteps, stepsPerByte, stepsPerToken = 3000, 10, 400
	s.Charge(fixedSteps + stepsPerByte*len(source) + len(name))
	program, tokens, err := s.env.compile(source, strings.Clone(name))
	s.Charge(stepsPerToken * tokens)
	if err != nil {
		return Nil, err
	}
	s.Pin(program.Bytes + len(name))
	s.heavy = true
	return program.Main, nil
}

func chunkLabel(name string) string {
	const longestName, longestQuotation = 59, 43
	if name != "" && (name[0] == '@' || name[0] == '=') {
		return name[1:min(len(name), 1+longestName)]
	}
	end := min(len(name), longestQuotation)
	if at := strings.IndexAny(name[:end], "\r\n"); at >= 0 {
		end = at
	}
	if end < len(name) {
		return `[string "` + name[:end] + `..."]`
	}
	return `[string "` + name + `"]`
}

type compiler struct {
	env       *Environment
	chunk     *chunk
	constants map[string]Value
	visible   map[string]*local
	depth     int
	fault     *syntax.Error // the first; compiling goes on, to no purpose
	*scope
}

// scope is the function being compiled.
type scope struct {
	outer       *scope
	proto       *prototype
	line        int
	locals      []*local
	captured    []*local // parallel to proto.captures
	used        int      // slots
	steps       int      // of the code compiled since the last place that charges
	loops       int
	startDepth  int
	usesVarargs bool
}

type local struct {
	name           string
	slot           int
	owner          *scope
	hidden         *local // the outer variable of the same name
	read, captured bool
}

func (c *compiler) fail(line int, format string, args ...any) {
	if c.fault == nil {
		c.fault = &syntax.Error{Line: line, Message: fmt.Sprintf(format, args...)}
	}
}

func (c *compiler) failLimit(in *scope, line, limit int, what string) {
	if in.outer == nil {
		c.fail(line, "main function has more than %d %s", limit, what)
	}
	c.fail(line, "function at line %d has more than %d %s", in.line, limit, what)
}

// descend counts a node, and reports whether compiling should go into it. The caller
// must then ascend.
func (c *compiler) descend(line int) bool {
	if c.depth >= syntax.MaxDepth {
		c.fail(line, "chunk has too many syntax levels")
	}
	if c.fault != nil {
		return false
	}
	c.steps++
	c.depth++
	c.proto.nesting = max(c.proto.nesting, c.depth-c.startDepth)
	return true
}

func (c *compiler) ascend() { c.depth-- }

func (c *compiler) function(e *ast.FunctionExpr) *prototype {
	p := &prototype{variadic: e.ParList.HasVargs}
	c.scope = &scope{outer: c.scope, proto: p, line: e.Line(), startDepth: c.depth}
	for _, name := range e.ParList.Names {
		c.declare(name, e.Line())
	}
	p.params = c.used
	args := &local{}
	if p.variadic && c.outer != nil {
		args = c.declare("arg", e.Line())
	} else if p.variadic {
		c.temporary()
	}
	p.body = c.sequence(e.Stmts)
	p.wantsArgs = args.read && !c.usesVarargs
	p.steps, p.nesting = c.steps+callSteps+p.params, p.nesting+callNesting
	c.forget(0)
	c.scope = c.outer
	return p
}

// temporary takes a slot until the statement or block being compiled ends.
func (c *compiler) temporary() int {
	c.used++
	c.proto.slots = max(c.proto.slots, c.used)
	return c.used - 1
}

func (c *compiler) declare(name string, line int) *local {
	if len(c.locals) == maxLocals {
		c.failLimit(c.scope, line, maxLocals, "local variables")
	}
	l := &local{name: name, slot: c.temporary(), owner: c.scope, hidden: c.visible[name]}
	c.locals, c.visible[name] = append(c.locals, l), l
	return l
}

// forget ends the scope of all but the function's first n variables.
func (c *compiler) forget(n int) {
	for _, l := range slices.Backward(c.locals[n:]) {
		c.visible[l.name] = l.hidden
	}
	c.locals = c.locals[:n]
}

// lookup finds a variable. It returns nil for a global.
func (c *compiler) lookup(name string) *local {
	l := c.visible[name]
	if l != nil {
		l.read = true
	}
	return l
}

// owns reports whether l, which may be nil, is a variable of the function being compiled.
func (c *compiler) owns(l *local) bool { return l != nil && l.owner == c.scope }

// capture returns the number of the upvalue by which a function reaches a variable of an outer one.
func (c *compiler) capture(in *scope, l *local, line int) int {
	if i := slices.Index(in.captured, l); i >= 0 {
		return i
	}
	source := capture{local: true, index: l.slot}
	if in.outer != l.owner {
		source = capture{index: c.capture(in.outer, l, line)}
	}
	if len(in.captured) == maxUpvalues {
		c.failLimit(in, line, maxUpvalues, "upvalues")
	}
	l.captured = true
	in.captured, in.proto.captures = append(in.captured, l), append(in.proto.captures, source)
	return len(in.captured) - 1
}

// ownLocal returns the variable of this function that e names, or nil.
func (c *compiler) ownLocal(e ast.Expr) *local {
	if name, ok := e.(*ast.IdentExpr); ok {
		if l := c.lookup(name.Value); c.owns(l) {
			return l
		}
	}
	return nil
}

// intern returns one value for each text, so that equal constants are equal pointers.
func (c *compiler) intern(text string) Value {
	v, ok := c.constants[text]
	if !ok {
		v = Constant(text)
		c.constants[text] = v
	}
	return v
}

func (c *compiler) site(line int) *site { return &site{chunk: c.chunk, line: line} }

// siteOf returns a site whose errors name the variable that e is, if it is one.
func (c *compiler) siteOf(e ast.Expr, line int) *site {
	at := c.site(line)
	switch e := e.(type) {
	case *ast.IdentExpr:
		at.scope, at.name = "upvalue", syntax.Name(e.Value)
		if l := c.lookup(e.Value); l == nil {
			at.scope = "global"
		} else if c.owns(l) {
			at.scope = "local"
		}
	case *ast.AttrGetExpr:
		at.scope, at.name = "field", "?"
		if key, ok := e.Key.(*ast.StringExpr); ok {
			at.name = syntax.StringValue(key)
		}
	}
	return at
}
