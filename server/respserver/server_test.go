package respserver

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/policy"
	"limitd/internal/fakeclock"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/server/node"
)

const testTimeout = 30 * time.Second

type testServer struct {
	*Server
	t *testing.T
}

// eachTransport runs a test on plain connections, on ones in a loop, on TLS and without direct calls, which are read in different ways.
func eachTransport(t *testing.T, config commands.Config, test func(*testing.T, testServer)) {
	withCertificate := httptest.NewTLSServer(nil)
	withCertificate.Close()
	for name, adjust := range map[string]func(*Server){
		"plain":    func(s *Server) { s.loops.crowd = math.MaxInt },
		"loop":     alwaysJoin,
		"portable": func(s *Server) { s.listener = portableListener{s.listener} },
		"tls":      func(s *Server) { s.tls = &tls.Config{Certificates: withCertificate.TLS.Certificates} },
	} {
		t.Run(name, func(t *testing.T) { test(t, startServer(t, config, adjust)) })
	}
}

// portableListener hides that its connections are the system's.
type portableListener struct{ net.Listener }

func (l portableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ *net.TCPConn }{conn.(*net.TCPConn)}, nil
}

// alwaysJoin has connections join a loop whenever they can, and stops the clock so that no batch is slow.
func alwaysJoin(s *Server) {
	s.loops.crowd, s.loops.minProbation, s.loops.now = 1, 0, func() time.Duration { return 0 }
}

func startServer(t *testing.T, config commands.Config, adjust func(*Server)) testServer {
	store := engine.New(engine.Config{Clock: fakeclock.New(fakeclock.Start), MaxMemory: 64 << 20})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := testServer{New(commandstest.NewHost(&node.Node{Store: store}, config), listener, nil), t}
	adjust(s.Server)
	go s.Serve()
	t.Cleanup(func() {
		s.Shutdown(t.Context())
		store.Close()
		if s.budget.Held(budget.Input) != 0 || s.budget.Held(budget.Output) != 0 || s.host.Clients.Open.Load() != 0 {
			t.Errorf("left over: %d and %d bytes, %d clients", s.budget.Held(budget.Input), s.budget.Held(budget.Output), s.host.Clients.Open.Load())
		}
		for _, l := range s.loops.all {
			if members, open := l.size(); open {
				t.Errorf("a loop with %d members is left", members)
			}
		}
	})
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// until waits for what the server's goroutines are about to do.
func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); runtime.Gosched() {
		if time.Since(start) > testTimeout {
			t.Fatal("timed out before", what)
		}
	}
}

type testClient struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func (s testServer) dial() *testClient {
	conn, err := net.Dial("tcp", s.listener.Addr().String())
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	must(s.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	c := &testClient{Conn: conn, t: s.t}
	if s.tls != nil {
		c.Conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	c.reader = bufio.NewReader(c.Conn)
	return c
}

func (c *testClient) send(text string) *testClient {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	must(c.t, err)
	return c
}

// expect reads replies that start as given.
func (c *testClient) expect(starts ...string) *testClient {
	c.t.Helper()
	for _, want := range starts {
		if got, err := resptest.Read(c.reader); err != nil || !strings.HasPrefix(got.String(), want) {
			c.t.Fatalf("got %.200s, %v; want %.200s", got, err, want)
		}
	}
	return c
}

func (c *testClient) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %q, %v; want a clean end", rest, err)
	}
}

func frame(args ...string) string {
	var w resp.Writer
	w.Strings(args...)
	return string(w.Buf)
}

func TestCommandsByteByByte(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		c := s.dial()
		for _, b := range frame("THROTTLE", "k", "2", "1") + "\r\nthrottle k 2 1\r\nQUIT\r\nFLUSHALL" {
			c.send(string(b))
		}
		c.expect("[1 2 1 0 1000]", "[1 2 0 0 2000]", "OK").expectEnd()
	})
}

func TestLargeCommandsBetweenSmallOnes(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		c := s.dial()
		for _, size := range []int{smallPartial - 30, smallPartial, readSize, 100_000, resp.Authenticated.Bytes - 100} {
			text := strings.Repeat("x", size)
			c.send("PING\r\n" + frame("ECHO", text) + frame("ECHO", text[:size/2]) + "PI").send("NG\r\n")
			c.expect("PONG", `"`+text+`"`, `"`+text[:size/2]+`"`, "PONG")
		}
		until(t, "the buffer was dropped", func() bool { return s.budget.Held(budget.Input) == 0 })
	})
}

func TestTheLargestCommandIsReadWhileChangesHoldAllMemory(t *testing.T) {
	s := startServer(t, commands.Config{}, func(s *Server) { s.budget = budget.New(new(atomic.Int64), new(atomic.Int64), 64<<20) })
	s.budget.Add(budget.Work, 64<<20)
	s.dial().send(frame("EXISTS", strings.Repeat("x", resp.Authenticated.Bytes-100))).expect("0")
}

