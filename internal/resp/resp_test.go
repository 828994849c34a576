package resp

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// feed gives a framer the input in pieces of that size, and returns its commands and its error as text.
func feed(input string, piece int, limits *Limits) string {
	var f Framer
	var pending []byte
	var got []string
	for chunk := range slices.Chunk([]byte(input), piece) {
		p := Pipeline{Framer: &f, Limits: limits, Input: append(pending, chunk...)}
		for {
			args, err := p.Next()
			if err != nil {
				return strings.Join(append(got, err.Error()), " ")
			}
			pending = p.Input
			if args == nil {
				break
			}
			got = append(got, fmt.Sprintf("%q", args))
		}
	}
	return strings.Join(got, " ")
}

var frames = map[string]string{
	"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n*1\r\n$0\r\n\r\n": `["ECHO" "a\r\nb"] [""]`,
	"*0\r\n*-1\r\n\r\n \n":                                 "",
	"PING\r\n  a\tb  \n":                                   `["PING"] ["a" "b"]`,
	`a "b c\x41\n\"" 'd\'e\n' "" f"g h"` + "\n":            `["a" "b cA\n\"" "d'e\\n" "" "fg h"]`,
	"$4 PING\r\n":                                          `["$4" "PING"]`,
	"*1\r\n$4\r\nPI":                                       "",
	"PING\n*1\r\n$-1\r\n":                                  `["PING"] Protocol error: invalid bulk length`,
	"*1\r\n$-2\r\n":                                        "Protocol error: invalid bulk length",
	"*1\r\n$\r\n":                                          "Protocol error: invalid bulk length",
	"*1\r\n$+1\r\na\r\n":                                   "Protocol error: invalid bulk length",
	"*1\r\n$1\na\r\n":                                      "Protocol error: invalid bulk length",
	"*1\r\n$" + strings.Repeat("0", 21):                    "Protocol error: invalid bulk length",
	"*1\r\n$1\r\nab\r\n":                                   "Protocol error: invalid bulk length: the text does not end where its length says",
	"*1\r\n$9223372036854775807\r\n":                       "Protocol error: a command may take at most 8 MiB",
	"*1\r\n$8388608\r\n":                                   "Protocol error: a command may take at most 8 MiB",
	"*65537\r\n":                                           "Protocol error: a command may have at most 65536 arguments",
	"*x\r\n":                                               "Protocol error: invalid multibulk length",
	"*1\r\n:1\r\n":                                         "Protocol error: expected '$', got ':'",
	"\"a\n":                                                "Protocol error: unbalanced quotes in request",
	"\"a\"b\n":                                             "Protocol error: unbalanced quotes in request",
	strings.Repeat("a", maxInline):                         "Protocol error: too big inline request: the limit is 64 KiB",
	"\x16\x03\x01":                                         errTLS.Error(),
	"GET /metrics HTTP/1.1\r\n":                            ErrHTTP.Error(),
	"POST / HTTP/1.1\r\nHost: x\r\n\r\nFLUSHALL\r\n":        ErrHTTP.Error(),
	"GET http://x/ HTTP/1.1\r\nhost: x\r\n\r\nFLUSHALL\r\n": `["GET" "http://x/" "HTTP/1.1"] ` + ErrHTTP.Error(),
}

func TestFramesInAnyPieces(t *testing.T) {
	for input, want := range frames {
		for _, piece := range []int{1, 2, 3, 7, len(input)} {
			if got := feed(input, piece, &Authenticated); got != want {
				t.Errorf("%.50q in pieces of %d: got %s, want %s", input, piece, got, want)
			}
		}
	}
}

// Any one changed byte gives the same result after a command of the same lengths as by itself.
func TestARepeatedShapeIsCheckedInFull(t *testing.T) {
	var w Writer
	w.Strings("SET", "", strings.Repeat("x", 1000), "0123456789")
	for i := range w.Buf {
		for _, c := range "1$\n" {
			input := string(w.Buf) + string(w.Buf[:i]) + string(c) + string(w.Buf[i+1:])
			if whole, split := feed(input, len(input), &Authenticated), feed(input, len(w.Buf), &Authenticated); whole != split {
				t.Fatalf("byte %d as %q:\nwhole: %s\nsplit: %s", i, c, whole, split)
			}
		}
	}
}

func TestLimitsBeforeAuth(t *testing.T) {
	for _, input := range []string{"*11\r\n", "*1\r\n$16384\r\n", strings.Repeat("a ", 11) + "\n", strings.Repeat("a", 16<<10)} {
		if got := feed(input, 100, &Unauthenticated); !strings.HasSuffix(got, "before AUTH") {
			t.Errorf("%.20q: got %s", input, got)
		}
	}
}

// If the framer started over at each byte, this would take hours.
func TestTheLargestCommandByteByByte(t *testing.T) {
	var w Writer
	w.Strings(slices.Repeat([]string{"0123456789"}, Authenticated.Args)...)
	if got := feed(string(w.Buf), 1, &Authenticated); strings.Count(got, "0123456789") != Authenticated.Args {
		t.Fatalf("got %.100s", got)
	}
}

func TestAnInlineCommandIsSplitInPlace(t *testing.T) {
	line, args := []byte(strings.Repeat("a ", 30_000)+"\n"), make([][]byte, 0, 30_000)
	if n := testing.AllocsPerRun(1, func() { args, _, _ = new(Framer).Next(line, &Authenticated, args[:0]) }); n > 0 || len(args) != 30_000 {
		t.Fatalf("%v allocations for %d arguments", n, len(args))
	}
}

func FuzzFramer(f *testing.F) {
	for input := range frames {
		f.Add(input[:min(len(input), 100)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		if whole, split := feed(input, len(input)+1, &Unauthenticated), feed(input, int(piece)+1, &Unauthenticated); whole != split {
			t.Fatalf("whole: %s\nsplit: %s", whole, split)
		}
	})
}

func TestInts(t *testing.T) {
	values, random := []int64{math.MinInt64, -1, math.MaxInt64}, rand.New(rand.NewPCG(1, 1))
	for power := int64(1); power < 1e18; power *= 10 {
		values = append(values, power-1, power, power+1)
	}
	for i := range int64(20_000) {
		values = append(values, i, i*10_000, random.Int64N(1e8))
	}
	for _, n := range values {
		var w Writer
		w.Ints(n, n)
		if !bytes.Equal(w.Buf, fmt.Appendf(nil, "*2\r\n:%d\r\n:%d\r\n", n, n)) {
			t.Fatalf("%d: got %q", n, w.Buf)
		}
	}
}

// A connection is charged for the arguments that its unfinished command has announced.
func TestAnUnfinishedLineAnnouncesNoArguments(t *testing.T) {
	var f Framer
	for _, input := range []string{"*2\r\n$1\r\na\r\n$1\r\nb\r\n", "PIN"} {
		if _, _, err := f.Next([]byte(input), &Authenticated, nil); err != nil || f.Args() != 0 {
			t.Errorf("after %q: %d arguments, error %v", input, f.Args(), err)
		}
	}
}
