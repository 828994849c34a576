package lua

import (
	"fmt"
	"strconv"
)

// Error is what ended a run early.
type Error struct {
	// Value is what the script or a library raised, unless Stop is set.
	Value Value
	// Stop is why the run was stopped. A script cannot catch that.
	Stop error
	// Source and Line say where it happened. Source is the name given to Compile.
	Source string
	Line   int
}

// site is a place in the source that can fail, and the variable that it uses.
type site struct {
	chunk *chunk
	line  int
	scope string // "global", "local", "upvalue", "field" or "method"; empty if no variable
	name  string
	// unused says that this is a call whose result nobody looks at.
	unused bool
}

// chunk names a piece of source, in full and as messages show it.
type chunk struct{ source, label string }

// throwSteps is the cost in steps of a panic and its recovery.
const throwSteps = 600

// caller returns the place that called the function so many levels up: 1 is the running one.
func (s *State) caller(level int) *site {
	if level == 1 {
		return s.site
	}
	if at := len(s.callers) + 1 - level; level > 1 && at >= 0 {
		return s.callers[at]
	}
	return nil
}

// Where returns the prefix that places a message at a level of the call stack.
func (s *State) Where(level int) string {
	at := s.caller(level)
	if at == nil {
		return ""
	}
	return at.chunk.label + ":" + strconv.Itoa(at.line) + ": "
}

func (s *State) throw(e *Error) {
	at := s.site
	for i := len(s.callers) - 1; at == nil && i >= 0; i-- {
		at = s.callers[i]
		s.steps--
	}
	if at != nil {
		e.Source, e.Line = at.chunk.source, at.line
	}
	panic(e)
}

// Raise raises v as an error.
func (s *State) Raise(v Value) { s.throw(&Error{Value: v}) }

// Stop ends the run in a way that the script cannot catch.
func (s *State) Stop(cause error) { s.throw(&Error{Stop: cause}) }

// Fail raises a message that starts with the place of the call.
func (s *State) Fail(format string, args ...any) {
	s.Raise(s.String(s.Where(1) + fmt.Sprintf(format, args...)))
}

// failAt is for faults of the language itself. They have no place when a library
// function commits them, which a nil site stands for.
func (s *State) failAt(at *site, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if at == nil {
		s.Raise(s.String(message))
	}
	s.site = at
	s.Fail("%s", message)
}

func (s *State) failType(at *site, action string, v Value) {
	if at != nil && at.scope != "" {
		s.failAt(at, "attempt to %s %s '%s' (a %s value)", action, at.scope, at.name, v.Kind())
	}
	s.failAt(at, "attempt to %s a %s value", action, v.Kind())
}

// Protect calls f, and returns the error that ended it, if any. After an error the
// stack is as it was. Everything that can raise an error must run under Protect.
func (s *State) Protect(f func()) (failure *Error) {
	base, top, varargs, nesting := s.base, s.top, s.varargs, s.nesting
	running, at, calls, built := s.running, s.site, len(s.callers), len(s.Buf)
	defer func() {
		thrown := recover()
		if thrown == nil {
			return
		}
		var ok bool
		failure, ok = thrown.(*Error)
		if !ok {
			panic(thrown)
		}
		s.steps -= throwSteps + 30*(s.nesting-nesting)
		s.closeUpvalues(top)
		s.base, s.top, s.varargs, s.nesting = base, top, varargs, nesting
		s.running, s.site, s.callers, s.Buf = running, at, s.callers[:calls], s.Buf[:built]
	}()
	f()
	return nil
}

// Try calls fn and pushes its results, or returns what it raised. A stop passes through.
func (s *State) Try(fn Value, args ...Value) (results int, raised Value, ok bool) {
	failure := s.Protect(func() { results = s.callAll(fn, args...) })
	if failure == nil {
		return results, Nil, true
	}
	if failure.Stop != nil {
		panic(failure)
	}
	return 0, failure.Value, false
}
