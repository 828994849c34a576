package script

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"limitd/internal/resp"
)

func mustCompile(t testing.TB, source string) *Script {
	t.Helper()
	script, err := compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestNothingIsLeftBehind(t *testing.T) {
	const probe = `return {cjson.encode(1/3), pcall(cjson.encode, 1/0), #KEYS, type(KEYS.x), type(getmetatable(ARGV)),
		_G.ARGV[1], tostring({}), type(rawget(_G, 'x')), ('a'):upper(), false}`
	want := answer(t, new(Runner), probe)
	var r Runner
	for _, source := range []string{
		"cjson.encode_number_precision(3) cjson.encode_invalid_numbers(true)",
		"KEYS[3], KEYS.x, _G.ARGV[1] = 1, 1, 1 setmetatable(ARGV, {__metatable = 1})",
		"redis.setresp(3)",
		"pcall(rawset, _G, 'x', 1) pcall(rawset, string, 'upper', string.lower) pcall(rawset, getmetatable(''), '__index', {})",
		"local kept = {} local function f() return kept end; ('abc'):gsub('b', error)",
		"local function f() return 1 + f() end f()",
		"('x'):rep(2^30)",
	} {
		answer(t, &r, source)
		if got := answer(t, &r, probe); got != want {
			t.Errorf("after %s\n got %q\nwant %q", source, got, want)
		}
	}
}

func TestEachRunHasItsOwnRandomNumbers(t *testing.T) {
	var r Runner
	draw := func() string {
		answer(t, &r, "math.randomseed(1)")
		return answer(t, &r, "return {math.random(2^30), math.random(2^30), math.random(2^30)}")
	}
	if first := draw(); first == draw() {
		t.Errorf("two runs both drew %q", first)
	}
}

func TestAnErrorStaysOneLine(t *testing.T) {
	wantPrefix(t, new(Runner), `error('two\r\n+lines')`, "-ERR user_script:1: two  +lines script: ")
}

func TestCallerAbortsPastPcall(t *testing.T) {
	restart, calls := errors.New("restart"), 0
	abort := callerFunc(func([][]byte, *resp.Writer) error {
		calls++
		return restart
	})
	var r Runner
	out := resp.Writer{Buf: []byte("+earlier\r\n")}
	script := mustCompile(t, "xpcall(function() pcall(redis.pcall, 'a') end, redis.call) redis.call('b')")
	if err := r.Run(script, nil, nil, abort, nil, &out); !errors.Is(err, restart) || calls != 1 || string(out.Buf) != "+earlier\r\n" {
		t.Errorf("got %v after %d calls, and the output %q", err, calls, out.Buf)
	}
	wantPrefix(t, &r, "return 1", ":1\r\n")
}

func TestKill(t *testing.T) {
	var killed atomic.Bool
	kill := callerFunc(func(_ [][]byte, reply *resp.Writer) error {
		killed.Store(true)
		reply.OK()
		return nil
	})
	var out resp.Writer
	script := mustCompile(t, "redis.call('ping')\nwhile true do pcall(function() while true do end end) end")
	err := new(Runner).Run(script, nil, nil, kill, &killed, &out)
	want := "-ERR Script killed by user with SCRIPT KILL... script: " + script.SHA() + ", on @user_script:2.\r\n"
	if err != nil || string(out.Buf) != want {
		t.Errorf("got %q, %v", out.Buf, err)
	}
}

func TestLog(t *testing.T) {
	var levels []LogLevel
	var lines []string
	r := Runner{Log: func(level LogLevel, line string) { levels, lines = append(levels, level), append(lines, line) }}
	answer(t, &r, "redis.log(redis.LOG_WARNING, 'used', {}, 1.5) redis.log(redis.LOG_DEBUG, ('x'):rep(5000), 'more')")
	if !slices.Equal(levels, []LogLevel{LogWarning, LogDebug}) || !slices.Equal(lines, []string{"used 1.5", strings.Repeat("x", maxLogLine)}) {
		t.Errorf("got %v %q", levels, lines)
	}
}

type onlyGet struct{ Caller }

func (onlyGet) Check(args [][]byte) (bool, error) {
	if string(args[0]) == "unknown" {
		return false, errors.New("ERR no such command")
	}
	return string(args[0]) == "get", nil
}

func TestChecker(t *testing.T) {
	got, err := evaluate(new(Runner), "local f = redis.acl_check_cmd return {f('get'), f('set'), pcall(f, 'unknown')}", onlyGet{}, false)
	if want := "*4\r\n:1\r\n$-1\r\n$-1\r\n$19\r\nERR no such command\r\n"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRareRepliesSurviveARoundTrip(t *testing.T) {
	const reply = "*4\r\n#t\r\n#f\r\n(12345678901234567890123\r\n=6\r\ntxt:hi\r\n"
	got, err := evaluate(new(Runner), "redis.setresp(3) return redis.call('x')", callerFunc(func(_ [][]byte, w *resp.Writer) error {
		w.Buf = append(w.Buf, reply...)
		return nil
	}), true)
	if err != nil || got != reply {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFlags(t *testing.T) {
	for source, want := range map[string]Flags{
		"return 1":                            0,
		"#!lua\n":                             HasShebang,
		"#!lua flags=no-writes,allow-oom\r\n": HasShebang | NoWrites | AllowOOM,
		"#!lua flags=allow-stale,no-cluster flags=allow-cross-slot-keys\n": HasShebang | AllowStale | NoCluster | AllowCrossSlotKeys,
	} {
		if got := mustCompile(t, source).Flags(); got != want || got.Has(HasShebang) != (want != 0) {
			t.Errorf("%q has the flags %b, want %b", source, got, want)
		}
	}
}

// The race detector sees any write to a program or a library.
func TestRunnersShareScripts(t *testing.T) {
	script := mustCompile(t, `local t = {[''] = 1, [math] = 2, [type] = 3}
		for name in pairs(string) do t[name] = _G.KEYS end
		return cjson.decode(cjson.encode({t[''] + t[math] + t[type] + ARGV[1]}))`)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			var r Runner
			for range 50 {
				var out resp.Writer
				if err := r.Run(script, nil, byteStrings("4"), echo, nil, &out); err != nil || string(out.Buf) != "*1\r\n:10\r\n" {
					t.Errorf("got %q, %v", out.Buf, err)
				}
			}
		})
	}
	group.Wait()
}

// cannedLimiter answers the commands of testdata/limiters.lua as for a key in use.
var cannedLimiter = callerFunc(func(args [][]byte, reply *resp.Writer) error {
	text := ":1\r\n"
	switch string(args[0]) {
	case "HMGET":
		text = "*2\r\n$17\r\n7.308640003204346\r\n$17\r\n1699999999.987654\r\n"
	case "GET":
		text = "$18\r\n1700000000.5234561\r\n"
	case "SET":
		text = "+OK\r\n"
	}
	reply.Buf = append(reply.Buf, text...)
	return nil
})

// limiterRuns returns a function for each typical limiter, which runs it once.
func limiterRuns(t testing.TB) map[string]func() {
	runs := map[string]func(){}
	keys, argv := byteStrings(corpusKeys[0]), byteStrings(corpusArgv...)
	for i, source := range programsIn(t, "testdata/limiters.lua") {
		script, r, out := mustCompile(t, source), new(Runner), new(resp.Writer)
		runs[[]string{"bucket", "log", "gcra"}[i]] = func() {
			out.Buf = out.Buf[:0]
			if err := r.Run(script, keys, argv, cannedLimiter, nil, out); err != nil || out.Buf[0] != '*' {
				t.Fatalf("got %q, %v", out.Buf, err)
			}
		}
	}
	return runs
}

func TestLimitersDoNotAllocate(t *testing.T) {
	for name, run := range limiterRuns(t) {
		if n := testing.AllocsPerRun(20, run); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func BenchmarkLimiters(b *testing.B) {
	for name, run := range limiterRuns(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
