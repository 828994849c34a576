package lua

// native is a library function. It has either one result or any number.
type native struct {
	one  func(s *State, args []Value) Value
	many func(s *State, args []Value) int
	// What one does with exactly one number, or two. Either may be nil.
	unary  func(x float64) float64
	binary func(x, y float64) float64
}

type function struct {
	object
	native
	proto    *prototype
	upvalues []*upvalue
}

// prototype is a compiled function.
type prototype struct {
	body      statement
	params    int
	slots     int
	steps     int // of one pass through the body, loops aside
	nesting   int // how deeply its closures call each other
	variadic  bool
	wantsArgs bool // it reads its extra arguments from the table arg, as in Lua 5.0
	captures  []capture
}

// capture says where a new closure finds an upvalue: in a slot of the function that
// makes it, or among that function's upvalues.
type capture struct {
	local bool
	index int
}

// upvalue is a captured variable. It stays on the stack until its scope ends.
type upvalue struct {
	position int // on the stack, or -1
	closed   Value
	below    *upvalue
}

const (
	callSteps   = 8
	callNesting = 4
)

func sharedFunction(n native) Value {
	f := &function{object: sharedObject(KindFunction), native: n}
	f.fn = f
	return Value{obj: &f.object}
}

// Func makes a shared library function with one result. args must not be changed.
func Func(f func(s *State, args []Value) Value) Value { return sharedFunction(native{one: f}) }

// UnaryFunc is Func with a short cut, which must give what f gives for one argument that
// is or spells a number.
func UnaryFunc(f func(s *State, args []Value) Value, shortCut func(x float64) float64) Value {
	return sharedFunction(native{one: f, unary: shortCut})
}

// BinaryFunc is Func with a short cut, which must give what f gives for two numbers.
func BinaryFunc(f func(s *State, args []Value) Value, shortCut func(x, y float64) float64) Value {
	return sharedFunction(native{one: f, binary: shortCut})
}

// MultiFunc makes a shared library function that pushes its results and returns their number.
func MultiFunc(f func(s *State, args []Value) int) Value { return sharedFunction(native{many: f}) }

// Closure makes a function of this run. holds are the values that f keeps alive.
func (s *State) Closure(f func(s *State, args []Value) int, holds ...Value) Value {
	fn := s.newFunction(nil, len(holds))
	fn.many = f
	for i, v := range holds {
		fn.upvalues[i] = &upvalue{position: -1, closed: v}
	}
	return Value{obj: &fn.object}
}

func (s *State) newFunction(proto *prototype, upvalues int) *function {
	s.Allocate(functionBytes + upvalues*upvalueBytes)
	f := s.functions.one()
	s.serial++
	*f = function{object: object{kind: KindFunction, hash: s.serial}, proto: proto, upvalues: s.captures.take(upvalues)}
	f.fn = f
	return f
}

func (s *State) instantiate(proto *prototype) Value {
	f := s.newFunction(proto, len(proto.captures))
	for i, c := range proto.captures {
		if c.local {
			f.upvalues[i] = s.openUpvalue(s.base + c.index)
		} else {
			f.upvalues[i] = s.running.upvalues[c.index]
		}
	}
	return Value{obj: &f.object}
}

func (s *State) openUpvalue(position int) *upvalue {
	link := &s.open
	for ; *link != nil && (*link).position > position; link = &(*link).below {
		s.steps--
	}
	if *link == nil || (*link).position != position {
		u := s.upvalues.one()
		*u = upvalue{position: position, below: *link}
		*link = u
	}
	return *link
}

// closeUpvalues moves the captured variables at and above a position off the stack.
func (s *State) closeUpvalues(position int) {
	for s.open != nil && s.open.position >= position {
		u := s.open
		s.open = u.below
		*u = upvalue{position: -1, closed: s.stack[u.position]}
	}
}

func (s *State) upvalue(i int) *Value {
	u := s.running.upvalues[i]
	if u.position >= 0 {
		return &s.stack[u.position]
	}
	return &u.closed
}

// Call calls fn from Go and returns its first result.
func (s *State) Call(fn Value, args ...Value) Value {
	at := s.top
	s.callAll(fn, args...)
	return s.first(at)
}