func TestAnIdleConnectionIsNotChargedForACommandThatCameInParts(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		command := frame(strings.Fields("EXISTS" + strings.Repeat(" k", 2000))...)
		c := s.dial().send(command[:len(command)-1])
		until(t, "the first part was charged", func() bool { return s.budget.Held(budget.Input) > 0 })
		c.send("\n").expect("0").send("PING\r\n").expect("PONG")
		if held := s.budget.Held(budget.Input); held > 0 {
			t.Errorf("it holds %d bytes", held)
		}
	})
}

func TestAnEndThatComesWithTheLastCommand(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		for range 50 {
			c := s.dial().send("PING\r\n")
			must(t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
			c.expect("PONG").expectEnd()
		}
	})
}

func TestAResetBehindInputThatNeedsNoReplyIsNoticed(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		for i := range 100 {
			c := s.dial().send("PING\r\n").expect("PONG")
			socket := c.Conn
			if secure, ok := socket.(*tls.Conn); ok {
				socket = secure.NetConn()
			}
			must(t, socket.(*net.TCPConn).SetLinger(0))
			if i%2 == 0 {
				c.send("\r\n")
			} else { // for TLS this is the start of a record
				_, err := socket.Write([]byte{23, 3, 3})
				must(t, err)
			}
			must(t, socket.Close())
		}
		until(t, "all were closed", func() bool { return s.host.Clients.Open.Load() == 0 })
	})
}

func TestBadInputClosesOnlyItsOwnConnection(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		other := s.dial().send("THROTTLE k 1 1\r\n").expect("[1 ")
		s.dial().send("PING\r\n*1\r\n$-2\r\nFLUSHALL\r\n").expect("PONG", "(error) ERR Protocol error: invalid bulk length").expectEnd()
		s.dial().send(frame("ECHO", strings.Repeat("x", 9<<20))).expect("(error) ERR Protocol error: a command may take at most 8 MiB").expectEnd()
		s.dial().send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nFLUSHALL\r\n").expectEnd()
		other.send("THROTTLE k 1 1\r\n").expect("[0 ")
	})
}

func TestLimitsChangeAtAuth(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		s.mu.Lock()
		s.host.Passwords.User = "secret"
		s.mu.Unlock()
		many := frame(strings.Fields("EXISTS a b c d e f g h i j k")...)
		s.dial().send("PING\r\nAUTH secret\r\n"+many).expect("(error) NOAUTH", "OK", "0")
		s.dial().send("AUTH wrong\r\n"+many).expect("(error) WRONGPASS", "(error) ERR Protocol error: a command may have at most 10").expectEnd()
	})
}

func TestAWholePipelineCanBeSentBeforeAnyReplyIsRead(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		c, padding := s.dial(), strings.Repeat("x", 1000)
		var pipeline strings.Builder
		for i := range 20_000 {
			pipeline.WriteString(frame("ECHO", fmt.Sprint(i, padding)))
		}
		c.send(pipeline.String())
		for i := range 20_000 {
			c.expect(fmt.Sprintf(`"%d%s"`, i, padding))
		}
	})
}

func TestLargeRepliesDoNotStopAPipelineThatIsStillBeingSent(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		text := strings.Repeat("x", 8_000_000)
		c := s.dial().send(frame("SET", "k", text)).expect("OK")
		c.send("GET k\r\nGET k\r\n"+strings.Repeat(frame("EXISTS", text), 3)).expect(`"xxx`, `"xxx`, "0", "0", "0")
	})
}

func TestAClientThatNeverReadsIsPushedBack(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		c, command := s.dial(), []byte(frame("ECHO", strings.Repeat("x", 10_000)))
		stopped := make(chan error, 1)
		go func() {
			var err error
			for sent := 0; err == nil && sent <= 4*maxUnread; sent += len(command) {
				_, err = c.Write(command)
			}
			stopped <- err
		}()
		until(t, "the replies piled up", func() bool { return s.budget.Held(budget.Output) > maxUnread })
		must(t, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		err := <-stopped
		if held := s.budget.Held(budget.Output); !errors.Is(err, os.ErrDeadlineExceeded) || held > maxUnread+maxKeptReplies+3*readSize {
			t.Fatalf("the server holds %d bytes, and the client got %v", held, err)
		}
		s.dial().send("CLIENT KILL ID 1\r\n").expect("1")
		until(t, "the replies were dropped", func() bool { return s.budget.Held(budget.Output) == 0 })
	})
}

