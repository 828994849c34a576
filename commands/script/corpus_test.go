package script

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"limitd/internal/resp"
)

// The corpus is testdata/*.lua. A program is a line, and the lines after it that start with
// a tab. Beside each file lies what Redis said: for each program its SHA-1, the commands
// that it sent with their replies, and the results for a RESP2 and a RESP3 client.
var (
	redisAddress = flag.String("redis", "", "compare with the Redis 8.8 at this address, not with the recorded replies")
	record       = flag.Bool("record", false, "with -redis, rewrite the recorded replies")
)

var (
	corpusKeys = []string{"limitd-corpus:1", "limitd-corpus:2"}
	corpusArgv = []string{"10", "2.5", "text", "1700000000.123456"}
)

func byteStrings(texts ...string) [][]byte {
	items := make([][]byte, len(texts))
	for i, text := range texts {
		items[i] = []byte(text)
	}
	return items
}

func corpusFiles(t testing.TB) []string {
	files, err := filepath.Glob("testdata/*.lua")
	if err != nil || len(files) == 0 {
		t.Fatalf("no corpus: %v", err)
	}
	return files
}

func readFile(t testing.TB, name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func programsIn(t testing.TB, file string) (programs []string) {
	for line := range strings.SplitSeq(readFile(t, file), "\n") {
		if more, ok := strings.CutPrefix(line, "\t"); ok {
			programs[len(programs)-1] += "\n" + more
		} else if line != "" {
			programs = append(programs, line)
		}
	}
	return programs
}

// exchange is a command and its reply.
type exchange struct{ command, reply string }

// transcript is what Redis made of a program.
type transcript struct {
	exchanges []exchange
	results   [2]string // in RESP2 and RESP3
}

func describeCommand(args [][]byte) string { return string(bytes.Join(args, []byte(" "))) }

type callerFunc func(args [][]byte, reply *resp.Writer) error

func (f callerFunc) Call(args [][]byte, reply *resp.Writer) error { return f(args, reply) }

func (callerFunc) Check([][]byte) (bool, error) { return true, nil }

// evaluate answers as EVAL does.
func evaluate(r *Runner, source string, caller Caller, resp3 bool) (string, error) {
	out := resp.Writer{RESP3: resp3}
	script, err := compile(source)
	if err != nil {
		out.Error(err.Error())
		return string(out.Buf), nil
	}
	err = r.Run(script, byteStrings(corpusKeys...), byteStrings(corpusArgv...), caller, nil, &out)
	return string(out.Buf), err
}

func TestCorpusMatchesRedis(t *testing.T) {
	var runner Runner // one for all, so that whatever a program leaves behind shows
	for _, file := range corpusFiles(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			programs, recording := programsIn(t, file), strings.TrimSuffix(file, ".lua")+".replies"
			var transcripts map[string]transcript
			if *redisAddress == "" {
				transcripts = readTranscripts(t, recording)
			} else if transcripts = askRedis(t, programs); *record {
				writeTranscripts(t, recording, programs, transcripts)
			}
			for _, program := range programs {
				replay(t, &runner, program, transcripts[sha1Hex(program)])
			}
		})
	}
}

// signOfNaN also matches the length of a string that has one.
var signOfNaN = regexp.MustCompile(`\$\d+(\r\n[^\r]*?)-?nan|-nan`)

// agree compares with a text that was recorded on x86. The sign of a new NaN is the processor's choice.
func agree(got, recorded string) bool {
	unsigned := func(text string) string { return signOfNaN.ReplaceAllString(text, "${1}nan") }
	return got == recorded || runtime.GOARCH != "amd64" && unsigned(got) == unsigned(recorded)
}

func replay(t *testing.T, runner *Runner, program string, want transcript) {
	for protocol, result := range want.results {
		pending := want.exchanges
		got, err := evaluate(runner, program, callerFunc(func(args [][]byte, reply *resp.Writer) error {
			if len(pending) == 0 || !agree(describeCommand(args), pending[0].command) {
				return fmt.Errorf("unexpected command %q", args)
			}
			reply.Buf, pending = append(reply.Buf, pending[0].reply...), pending[1:]
			return nil
		}), protocol == 1)
		err = errors.Join(err, unsent(pending))
		if err != nil || !agree(got, result) {
			t.Errorf("RESP%d: %s\n got %q, %v\nwant %q", protocol+2, program, got, err, result)
			return
		}
	}
}

