package script

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"limitd/commands/lua"
	"limitd/commands/lua/syntax"
	"limitd/internal/resp"
)

// echo answers every command with its last argument.
var echo = callerFunc(func(args [][]byte, reply *resp.Writer) error {
	reply.Bulk(args[len(args)-1])
	return nil
})

// limitedRunner returns a Runner whose next run has so many steps.
func limitedRunner(steps int) *Runner {
	r := &Runner{state: environment.NewState()}
	r.state.Host = r
	r.state.LimitSteps(steps)
	return r
}

func answer(t testing.TB, r *Runner, source string) string {
	t.Helper()
	reply, err := evaluate(r, source, echo, false)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func wantPrefix(t testing.TB, r *Runner, source, prefix string) {
	t.Helper()
	if got := answer(t, r, source); !strings.HasPrefix(got, prefix) {
		t.Errorf("%.200s\n got %.200q\nwant %q...", source, got, prefix)
	}
}

// hugeTree is small in memory, and has 8^15 leaves.
const hugeTree = "local t = {1} for i = 1, 15 do t = {t, t, t, t, t, t, t, t} end "

// forever repeats a statement after a preparation.
func forever(preparation, statement string) string {
	return "local x " + preparation + " while true do " + statement + " end"
}

const (
	longString = "local s = ('a'):rep(1e5) "
	longArray  = "local t = {} for i = 1, 5000 do t[i] = i end "
)

// endless holds programs that would never end, or not for hours, each by another way.
var endless = map[string]string{
	"while":          "while true do end",
	"repeat":         "repeat until false",
	"for":            "for i = 1, 1/0 do end",
	"iterator":       "for i in os.clock do end",
	"tail call":      "local function f() return f() end return f()",
	"recursion":      "local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(100)",
	"pcall":          forever("", "pcall(function() while true do end end)"),
	"xpcall":         forever("local function spin() while true do end end", "xpcall(spin, spin)"),
	"load":           forever("", "load(function() while true do end end)"),
	"errors":         forever("", "pcall(error, 'x')"),
	"runtime errors": forever("local function f() return x.y end", "pcall(f)"),
	"deep errors":    forever("local function f(n) if n == 0 then error() end f(n - 1) end", "pcall(f, 2000)"),
	"arithmetic":     forever("x = 1", "x = (x * 3 + 1) % 1000 / 2"),
	"power":          forever("local y = 1e15", "x = 1.0000001 ^ y x = 10 ^ 300"),
	"fmod":           forever("", "math.fmod(1e308, 3e-308)"),
	"sine":           forever("", "math.sin(1e300)"),
	"tables":         forever("", "x = {1, 2, a = 3}"),
	"closures":       forever("", "local y x = function() return y end"),
	"strings":        forever("local n = 0.1", "n = n + 1 x = 'a' .. n"),
	"delegation":     forever("local t = {} for i = 1, 90 do t = setmetatable({}, {__index = t}) end", "x = t.a"),
	"varargs":        forever(longArray+"local function f(...) return ... end", "f(f(unpack(t)))"),
	"backtracking":   "return ('a'):rep(60):find(('a*'):rep(30) .. 'b')",
	"optional":       "return ('a'):rep(60):find(('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
	"balance":        "return ('('):rep(1e6):find('%b()')",
	"set":            longString + "return s:find('[' .. ('b'):rep(1e5) .. 'a]*c')",
	"gsub":           forever(longString, "s:gsub('.', '%0')"),
	"gmatch":         forever(longString, "for c in s:gmatch('(.)') do end"),
	"plain find":     "local s = ('a'):rep(2e6) return s:find(('a'):rep(1e6) .. 'b', 1, true)",
	"rep":            forever("", "x = ('a'):rep(1e6)"),
	"upper":          forever(longString, "s:upper()"),
	"compare":        forever(longString+"local u = s:sub(1)", "x = s == u or s < u"),
	"long key":       forever(longString+"local t, u = {[s] = 1}, s:sub(1)", "x = t[u]"),
	"tonumber":       forever("local s = ('1'):rep(1e5)", "tonumber(s)"),
	"hard number":    forever("", "tonumber('2.4703282292062327208e-324')"),
	"format":         forever("", "string.format('%99.99f %.17g %5d', 1e308, 5e-324, 1)"),
	"collisions":     "local t = {} for i = 1, 1e6 do t[struct.unpack('d', struct.pack('II', 2^30 - i, 2^30 + i))] = 1 end",
	"rehash":         forever(longArray+"x = 0", "x = x - 1 t[x] = 1 t[x] = nil"),
	"next":           forever(longArray+"for i = 1, 5000 do t[i] = nil end", "next(t)"),
	"pairs":          forever(longArray, "for k in pairs(t) do end"),
	"insert":         "table.insert({}, -2^31, 1)",
	"remove":         forever(longArray, "table.insert(t, table.remove(t, 1))"),
	"sort":           forever(longArray, "table.sort(t)"),
	"concat":         forever(longArray, "table.concat(t)"),
	"loadstring":     forever("local s = ('a = 1 '):rep(100) .. '?'", "loadstring(s)"),
	"cjson.encode":   forever(longArray, "cjson.encode(t)"),
	"cjson.decode":   forever("local s = '[' .. ('{\"a\":[1.5]},'):rep(1000) .. '1]'", "cjson.decode(s)"),
	"cjson.new":      forever("", "cjson.new()"),
	"cmsgpack":       forever(longArray, "cmsgpack.unpack(cmsgpack.pack(t))"),
	"struct":         forever("local s = ('x'):rep(1e4)", "struct.unpack(s, struct.pack(s))"),
	"commands":       forever("", "redis.call('echo', 1.5)"),
	"sha1hex":        forever(longString, "redis.sha1hex(s)"),
	"log":            forever("", "redis.log(0, 'x')"),
	"encoded tree":   hugeTree + "return cjson.encode(t)",
	"packed tree":    hugeTree + "return cmsgpack.pack(t)",
	"returned tree":  hugeTree + "return t",
}

func TestEndlessProgramsRunOutOfSteps(t *testing.T) {
	for name, source := range endless {
		t.Run(name, func(t *testing.T) {
			wantPrefix(t, limitedRunner(1_000_000), source, "-ERR "+lua.ErrSteps.Error())
		})
	}
}

// BenchmarkSteps shows how long the whole budget lasts for each kind of work. The prices
// are right when none is far above a second.
func BenchmarkSteps(b *testing.B) {
	const fraction = 10
	for _, name := range slices.Sorted(maps.Keys(endless)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				answer(b, limitedRunner(lua.MaxSteps/fraction), endless[name])
			}
			b.ReportMetric(fraction*b.Elapsed().Seconds()/float64(b.N), "s/budget")
		})
	}
}

