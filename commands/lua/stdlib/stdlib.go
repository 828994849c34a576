// Package stdlib holds the libraries that scripts get: Lua 5.1's base, string, table and
// math, os.clock, and cjson, cmsgpack, struct and bit. None reaches a file or the process.
package stdlib

import (
	"slices"
	"time"

	"limitd/commands/lua"
)

// Globals returns the libraries by their global names, in a map that the caller may change.
func Globals() map[string]lua.Value {
	globals := baseFunctions()
	for name, fields := range map[string]map[string]lua.Value{
		"string":   stringLibrary(),
		"table":    tableLibrary(),
		"math":     mathLibrary(),
		"os":       {"clock": lua.Func(clock)},
		"cjson":    jsonLibrary(),
		"cmsgpack": messagePackLibrary(),
		"struct":   structLibrary(),
		"bit":      bitLibrary(),
	} {
		globals[name] = lua.Frozen(fields).Value()
	}
	return globals
}

// session is what a script can change in the libraries. It ends with the run.
type session struct {
	json   jsonSettings
	seeded bool
	random uint64
}

func sessionOf(s *lua.State) *session {
	if s.Session == nil {
		s.Session = &session{json: defaultJSONSettings}
	}
	return s.Session.(*session)
}

var started = time.Now()

func clock(s *lua.State, _ []lua.Value) lua.Value {
	s.Charge(20)
	return lua.Number(time.Since(started).Seconds())
}

// option returns the position among names of a string argument.
func option(s *lua.State, args []lua.Value, i int, names ...string) int {
	given := s.StringArg(args, i)
	at := slices.Index(names, given)
	if at < 0 {
		s.FailArg(i, "invalid option '"+given+"'")
	}
	return at
}
