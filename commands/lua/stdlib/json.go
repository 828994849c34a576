package stdlib

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"limitd/commands/lua"
)

// switchState is a setting that is off, on or, for invalid numbers, "null".
type switchState int

const (
	off switchState = iota
	on
	asNull
)

type jsonSettings struct {
	convertSparse, encodeInvalid, decodeInvalid, keepBuffer, markArrays switchState

	sparseRatio, sparseSafe, encodeDepth, decodeDepth, precision int
}

var defaultJSONSettings = jsonSettings{
	decodeInvalid: on, keepBuffer: on,
	sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000, precision: 14,
}

// maxCodecDepth bounds the Go stack, whatever depth a script asks for.
const maxCodecDepth = 4000

var (
	fieldIsArray = lua.Constant("__is_cjson_array")
	arrayMeta    = lua.Frozen(map[string]lua.Value{fieldIsArray.Str(): lua.True})
	jsonFields   = map[string]lua.Value{"null": lua.Null, "_NAME": lua.Constant("cjson"), "_VERSION": lua.Constant("2.1.0")}
)

// jsonFunction is a function of cjson, or of a copy with settings of its own.
type jsonFunction func(s *lua.State, c *jsonSettings, args []lua.Value) int

func jsonFunctions() map[string]jsonFunction {
	return map[string]jsonFunction{
		"encode": encodeJSON,
		"decode": decodeJSON,
		"new":    newJSONModule,
		"encode_sparse_array": setting(3, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			c.convertSparse.configure(s, args, "off", "on")
			configureInt(s, args, 1, &c.sparseRatio, 0, math.MaxInt32)
			configureInt(s, args, 2, &c.sparseSafe, 0, math.MaxInt32)
		}),
		"encode_max_depth": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			configureInt(s, args, 0, &c.encodeDepth, 1, math.MaxInt32)
		}),
		"decode_max_depth": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			configureInt(s, args, 0, &c.decodeDepth, 1, math.MaxInt32)
		}),
		"encode_number_precision": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			configureInt(s, args, 0, &c.precision, 1, 14)
		}),
		"encode_keep_buffer": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			c.keepBuffer.configure(s, args, "off", "on")
		}),
		"encode_invalid_numbers": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			c.encodeInvalid.configure(s, args, "off", "on", "null")
		}),
		"decode_invalid_numbers": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			c.decodeInvalid.configure(s, args, "off", "on")
		}),
		"decode_array_with_array_mt": setting(1, func(s *lua.State, c *jsonSettings, args []lua.Value) {
			c.markArrays.configure(s, args, "off", "on")
		}),
	}
}

func jsonLibrary() map[string]lua.Value {
	library := maps.Clone(jsonFields)
	for name, f := range jsonFunctions() {
		library[name] = lua.MultiFunc(func(s *lua.State, args []lua.Value) int { return f(s, &sessionOf(s).json, args) })
	}
	return library
}

func newJSONModule(s *lua.State, _ *jsonSettings, _ []lua.Value) int {
	s.Charge(1000)
	settings, functions, module := defaultJSONSettings, jsonFunctions(), s.NewTable(0, 0)
	s.Push(module.Value())
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		f := functions[name]
		s.Set(module, s.String(name), s.Closure(func(s *lua.State, args []lua.Value) int { return f(s, &settings, args) }))
	}
	for _, name := range slices.Sorted(maps.Keys(jsonFields)) {
		s.Set(module, s.String(name), jsonFields[name])
	}
	return 1
}

// setting returns a function that takes up to n new values and returns the n current ones.
func setting(n int, configure func(*lua.State, *jsonSettings, []lua.Value)) jsonFunction {
	return func(s *lua.State, c *jsonSettings, args []lua.Value) int {
		if len(args) > n {
			s.FailArg(n, "found too many arguments")
		}
		configure(s, c, args)
		return n
	}
}

func (state *switchState) configure(s *lua.State, args []lua.Value, names ...string) {
	switch v := lua.Arg(args, 0); v {
	case lua.Nil:
	case lua.True:
		*state = on
	case lua.False:
		*state = off
	default:
		*state = switchState(option(s, args, 0, names...))
	}
	if *state == asNull {
		s.Push(s.String(names[asNull]))
	} else {
		s.Push(lua.Bool(*state == on))
	}
}

func configureInt(s *lua.State, args []lua.Value, i int, value *int, least, most int) {
	n := s.OptionalIntArg(args, i, *value)
	if n < least || n > most {
		s.FailArg(0, fmt.Sprintf("expected integer between %d and %d", least, most))
	}
	*value = n
	s.Push(lua.Int(n))
}
