package lua

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"limitd/internal/sys"
)

// The limits of one run, and the prices that libraries share.
const (
	// MaxSteps is about a second's work. A step is about one node of the syntax tree.
	MaxSteps = 300_000_000
	// MaxBytes bounds the memory that a script can reach.
	MaxBytes = 64 << 20
	// MaxResults is how many values a library function may return.
	MaxResults = 8000
	// BytesPerStep is how many bytes one step copies or compares.
	BytesPerStep = 16
	// NumberSteps is the cost in steps of writing a number as text.
	NumberSteps = 25

	maxCalls = 20_000
	// maxNesting bounds the Go stack, in closures that have been entered and not left.
	maxNesting   = 250_000
	stepsPerPoll = 1 << 16
	// A run that used more than heavyBytes leaves no memory to the next.
	heavyBytes = 256 << 10
	stackSize  = 256
	// A run can have freeBytes and freeNesting without a grant. nestingBytes is the Go stack for each of the latter.
	freeBytes, freeNesting, nestingBytes = 64 << 10, 200, 256
)

// Why a run was stopped.
var (
	ErrSteps   = fmt.Errorf("script exceeded its limit of %d steps", MaxSteps)
	ErrMemory  = fmt.Errorf("script exceeded its memory limit of %d MiB", MaxBytes>>20)
	ErrDepth   = errors.New("stack overflow")
	ErrNoGrant = errors.New("script needs more memory than the server can spare just now")
	ErrKilled  = errors.New("script was killed")
)

// Environment is the read-only world that programs are compiled for.
type Environment struct {
	globals    map[string]Value
	inputs     []string
	stringMeta *Table
}

// NewEnvironment returns an environment of shared globals, among them the string
// library, and of inputs: globals whose lists of strings each run sets anew.
func NewEnvironment(globals map[string]Value, inputs ...string) *Environment {
	return &Environment{globals, inputs, Frozen(map[string]Value{"__index": globals["string"]})}
}

// State runs programs, one at a time.
type State struct {
	stack     []Value
	base, top int       // the running function's first slot; the first free one
	steps     int       // left until the next poll
	site      *site     // where the running library function was called; nil if by another
	running   *function // the Lua function whose frame starts at base
	varargs   int       // how many values lie just below base
	results   int       // where the values of a return statement start
	callers   []*site   // where each unfinished call was made
	nesting   int
	open      *upvalue // the highest upvalue that still lives on the stack

	reserve       int // steps left after the next poll
	bytes, pinned int
	// room and deepest are how far bytes and nesting can go with what has been granted.
	room, deepest int
	serial        uint32
	census        uint16
	heavy         bool
	arena

	env     *Environment
	inputs  []Table
	globals *Table

	// Buf is where strings are built. A function notes its length, appends after
	// Reserve or with Write, and calls Finish; those that it calls do the same.
	Buf []byte
	// Grant, if set, is asked whether a run may hold that many bytes in all. Reset tells it 0.
	Grant func(bytes int) bool
	// Killed, if set, stops the run soon after it becomes true. Reset clears it.
	Killed *atomic.Bool
	// Host is for whoever runs the State.
	Host any
	// Session is for the libraries. Reset clears it.
	Session any
}

// NewState returns a State that is ready for its first run.
func (e *Environment) NewState() *State {
	s := &State{env: e, inputs: make([]Table, len(e.inputs)), heavy: true}
	s.Reset()
	return s
}

// Reset forgets the last run, and makes every value of it invalid.
func (s *State) Reset() {
	if s.heavy || s.bytes > heavyBytes {
		s.arena, s.stack = newArena(), make([]Value, stackSize)
		s.Buf, s.callers, s.heavy = nil, nil, false
	}
	if s.room > freeBytes || s.deepest > freeNesting {
		s.granted(0, 0)
	}
	s.room, s.deepest = freeBytes, freeNesting
	s.rewind()
	s.base, s.top, s.nesting, s.bytes, s.pinned, s.serial, s.census = 0, 0, 0, 0, 0, 0, 0
	s.steps, s.reserve = stepsPerPoll, MaxSteps-stepsPerPoll
	s.Buf, s.callers = s.Buf[:0], s.callers[:0]
	s.site, s.running, s.open, s.Killed, s.Session = nil, nil, nil, nil, nil
	for i := range s.inputs {
		s.initTable(&s.inputs[i])
	}
}

// SetInput fills one of the environment's inputs. The items must not change until Reset.
func (s *State) SetInput(input int, items [][]byte) {
	array := s.values.take(len(items))
	for i, item := range items {
		s.bytes += valueBytes + stringBytes + len(item)
		array[i] = s.wrap(sys.String(item))
	}
	s.inputs[input].array = array
}

// LimitSteps lowers the run's step budget.
func (s *State) LimitSteps(steps int) { s.steps, s.reserve = 0, steps }

// Charge spends steps, and stops the run if there are none left.
func (s *State) Charge(steps int) {
	s.steps -= steps
	if s.steps < 0 {
		s.poll()
	}
}

//go:noinline
func (s *State) poll() {
	s.reserve += s.steps
	if s.reserve < 0 {
		s.Stop(ErrSteps)
	}
	if s.Killed != nil && s.Killed.Load() {
		s.Stop(ErrKilled)
	}
	s.steps = min(s.reserve, stepsPerPoll)
	s.reserve -= s.steps
}

// Push puts v on the stack: as a result, as an argument, or to have its memory counted.
func (s *State) Push(v Value) {
	if s.top == len(s.stack) {
		s.growStack(0)
	}
	s.stack[s.top] = v
	s.top++
}

// PushAll pushes values, such as a function's results, and returns their number.
func (s *State) PushAll(values ...Value) int {
	for _, v := range values {
		s.Push(v)
	}
	return len(values)
}

// Pop takes the last value off the stack.
func (s *State) Pop() Value {
	s.top--
	return s.stack[s.top]
}

// growStack makes the stack at least size long.
func (s *State) growStack(size int) {
	size = max(size, 2*len(s.stack))
	s.Allocate((size - len(s.stack)) * valueBytes)
	stack := make([]Value, size)
	copy(stack, s.stack)
	s.stack = stack
}

// globalTable returns _G, which few scripts ask for.
func (s *State) globalTable() *Table {
	if s.globals == nil {
		fields := maps.Clone(s.env.globals)
		for i, name := range s.env.inputs {
			fields[name] = s.inputs[i].Value()
		}
		fields["_G"] = True
		s.globals = Frozen(fields)
		*s.globals.slot(Constant("_G")) = s.globals.Value()
		s.globals.meta = globalsMeta
	}
	return s.globals
}

var globalsMeta = Frozen(map[string]Value{"__index": Func(func(s *State, args []Value) Value {
	if len(args) != 2 {
		s.Fail("Wrong number of arguments to luaProtectedTableError")
	}
	if !args[1].IsText() {
		s.Fail("Second argument to luaProtectedTableError must be a string or number")
	}
	s.Fail(missingGlobal, args[1].Describe())
	return Nil
})})

const missingGlobal = "Script attempted to access nonexistent global variable '%s'"
