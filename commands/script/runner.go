package script

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"limitd/commands/lua"
	"limitd/engine/budget"
	"limitd/internal/resp"
)

// Caller runs the commands of a script.
type Caller interface {
	// Call runs one command and writes exactly one reply, which may be an error. args
	// are valid only during the call. An error ends the script, whatever it catches.
	Call(args [][]byte, reply *resp.Writer) error
	// Check says whether the user may run a command. The text of an error, such as
	// "ERR Invalid command passed to redis.acl_check_cmd()", is raised in the script.
	Check(args [][]byte) (allowed bool, err error)
}

// LogLevel is the first argument of redis.log.
type LogLevel int

// The levels, by their values in scripts.
const (
	LogDebug LogLevel = iota
	LogVerbose
	LogNotice
	LogWarning
)

// keptBytes is the most that a Runner's buffers hold between runs.
const keptBytes = 64 << 10

// Runner runs scripts, for one goroutine at a time. The zero value is ready. After its
// first run it holds about 30 KiB, and must not be copied.
type Runner struct {
	// Log receives the lines of redis.log, if it is set.
	Log func(level LogLevel, line string)
	// Budget, if it is set, is charged for a run that needs much memory.
	Budget *budget.Budget
	memory budget.Reservation

	state   *lua.State // nil during a run, so that one that panics is not used again
	caller  Caller
	aborted error
	args    [][]byte
	argText []byte
	reply   resp.Writer // of the last command; RESP3 is what redis.setresp chose
}

// Run runs a script and writes exactly one reply to out: its result or its error. If the
// caller aborts the script, Run writes nothing and returns the caller's error. The script
// stops soon after killed, which may be nil, becomes true. keys and argv must not change
// during the run.
func (r *Runner) Run(script *Script, keys, argv [][]byte, caller Caller, killed *atomic.Bool, out *resp.Writer) error {
	s := r.state
	if s == nil {
		s = environment.NewState()
		s.Host, s.Grant = r, r.grant
	}
	r.state, r.caller, r.aborted, r.reply.RESP3 = nil, caller, nil, false
	defer func() {
		if r.state == nil {
			r.grant(0)
		}
	}()
	s.Killed = killed
	s.SetInput(inputKeys, keys)
	s.SetInput(inputArgv, argv)
	start := len(out.Buf)
	failure := s.Protect(func() {
		result := s.Call(script.program.Main)
		w := resultWriter{s: s, out: out, limit: start + maxResultBytes, booleans: r.reply.RESP3}
		w.value(result, 0)
	})
	if failure != nil {
		out.Buf = out.Buf[:start]
		if r.aborted == nil {
			out.Error(describeFailure(failure, script))
		}
	}
	s.Reset()
	if cap(r.argText)+cap(r.reply.Buf)+24*cap(r.args) > keptBytes {
		r.args, r.argText, r.reply.Buf = nil, nil, nil
	}
	r.state, r.caller = s, nil
	return r.aborted
}

func (r *Runner) grant(bytes int) bool {
	return r.Budget == nil || r.Budget.Resize(budget.Work, &r.memory, bytes)
}

// describeFailure returns the error reply for what ended a script.
func describeFailure(failure *lua.Error, script *Script) string {
	var message string
	switch t := failure.Value.Table(); {
	case errors.Is(failure.Stop, lua.ErrKilled):
		message = "ERR Script killed by user with SCRIPT KILL..."
	case errors.Is(failure.Stop, lua.ErrNoGrant):
		message = "OOM " + failure.Stop.Error()
	case failure.Stop != nil:
		message = "ERR " + failure.Stop.Error()
	case t == nil:
		message = "ERR " + failure.Value.Describe()
	case t.Get(fieldErr).IsText():
		message = t.Get(fieldErr).Describe()
	default:
		message = "ERR unknown error"
	}
	if failure.Source == "" {
		return errorText(message)
	}
	return fmt.Sprintf("%s script: %s, on %s:%d.", untilZero(message), script.sha, untilZero(failure.Source), failure.Line)
}

// untilZero returns what C sees of a string.
func untilZero(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func errorText(message string) string { return strings.TrimRight(untilZero(message), "\r\n") }
