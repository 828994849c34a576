package script

import (
	"math"
	"slices"

	"limitd/commands/lua"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

// commandSteps is the cost in steps of a command beside its bytes. Those cost a step each, which
// also stands for the command's own work and bounds how much one run can store.
const commandSteps = 100

func runnerOf(s *lua.State) *Runner { return s.Host.(*Runner) }

// raise raises an error in the way of the redis library: as a table.
func raise(s *lua.State, message string) { s.Raise(errorTable(s, message)) }

// setCommand makes r.args of a function's arguments, or returns what is wrong with them.
func (r *Runner) setCommand(s *lua.State, args []lua.Value) (problem string) {
	if len(args) == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	text, command := r.argText[:0], slices.Grow(r.args[:0], len(args))[:len(args)]
	for i, arg := range args {
		start := len(text)
		switch {
		case arg.IsString():
			if start+len(arg.Str()) > lua.MaxBytes {
				s.Stop(lua.ErrMemory)
			}
			text = append(text, arg.Str()...)
		case arg.IsNumber():
			text = appendArgument(text, arg.Num())
		default:
			s.Charge(lua.NumberSteps*len(args) + len(text))
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
		command[i] = text[start:len(text):len(text)]
	}
	r.argText, r.args = text, command
	s.Charge(commandSteps + lua.NumberSteps*len(args) + len(text))
	return ""
}

func appendArgument(dst []byte, n float64) []byte {
	switch {
	case n == 0:
		return append(dst, '0') // without a sign
	case math.IsNaN(n):
		return lua.AppendNumber(dst, n)
	}
	return resp.AppendDouble(dst, n)
}

// execute runs a command, and returns its reply and whether that is an error.
func execute(s *lua.State, args []lua.Value) (reply lua.Value, failed bool) {
	r := runnerOf(s)
	if problem := r.setCommand(s, args); problem != "" {
		return errorTable(s, problem), true
	}
	r.reply.Buf = r.reply.Buf[:0]
	if r.aborted = r.caller.Call(r.args, &r.reply); r.aborted != nil {
		s.Stop(r.aborted)
	}
	s.Charge(len(r.reply.Buf))
	if r.reply.Buf[0] != '-' && s.ResultUnused() {
		return lua.Nil, false
	}
	reader := replyReader{s, sys.String(r.reply.Buf), r.reply.RESP3}
	return reader.value(), r.reply.Buf[0] == '-'
}

func call(s *lua.State, args []lua.Value) lua.Value {
	reply, failed := execute(s, args)
	if failed {
		s.Raise(reply)
	}
	return reply
}

func protectedCall(s *lua.State, args []lua.Value) lua.Value {
	reply, _ := execute(s, args)
	return reply
}

func checkCommand(s *lua.State, args []lua.Value) lua.Value {
	r := runnerOf(s)
	if problem := r.setCommand(s, args); problem != "" {
		raise(s, problem)
	}
	allowed, err := r.caller.Check(r.args)
	if err != nil {
		raise(s, err.Error())
	}
	return lua.Bool(allowed)
}