func TestMemoryIsBounded(t *testing.T) {
	const mebibyte = "local m = ('x'):rep(2^20) "
	for name, source := range map[string]string{
		"rep":       "return ('x'):rep(2^31 - 1)",
		"doubling":  "local s = 'x' while true do s = s .. s end",
		"table":     mebibyte + "local t = {} for i = 1, 99 do t[i] = m .. i end",
		"keys":      mebibyte + "local t = {} for i = 1, 99 do t[{m .. i}] = 1 end",
		"metatable": mebibyte + "local t = {} for i = 1, 99 do t = setmetatable({m .. i}, t) end",
		"upvalues":  mebibyte + "local f for i = 1, 99 do local s, g = m .. i, f f = function() return s, g end end",
		"iterators": mebibyte + "local t = {} for i = 1, 99 do t[i] = (m .. i):gmatch('x') end",
		"input":     mebibyte + "for i = 1, 99 do ARGV[i] = m .. i end",
		"operands":  mebibyte + "local function f(n) return n < 99 and m .. n == f(n + 1) end f(0)",
		"arguments": mebibyte + "local function f(n) return n < 99 and type(m .. n, f(n + 1)) end f(0)",
		"stack":     "local function f(...) return 1 + f(1, ...) end f(unpack({}, 1, 7000))",
		"concat":    mebibyte + "local t = {} for i = 1, 99 do t[i] = m end return #table.concat(t)",
		"gsub":      mebibyte + "return #('x'):rep(99):gsub('x', m)",
		"packed":    mebibyte + "local t = {} for i = 1, 99 do t[i] = m end return #cmsgpack.pack(t)",
		"pcall":     "pcall(string.rep, 'x', 2^30) return 'caught'",
	} {
		t.Run(name, func(t *testing.T) {
			r := limitedRunner(lua.MaxSteps)
			r.state.Pin(lua.MaxBytes - 6<<20) // so that the test is quick
			wantPrefix(t, r, source, "-ERR "+lua.ErrMemory.Error())
		})
	}
	wantPrefix(t, new(Runner), "local m = ('x'):rep(2^25 + 1) redis.call('echo', m, m)", "-ERR "+lua.ErrMemory.Error())
}