func TestHalfSentCommandsShareABudget(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		half := frame("ECHO", strings.Repeat("x", 8_000_000))[:7_900_000]
		others := s.budget.Room(budget.Input) - 10<<20
		s.budget.Add(budget.Input, int(others))
		defer s.budget.Add(budget.Input, -int(others))
		s.dial().send(half)
		until(t, "it was read", func() bool { return s.budget.Held(budget.Input) >= others+int64(len(half)) })
		s.dial().send(half).expect("(error) ERR the memory for half-sent commands is used up").expectEnd()
		s.dial().send("PI").send("NG\r\n").expect("PONG")
	})
}

func TestTheLimitOnClients(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		s.host.Clients.Max.Store(1)
		first := s.dial().send("PING\r\n").expect("PONG")
		s.dial().send("PING\r\n").expect("(error) ERR max number of clients reached").expectEnd()
		first.send("QUIT\r\n").expect("OK").expectEnd()
		s.dial().send("PING\r\n").expect("PONG")
	})
}

func TestAStopAnswersEveryCallThatItCharged(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		idle, busy := s.dial().send("PING\r\n").expect("PONG"), s.dial().send("PING\r\n").expect("PONG")
		busy.send(strings.Repeat("WINDOW k 1e9 1h\r\n", 20_000)).expect("[1 ")
		stopped := make(chan struct{})
		go func() {
			s.Shutdown(context.Background())
			close(stopped)
		}()
		rest, err := io.ReadAll(busy.reader)
		must(t, err)
		idle.expectEnd()
		<-stopped
		decisions := s.host.Decisions()
		if answered, charged := 1+strings.Count(string(rest), "*5"), decisions.Total(policy.Allowed); uint64(answered) != charged {
			t.Fatalf("answered %d of %d", answered, charged)
		}
	})
}

func TestAPanicCostsOneConnection(t *testing.T) {
	eachTransport(t, commands.Config{ReloadPolicies: func() error { panic("a fault") }}, func(t *testing.T, s testServer) {
		if reply, err := resptest.Read(s.dial().send("POLICY RELOAD\r\nPING\r\n").reader); err == nil {
			t.Fatalf("got %s", reply)
		}
		s.dial().send("ECHO a\r\n").expect(`"a"`)
	})
}

func TestMessagesComeInOrderBetweenReplies(t *testing.T) {
	eachTransport(t, commands.Config{}, func(_ *testing.T, s testServer) {
		old := s.dial().send("SUBSCRIBE a b\r\nGET k\r\nPING\r\n").
			expect(`["subscribe" "a" 1]`, `["subscribe" "b" 2]`, "(error) ERR Can't execute 'get'", `["pong" ""]`)
		modern := s.dial().send("HELLO 3\r\nSUBSCRIBE a\r\nGET k\r\n").expect("%", `>["subscribe" "a" 1]`, "_nil")
		publisher, padding := s.dial(), strings.Repeat("x", 5000)
		for i := range 2000 {
			publisher.send(frame("PUBLISH", "a", fmt.Sprint(i, padding))).expect("2")
		}
		old.send("UNSUBSCRIBE\r\nGET k\r\n")
		for i := range 2000 {
			old.expect(fmt.Sprintf(`["message" "a" "%dx`, i))
			modern.expect(fmt.Sprintf(`>["message" "a" "%dx`, i))
		}
		old.expect(`["unsubscribe" "a" 1]`, `["unsubscribe" "b" 0]`, "nil")
		long := strings.Repeat("y", 200_000)
		publisher.send(frame("PUBLISH", "a", long)).expect("1")
		modern.expect(`>["message" "a" "` + long + `"]`)
		publisher.send("EVAL \"return redis.call('PUBLISH', 'a', 'last')\" 0\r\n").expect("1")
		modern.expect(`>["message" "a" "last"]`).send("QUIT\r\n").expect("OK").expectEnd()
		publisher.send("PUBLISH a nobody\r\n").expect("0")
	})
}

func TestClientsThatDoNotReadMakeWayForOthers(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		c := s.dial().send(frame("SET", "k", strings.Repeat("x", 8_000_000))).expect("OK")
		var stalled []*testClient
		for range 6 {
			stalled = append(stalled, s.dial().send("MGET k k\r\n"))
		}
		until(t, "their replies piled up", s.unread.exceeded)
		// c must not stall before any of them.
		for _, other := range stalled {
			_, _ = other.reader.Peek(1) // it may have been closed already
		}
		c.send(strings.Repeat(frame("ECHO", strings.Repeat("y", 10_000)), 1000))
		for range 1000 {
			c.expect(`"yyy`)
		}
		until(t, "some were closed", func() bool { return !s.unread.exceeded() && s.host.Clients.Open.Load() < 7 })
	})
}
