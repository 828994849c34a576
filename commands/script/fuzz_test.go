package script

import (
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"limitd/internal/resp"
)

// fuzzSteps ends any input within milliseconds. The fuzzer reports one that outlasts it as a hang.
const fuzzSteps = 300_000

// fuzzRun runs a script, and checks that it writes one whole reply and leaves the Runner sound.
func fuzzRun(t *testing.T, script *Script, argv ...string) string {
	r := limitedRunner(fuzzSteps)
	var out resp.Writer
	if err := r.Run(script, nil, byteStrings(argv...), echo, nil, &out); err != nil {
		t.Fatal(err)
	}
	if n, _ := redcon.ReadNextRESP(out.Buf); n == 0 || n != len(out.Buf) {
		t.Fatalf("the reply is not one frame: %.200q", out.Buf)
	}
	wantPrefix(t, r, "return ARGV[1] .. #KEYS", "$3\r\n102\r\n")
	return string(out.Buf)
}

func FuzzEvaluator(f *testing.F) {
	for _, file := range corpusFiles(f) {
		for _, program := range programsIn(f, file) {
			f.Add(program)
		}
	}
	f.Fuzz(func(t *testing.T, source string) {
		if script, err := compile(source); err == nil {
			fuzzRun(t, script, corpusArgv...)
		}
	})
}

// fuzzLibrary gives a program two strings. It raises BROKEN if a property fails.
func fuzzLibrary(f *testing.F, source string, seeds ...[2]string) {
	script := mustCompile(f, "local a, b = ARGV[1], ARGV[2] local function check(ok) if not ok then error({err = 'BROKEN'}) end end "+source)
	for _, seed := range seeds {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if reply := fuzzRun(t, script, a, b); strings.HasPrefix(reply, "-BROKEN") {
			t.Fatal(reply)
		}
	})
}

func FuzzPatterns(f *testing.F) {
	fuzzLibrary(f, `
		local from, to = a:find(b, 1, true)
		check(not from or a:sub(from, to) == b)
		check(a:gsub(b, '%0') == a)
		for _ in a:gmatch(b) do end
		return {a:match(b), a:find(b, -3), a:gsub(b, a)}`,
		[2]string{"key:42", "^(%a+):(%d-)$"}, [2]string{"f(a(b))", "%b()()"}, [2]string{"aa b", "%f[%w]([^%s-z]?)%1"})
}

func FuzzFormat(f *testing.F) {
	fuzzLibrary(f, `
		check(loadstring('return ' .. ('%q'):format(b))() == b)
		return a:format(b, tonumber(b), b, b)`,
		[2]string{"%5s %-+8.3f %#x %c", "65"}, [2]string{"%#.0g %e %05d %q", "-1e300"})
}

func FuzzJSON(f *testing.F) {
	fuzzLibrary(f, `
		check(cjson.decode(cjson.encode({b}))[1] == b)
		cjson.decode_invalid_numbers(#b % 2 == 0)
		check(pcall(cjson.decode, cjson.encode(cjson.decode(a))))`,
		[2]string{`{"a":[1,-2.5e3,null,true],"b":"\u00e9\ud83d\ude00\n"}`, "\x00/"}, [2]string{"[0x1f,-inf]", "x"})
}

func FuzzMessagePack(f *testing.F) {
	fuzzLibrary(f, `
		check(cmsgpack.unpack(cmsgpack.pack(b)) == b)
		local n = tonumber(b)
		check(n ~= n or cmsgpack.unpack(cmsgpack.pack(n)) == n)
		pcall(cmsgpack.unpack_limit, a, #b, n)
		check(pcall(cmsgpack.unpack, cmsgpack.pack(1, cmsgpack.unpack(a))) or #a > 16)`,
		[2]string{"\x82\xa1a\x01\xa1b\x92\xcd\x01\x00\xc3", "-129"}, [2]string{"\xdd\xff\xff\xff\xff", "0.1"})
}

func FuzzStruct(f *testing.F) {
	fuzzLibrary(f, `
		pcall(struct.unpack, a, b, tonumber(b))
		local packed = struct.pack(a, b, b, b, b, b, b)
		check(#packed == struct.size(a))
		return {struct.unpack(a, packed)}`,
		[2]string{">!4bi3xd", "12"}, [2]string{"Bc0s", "2"}, [2]string{"<c2I16f", "-1e30"})
}
