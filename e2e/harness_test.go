// Package e2e tests the limitd program from outside, with real clients and other real programs.
package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// waitLimit bounds every wait for another process.
const waitLimit = 30 * time.Second

var limitdProgram string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "limitd-e2e")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	limitdProgram = filepath.Join(dir, "limitd")
	// As a release is built, so that the tests of one compile nothing again.
	build := exec.Command("go", "build", "-trimpath", "-o", limitdProgram, "./cmd/limitd")
	build.Dir, build.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need returns the path of a program. Without it the test is skipped, and in CI it fails.
func need(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	missing(t, err)
	return path
}

// missing skips the test if err says that something it needs is not installed. In CI it fails.
func missing(t testing.TB, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
}

// eventually waits for another process to do something.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > waitLimit {
			t.Fatal("timed out before", what)
		}
	}
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

var portsTried atomic.Int64

// freePort gives no port twice, and none from the range in which the system picks, where a connection could take it first.
func freePort(t testing.TB) string {
	const first, count = 20_000, 12_000
	for range count {
		candidate := fmt.Sprint(first + (int64(os.Getpid())*1000+portsTried.Add(1))%count)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+candidate); err == nil {
			must(t, listener.Close())
			return candidate
		}
	}
	t.Fatal("no port is free")
	return ""
}

func port(address string) string { return address[strings.LastIndex(address, ":")+1:] }

// process is a program that runs until its test ends.
type process struct {
	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func startProcess(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // exitCode reports it
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.stop(syscall.SIGKILL)
		if t.Failed() {
			t.Logf("%s:\n%s", cmd, p.log())
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// awaitLog returns the first match of pattern in the output, with its groups.
func (p *process) awaitLog(pattern string) (match []string) {
	p.t.Helper()
	eventually(p.t, "the log had "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log())
		return match != nil
	})
	return match
}

func (p *process) signal(signal os.Signal) {
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		must(p.t, err)
	}
}

func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(waitLimit):
		p.t.Fatalf("%s did not end", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) stop(signal os.Signal) (exitCode int) {
	p.signal(signal)
	return p.exitCode()
}

// run runs a program to its end.
func run(t testing.TB, program string, args ...string) (output string, exitCode int) {
	t.Helper()
	p := startProcess(t, exec.Command(program, args...))
	exitCode = p.exitCode()
	return p.log(), exitCode
}

// server is a limitd that is ready.
type server struct {
	*process
	addr, httpAddr string
}

var anyPorts = []string{"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}

func startLimitd(t testing.TB, flags ...string) *server {
	t.Helper()
	return awaitReady(startProcess(t, exec.Command(limitdProgram, append(anyPorts, flags...)...)))
}

func awaitReady(p *process) *server {
	p.t.Helper()
	match := p.awaitLog(`msg=ready resp=(\S+) http=(\S+)`)
	return &server{p, match[1], match[2]}
}

// expectRefusal checks that limitd does not start with these flags, and says why.
func expectRefusal(t testing.TB, cause string, flags ...string) {
	t.Helper()
	if output, code := run(t, limitdProgram, append(anyPorts, flags...)...); code == 0 || !strings.Contains(output, cause) {
		t.Errorf("%q: exit code %d, want an error with %q:\n%s", flags, code, cause, output)
	}
}

// startRedis returns the address of a real Redis.
func startRedis(t testing.TB) string {
	t.Helper()
	redisPort := freePort(t)
	cmd := exec.Command(need(t, "redis-server"), "--bind", "127.0.0.1", "--port", redisPort, "--save", "", "--dir", t.TempDir())
	startProcess(t, cmd).awaitLog("Ready to accept connections")
	return "127.0.0.1:" + redisPort
}

type client struct {
	*redis.Client
	t testing.TB
}

func connect(t testing.TB, options redis.Options) client {
	options.MaxRetries = -1
	c := client{redis.NewClient(&options), t}
	t.Cleanup(func() { c.Close() })
	return c
}

func (s *server) client() client { return connect(s.t, redis.Options{Addr: s.addr}) }

// do sends a command that is split at spaces, and returns its reply or its error as text.
func (c client) do(format string, values ...any) string {
	var args []any
	for word := range strings.FieldsSeq(fmt.Sprintf(format, values...)) {
		args = append(args, word)
	}
	reply, err := c.Do(c.t.Context(), args...).Result()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(reply)
}

// expect checks how the reply to a command starts.
func (c client) expect(command, start string) {
	c.t.Helper()
	if got := c.do("%s", command); !strings.HasPrefix(got, start) {
		c.t.Fatalf("%s: got %s, want %s", command, got, start)
	}
}

// get fetches a path of the HTTP port.
func (s *server) get(path string) (status int, body string) {
	s.t.Helper()
	response, err := http.Get("http://" + s.httpAddr + path)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, string(text)
}

func expectAll(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.5000s", part, text)
		}
	}
}