func unsent(pending []exchange) error {
	if len(pending) > 0 {
		return fmt.Errorf("did not send %q", pending[0].command)
	}
	return nil
}

func writeTranscripts(t *testing.T, name string, programs []string, transcripts map[string]transcript) {
	var text []byte
	for _, program := range programs {
		tr := transcripts[sha1Hex(program)]
		text = fmt.Appendf(text, "%s %q", sha1Hex(program), tr.results[0])
		if tr.results[1] != tr.results[0] {
			text = fmt.Appendf(text, " %q", tr.results[1])
		}
		for _, e := range tr.exchanges {
			text = fmt.Appendf(text, "\n\t%q %q", e.command, e.reply)
		}
		text = append(text, '\n')
	}
	if err := os.WriteFile(name, text, 0o644); err != nil {
		t.Fatal(err)
	}
}

func readTranscripts(t *testing.T, name string) map[string]transcript {
	transcripts, sha := map[string]transcript{}, ""
	for line := range strings.Lines(readFile(t, name)) {
		tr := transcripts[sha]
		if line[0] == '\t' {
			var e exchange
			if _, err := fmt.Sscanf(line, "\t%q %q", &e.command, &e.reply); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			tr.exchanges = append(tr.exchanges, e)
		} else {
			tr = transcript{}
			if n, err := fmt.Sscanf(line, "%s %q %q", &sha, &tr.results[0], &tr.results[1]); n == 2 {
				tr.results[1] = tr.results[0]
			} else if err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		transcripts[sha] = tr
	}
	return transcripts
}

// askRedis has Redis run each program, and then answer the commands that ours sends for it.
func askRedis(t *testing.T, programs []string) map[string]transcript {
	clients := map[bool]*redisClient{false: dialRedis(t, "2"), true: dialRedis(t, "3")}
	clearKeys := func() { clients[false].do(append([]string{"DEL"}, corpusKeys...)...) }
	defer clearKeys()
	transcripts := map[string]transcript{}
	for _, program := range programs {
		var tr transcript
		eval := append(append([]string{"EVAL", program, strconv.Itoa(len(corpusKeys))}, corpusKeys...), corpusArgv...)
		for protocol := range tr.results {
			clearKeys()
			tr.results[protocol] = clients[protocol == 1].do(eval...)
		}
		clearKeys()
		_, err := evaluate(new(Runner), program, callerFunc(func(args [][]byte, reply *resp.Writer) error {
			words := make([]string, len(args))
			for i, arg := range args {
				words[i] = string(arg)
			}
			answer := clients[reply.RESP3].do(words...)
			reply.Buf, tr.exchanges = append(reply.Buf, answer...), append(tr.exchanges, exchange{describeCommand(args), answer})
			return nil
		}), false)
		if err != nil {
			t.Fatal(err)
		}
		transcripts[sha1Hex(program)] = tr
	}
	return transcripts
}

type redisClient struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func dialRedis(t *testing.T, protocol string) *redisClient {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", *redisAddress)
	if err != nil {
		t.Fatal(err)
	}
	c := &redisClient{t, conn, bufio.NewReader(conn)}
	t.Cleanup(func() { c.check(conn.Close()) })
	c.check(conn.SetDeadline(time.Now().Add(time.Minute)))
	c.do("HELLO", protocol)
	return c
}

func (c *redisClient) check(err error) {
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *redisClient) do(words ...string) string {
	var w resp.Writer
	w.Strings(words...)
	_, err := c.conn.Write(w.Buf)
	c.check(err)
	return c.read()
}

// read returns the bytes of one reply.
func (c *redisClient) read() string {
	reply, err := c.in.ReadString('\n')
	c.check(err)
	n, _ := strconv.Atoi(strings.TrimSpace(reply[1:]))
	switch kind := reply[0]; {
	case (kind == '$' || kind == '=') && n >= 0:
		body := make([]byte, n+2)
		_, err := io.ReadFull(c.in, body)
		c.check(err)
		return reply + string(body)
	case kind == '%':
		n *= 2
	case kind != '*' && kind != '~':
		n = 0
	}
	for range n {
		reply += c.read()
	}
	return reply
}