func TestGarbageDoesNotCount(t *testing.T) {
	wantPrefix(t, new(Runner), `local kept, m = ('k'):rep(40 * 2^20), ('x'):rep(2^20)
		for i = 1, 150 do local t = {m .. i} end
		return #kept`, ":41943040\r\n")
}

func TestDepthIsBounded(t *testing.T) {
	for _, source := range []string{
		"local function f() return 1 + f() end return f()",
		"local function f() return 1 + f() end pcall(f) return 'caught'",
		"local function f() return pcall(f) end return f()",
		"local function f() return f()" + strings.Repeat(" + 1", 900) + " end return f()",
		"local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return t.x",
		"local function f() return (('x'):gsub('x', f)) end return f()",
		"local function f() table.sort({1, 2}, f) end f()",
		"local t = {} return tostring(setmetatable(t, {__tostring = tostring}))",
	} {
		wantPrefix(t, new(Runner), source, "-ERR stack overflow script: ")
	}
	const failed = "-ERR user_script:1: "
	for source, want := range map[string]string{
		"return ('a'):rep(6000):find(('a?'):rep(6000))":                           failed + "pattern too complex",
		"cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6))":                failed + "Found too many nested data structures (4001)",
		"cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)":       failed + "Cannot serialise, excessive nesting (4001)",
		"cmsgpack.unpack(('\\145'):rep(1e6))":                                     failed + "stack overflow",
		"cmsgpack.unpack(('\\1'):rep(1e6))":                                       failed + "stack overflow",
		"struct.unpack(('b'):rep(1e4), ('x'):rep(1e4))":                           failed + "stack overflow",
		"local t = {} t[1] = t return t":                                          "-ERR reached lua stack limit",
		"local t = {} t.map = {[t] = 1} return t":                                 "-ERR reached lua stack limit",
		"local m, t = ('x'):rep(2^22), {} for i = 1, 17 do t[i] = m end return t": "-ERR script's reply exceeds its limit of 64 MiB\r\n",
	} {
		wantPrefix(t, new(Runner), source, want)
	}
}

func TestSourceIsBounded(t *testing.T) {
	const tooDeep = "chunk has too many syntax levels"
	upvalues := "return function()"
	for i := range 61 {
		upvalues = fmt.Sprintf("local v%d %s v%d = 1", i, upvalues, i)
	}
	for source, want := range map[string]string{
		"return " + strings.Repeat("(", 1<<20):              tooDeep,
		"return " + strings.Repeat("{", 1<<20):              tooDeep,
		strings.Repeat("do ", 1<<18):                        tooDeep,
		"return " + strings.Repeat("not ", 5000) + "1":      tooDeep,
		"return 1" + strings.Repeat("+1", 5000):             tooDeep,
		"return 1" + strings.Repeat("^1", 5000):             tooDeep,
		"return 1" + strings.Repeat(" .. (1)", 5000):        tooDeep,
		"return KEYS" + strings.Repeat(".a", 5000):          tooDeep,
		"type" + strings.Repeat("()", 5000):                 tooDeep,
		"return {" + strings.Repeat("1,", syntax.MaxTokens): "chunk has more than 200000 tokens",
		strings.Repeat("local a ", 201):                     "main function has more than 200 local variables",
		upvalues + " end":                                   "function at line 1 has more than 60 upvalues",
		"break":                                             "no loop to break",
		"while true do local f = function() break end end":  "no loop to break",
	} {
		wantPrefix(t, new(Runner), source, "-ERR Error compiling script (new function): user_script:1: "+want)
	}
	wantPrefix(t, new(Runner), "local a "+strings.Repeat("a = -1 .. 2 type(-a) if not a then end repeat until -a ", 1100)+"return a", "$3\r\n-12\r\n")
	wantPrefix(t, new(Runner), "if false then "+strings.Repeat("elseif false then ", 5000)+"else return 7 end", ":7\r\n")
}