// CallPushed is Call for the last n values on the stack, which it pops.
func (s *State) CallPushed(fn Value, n int) Value {
	v := s.Call(fn, s.stack[s.top-n:s.top]...)
	s.top -= n
	return v
}

// callAll calls fn from Go, pushes its results and returns their number.
func (s *State) callAll(fn Value, args ...Value) int {
	const libraryNesting = 12 // for the Go frames of the function that calls
	at, from := s.top, s.site
	s.Charge(callSteps + len(args))
	s.Push(fn)
	s.PushAll(args...)
	s.enter(libraryNesting)
	s.site = nil
	s.call(at)
	s.leave(libraryNesting)
	s.site = from
	return s.top - at
}

// first pops everything from a position on, and returns the value that was there.
func (s *State) first(at int) Value {
	if s.top == at {
		return Value{}
	}
	s.top = at
	return s.stack[at]
}

func (s *State) enter(nesting int) {
	s.nesting += nesting
	if s.nesting > s.deepest || len(s.callers) >= maxCalls {
		s.deepen()
	}
	s.callers = append(s.callers, s.site)
}

func (s *State) deepen() {
	if s.nesting > maxNesting || len(s.callers) >= maxCalls {
		s.heavy = true
		s.Stop(ErrDepth)
	}
	if !s.granted(s.room, min(2*s.nesting, maxNesting)) {
		s.Stop(ErrNoGrant)
	}
}

func (s *State) leave(nesting int) {
	s.nesting -= nesting
	s.callers = s.callers[:len(s.callers)-1]
}

// callable returns the function at a position. If there is an object with __call,
// it becomes the first argument of that.
func (s *State) callable(at int) *function {
	v := s.stack[at]
	if v.obj != nil && v.obj.fn != nil {
		return v.obj.fn
	}
	handler := s.metamethod(v, eventCall)
	if handler.Kind() != KindFunction {
		s.failType(s.site, "call", v)
	}
	s.Push(Value{})
	copy(s.stack[at+1:s.top], s.stack[at:])
	s.stack[at] = handler
	return handler.obj.fn
}

// call calls the value at a position with those above it, and leaves the results in
// their place. s.site says where the call is made.
func (s *State) call(at int) {
	f := s.callable(at)
	switch {
	case f.proto != nil:
		s.callLua(f, at)
	case f.one != nil:
		v := f.one(s, s.stack[at+1:s.top])
		s.stack[at], s.top = v, at+1
	default:
		n := f.many(s, s.stack[at+1:s.top])
		s.lower(s.top-n, at)
	}
}

// lower moves the values from one position up to the top down to another.
func (s *State) lower(from, to int) {
	values := s.stack[from:s.top]
	s.steps -= len(values)
	for i, v := range values {
		s.stack[to+i] = v
	}
	s.top = to + len(values)
}

func (s *State) callLua(f *function, at int) {
	base, running, varargs := s.base, s.running, s.varargs
	for {
		p := f.proto
		s.enter(p.nesting)
		s.Charge(p.steps)
		s.running = f
		s.makeFrame(p, at+1)
		outcome := p.body(s)
		s.closeUpvalues(at)
		s.leave(p.nesting)
		if outcome == flowNext {
			s.top = at
			break
		}
		s.lower(s.results, at)
		if outcome == flowReturn {
			break
		}
		f, s.site = s.stack[at].obj.fn, nil
	}
	s.base, s.running, s.varargs = base, running, varargs
}

// makeFrame turns the arguments from a position on into the frame of a function.
func (s *State) makeFrame(p *prototype, start int) {
	given, base := s.top-start, start
	if p.variadic {
		base = s.top
	}
	if base+p.slots > len(s.stack) {
		s.growStack(base + p.slots)
	}
	if p.variadic {
		s.varargs = max(given-p.params, 0)
		given = copy(s.stack[base:base+p.params], s.stack[start:base])
	}
	for i := given; i < p.params; i++ {
		s.stack[base+i] = Value{}
	}
	s.base, s.top = base, base+p.slots
	if p.variadic {
		s.stack[base+p.params] = Value{}
	}
	if p.wantsArgs {
		args := s.NewTable(s.varargs, 1)
		copy(args.array, s.stack[base-s.varargs:base])
		*args.slot(fieldCount) = Int(s.varargs)
		s.stack[base+p.params] = args.Value()
	}
}

var fieldCount = Constant("n")
