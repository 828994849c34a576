package script

import (
	"strings"

	"limitd/commands/lua"
	"limitd/commands/lua/stdlib"
)

// The positions of KEYS and ARGV among the environment's inputs.
const (
	inputKeys = iota
	inputArgv
)

// The flags of redis.set_repl.
const (
	replicateToDisk     = 1
	replicateToReplicas = 2
	replicateToAll      = replicateToDisk | replicateToReplicas
)

// The cost in steps of a line of redis.log is high, so that one run cannot flood the log.
const (
	logLineSteps = 10_000
	maxLogLine   = 1024
)

const wrongArguments = "ERR wrong number or type of arguments"

var environment = newEnvironment()

func newEnvironment() *lua.Environment {
	globals := stdlib.Globals()
	globals["pcall"] = stdlib.ProtectedCall(errorAsString)
	globals["redis"] = lua.Frozen(map[string]lua.Value{
		"call":               lua.Func(call),
		"pcall":              lua.Func(protectedCall),
		"acl_check_cmd":      lua.Func(checkCommand),
		"error_reply":        lua.Func(errorReply),
		"status_reply":       lua.Func(statusReply),
		"sha1hex":            lua.Func(digest),
		"log":                lua.MultiFunc(log),
		"setresp":            lua.MultiFunc(setProtocol),
		"set_repl":           lua.MultiFunc(setReplication),
		"replicate_commands": lua.Func(func(*lua.State, []lua.Value) lua.Value { return lua.True }),
		// Outside a debugging session, Redis's do nothing either.
		"breakpoint":        lua.Func(func(*lua.State, []lua.Value) lua.Value { return lua.False }),
		"debug":             lua.MultiFunc(func(*lua.State, []lua.Value) int { return 0 }),
		"LOG_DEBUG":         lua.Int(int(LogDebug)),
		"LOG_VERBOSE":       lua.Int(int(LogVerbose)),
		"LOG_NOTICE":        lua.Int(int(LogNotice)),
		"LOG_WARNING":       lua.Int(int(LogWarning)),
		"REPL_NONE":         lua.Int(0),
		"REPL_AOF":          lua.Int(replicateToDisk),
		"REPL_SLAVE":        lua.Int(replicateToReplicas),
		"REPL_REPLICA":      lua.Int(replicateToReplicas),
		"REPL_ALL":          lua.Int(replicateToAll),
		"REDIS_VERSION":     lua.Constant("8.8.0"),
		"REDIS_VERSION_NUM": lua.Int(0x08_08_00),
	}).Value()
	return lua.NewEnvironment(globals, "KEYS", "ARGV")
}

// errorAsString makes pcall return the text of an error table, which scripts expect.
func errorAsString(s *lua.State, raised lua.Value) lua.Value {
	if raised.Table() != nil {
		if text := s.Index(raised, fieldErr); text.IsText() {
			return text
		}
	}
	return raised
}

func errorReply(s *lua.State, args []lua.Value) lua.Value {
	if len(args) != 1 || !args[0].IsString() {
		return errorTable(s, wrongArguments)
	}
	return errorTable(s, strings.TrimPrefix(args[0].Str(), "-"))
}

func statusReply(s *lua.State, args []lua.Value) lua.Value {
	if len(args) != 1 || !args[0].IsString() {
		return errorTable(s, wrongArguments)
	}
	return tagged(s, fieldOK, args[0])
}

func digest(s *lua.State, args []lua.Value) lua.Value {
	if len(args) != 1 {
		raise(s, "ERR wrong number of arguments")
	}
	text := ""
	if args[0].IsText() {
		text = s.StringArg(args, 0)
	}
	s.Charge(100 + len(text))
	return s.String(sha1Hex(text))
}

func log(s *lua.State, args []lua.Value) int {
	if len(args) < 2 {
		raise(s, "ERR redis.log() requires two arguments or more.")
	}
	n, ok := s.ToNumber(args[0])
	if !ok {
		raise(s, "ERR First argument must be a number (log level).")
	}
	level := LogLevel(lua.Truncate(n))
	if level < LogDebug || level > LogWarning {
		raise(s, "ERR Invalid log level.")
	}
	s.Charge(logLineSteps)
	receive := runnerOf(s).Log
	if receive == nil {
		return 0
	}
	var line []byte
	for i, arg := range args[1:] {
		if arg.IsText() && len(line) < maxLogLine {
			if i > 0 {
				line = append(line, ' ')
			}
			text := arg.Describe()
			line = append(line, text[:min(len(text), maxLogLine-len(line))]...)
		}
	}
	receive(level, string(line))
	return 0
}

// soleInteger returns the one argument of a function as an integer, or 0 if it is no number.
func soleInteger(s *lua.State, args []lua.Value, function string) int64 {
	if len(args) != 1 {
		raise(s, "ERR redis."+function+"() requires one argument.")
	}
	if n, ok := s.ToNumber(args[0]); ok {
		return lua.Truncate(n)
	}
	return 0
}

func setProtocol(s *lua.State, args []lua.Value) int {
	version := soleInteger(s, args, "setresp")
	if version != 2 && version != 3 {
		raise(s, "ERR RESP version must be 2 or 3.")
	}
	runnerOf(s).reply.RESP3 = version == 3
	return 0
}

// setReplication only checks its argument. Replicas and snapshots receive the state of
// keys, not commands, so no write can be left out.
func setReplication(s *lua.State, args []lua.Value) int {
	if soleInteger(s, args, "set_repl")&^replicateToAll != 0 {
		raise(s, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}
