package stdlib

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"limitd/commands/lua"
)

// The settings of cjson.
const (
	convertSparse = iota
	sparseRatio
	sparseSafe
	encodeDepth
	decodeDepth
	numberPrecision
	keepBuffer
	encodeInvalid
	decodeInvalid
	markArrays
	settingCount
)

type jsonSettings [settingCount]int

// The values of a setting that is a switch. Only encodeInvalid can be "null".
const (
	off = iota
	on
	asNull
)

var defaultJSONSettings = jsonSettings{
	decodeInvalid: on, keepBuffer: on,
	sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000, numberPrecision: 14,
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

		"encode_sparse_array":        configure(toggle(convertSparse, on), ranged(sparseRatio, 0, math.MaxInt32), ranged(sparseSafe, 0, math.MaxInt32)),
		"encode_max_depth":           configure(ranged(encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           configure(ranged(decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    configure(ranged(numberPrecision, 1, 14)),
		"encode_keep_buffer":         configure(toggle(keepBuffer, on)),
		"encode_invalid_numbers":     configure(toggle(encodeInvalid, asNull)),
		"decode_invalid_numbers":     configure(toggle(decodeInvalid, on)),
		"decode_array_with_array_mt": configure(toggle(markArrays, on)),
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

// setter changes a setting to an argument, unless that is nil, and returns the setting.
type setter func(s *lua.State, c *jsonSettings, args []lua.Value, i int) lua.Value

// configure returns a function that has an argument and a result for each setter.
func configure(setters ...setter) jsonFunction {
	return func(s *lua.State, c *jsonSettings, args []lua.Value) int {
		if len(args) > len(setters) {
			s.FailArg(len(setters), "found too many arguments")
		}
		for i, set := range setters {
			s.Push(set(s, c, args, i))
		}
		return len(setters)
	}
}

func toggle(setting, most int) setter {
	return func(s *lua.State, c *jsonSettings, args []lua.Value, i int) lua.Value {
		switch lua.Arg(args, i) {
		case lua.Nil:
		case lua.True:
			c[setting] = on
		case lua.False:
			c[setting] = off
		default:
			c[setting] = option(s, args, i, []string{"off", "on", "null"}[:most+1]...)
		}
		if c[setting] == asNull {
			return s.String("null")
		}
		return lua.Bool(c[setting] == on)
	}
}

func ranged(setting, least, most int) setter {
	return func(s *lua.State, c *jsonSettings, args []lua.Value, i int) lua.Value {
		n := s.OptionalIntArg(args, i, c[setting])
		if n < least || n > most {
			s.FailArg(0, fmt.Sprintf("expected integer between %d and %d", least, most))
		}
		c[setting] = n
		return lua.Int(n)
	}
}
