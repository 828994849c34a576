package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/internal/simnet"
)

const (
	methodEcho Method = iota + 1
	methodSleep
	methodData = 3 | Budgeted
)

func echo(request, answer []byte) ([]byte, error) { return append(answer, request...), nil }

// sleep takes a duration, and answers with it after that long.
func sleep(request, answer []byte) ([]byte, error) {
	d, err := time.ParseDuration(string(request))
	time.Sleep(d)
	return append(answer, request...), err
}

func newBudget(t *testing.T) *budget.Budget {
	store := engine.New(engine.Config{Clock: engine.SystemClock(), MaxMemory: 1 << 30, Available: 3 << 29})
	t.Cleanup(store.Close)
	return store.Budget()
}

// countingConn counts the writes.
type countingConn struct {
	net.Conn
	writes atomic.Int64
}

func (c *countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// pair is the two ends of a connection that buffers nothing. The test fails if either holds memory at its end.
type pair struct {
	client, server             *Conn
	clientSocket, serverSocket *countingConn
}

func inPair(t *testing.T, config Config, test func(*testing.T, pair)) {
	simnet.Simulate(t, func(t *testing.T) {
		near, far := net.Pipe()
		p := pair{clientSocket: &countingConn{Conn: near}, serverSocket: &countingConn{Conn: far}}
		config.Budget, config.Log = newBudget(t), slog.New(slog.DiscardHandler)
		p.client = New(t.Context(), p.clientSocket, Config{Budget: newBudget(t)})
		p.server = New(t.Context(), p.serverSocket, config)
		test(t, p)
		for _, c := range []*Conn{p.client, p.server} {
			c.Close()
			<-c.Done()
			if held := c.config.Budget.Total(); held != 0 {
				t.Errorf("%d bytes stay held", held)
			}
		}
	})
}

func serving(mode Mode) Config {
	return Config{Handlers: map[Method]Handler{
		methodEcho: {Mode: mode, Serve: echo}, methodSleep: {Mode: mode, Serve: sleep}, methodData: {Mode: mode, Serve: echo},
	}}
}

func expect(t *testing.T, call *Call, want string) {
	t.Helper()
	defer call.Release()
	if err := call.Result(time.Minute); err != nil || string(call.Answer) != want {
		t.Errorf("got %.40q, %v; want %.40q", call.Answer, err, want)
	}
}

func TestEveryCallerGetsItsOwnAnswerAtAnySize(t *testing.T) {
	for _, mode := range []Mode{Concurrent, Quick, Ordered} {
		inPair(t, serving(mode), func(t *testing.T, p pair) {
			var callers sync.WaitGroup
			for i, size := range slices.Repeat([]int{0, 1, 100, readBufferSize, Small, Small + 1, transferStep + 1}, 3) {
				callers.Go(func() {
					request := bytes.Repeat([]byte{byte(i)}, size)
					expect(t, p.client.Start(methodEcho, request), string(request))
					expect(t, p.client.StartLarge(methodData, request[:size/2], request[size/2:]), string(request))
				})
			}
			callers.Wait()
		})
	}
}

func TestCallsThatPileUpShareTheirWrites(t *testing.T) {
	inPair(t, serving(Quick), func(t *testing.T, p pair) {
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { expect(t, p.client.Start(methodEcho, []byte("x")), "x") })
		}
		callers.Wait()
		if requests, answers := p.clientSocket.writes.Load(), p.serverSocket.writes.Load(); requests > 20 || answers > requests {
			t.Errorf("100 calls took %d and %d writes", requests, answers)
		}
	})
}

func TestASlowCallDelaysOnlyOrderedOnes(t *testing.T) {
	for mode, want := range map[Mode]time.Duration{Concurrent: 0, Quick: quickTime, Ordered: 3 * time.Second} {
		inPair(t, serving(mode), func(t *testing.T, p pair) {
			for range 2 {
				start := time.Now()
				slow := []*Call{p.client.Start(methodSleep, []byte("1s")), p.client.Start(methodSleep, []byte("2s"))}
				expect(t, p.client.Start(methodEcho, []byte("x")), "x")
				if took := time.Since(start); took != want {
					t.Errorf("mode %d: a call took %s, want %s", mode, took, want)
				}
				expect(t, slow[0], "1s")
				expect(t, slow[1], "2s")
				synctest.Wait()
			}
		})
	}
}

func TestConcurrencyIsBounded(t *testing.T) {
	config := serving(Concurrent)
	config.MaxConcurrent = 3
	inPair(t, config, func(t *testing.T, p pair) {
		start := time.Now()
		var calls []*Call
		for range 10 {
			calls = append(calls, p.client.Start(methodSleep, []byte("1s")))
		}
		for _, call := range calls {
			expect(t, call, "1s")
		}
		if took := time.Since(start); took != 4*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}

func TestALateAnswerGoesToItsOwnCallOrNone(t *testing.T) {
	inPair(t, serving(Concurrent), func(t *testing.T, p pair) {
		late := p.client.Start(methodSleep, []byte("1s"))
		p.client.Start(methodSleep, []byte("2s")).Release()
		p.client.Start(methodData, make([]byte, 1<<20)).Release()
		if late.Wait(time.Millisecond, nil) {
			t.Error("the call has ended early")
		}
		expect(t, p.client.Start(methodSleep, []byte("3s")), "3s")
		expect(t, late, "1s")
	})
}

func TestATimeoutClosesOnlyASilentConnection(t *testing.T) {
	inPair(t, serving(Concurrent), func(t *testing.T, p pair) {
		call := p.client.Start(methodSleep, []byte("2s"))
		expect(t, p.client.Start(methodEcho), "")
		if err := call.Result(time.Second); !errors.Is(err, ErrTimeout) || p.client.Err() != nil {
			t.Errorf("got %v, and the connection has %v", err, p.client.Err())
		}
		expect(t, call, "2s")
		if err := p.client.Start(methodSleep, []byte("2s")).Result(time.Second); !errors.Is(err, ErrTimeout) || p.client.Err() == nil {
			t.Errorf("got %v, and the connection stays open", err)
		}
	})
}

func TestOnlyACallThatWasNotWrittenWholeIsNotSent(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		near, far := net.Pipe()
		client := New(t.Context(), near, Config{})
		calls := []*Call{client.Start(methodEcho, []byte("whole")), client.Start(methodEcho, []byte("short"))}
		if _, err := io.ReadFull(far, make([]byte, 2*(headerSize+5)-1)); err != nil {
			t.Fatal(err)
		}
		far.Close()
		<-client.Done()
		refused := Dial(t.Context(), func(context.Context) (net.Conn, error) { return nil, io.ErrNoProgress }, Config{})
		calls = append(calls, client.Start(methodEcho), refused.Start(methodEcho), refused.StartLarge(methodEcho, make([]byte, 1<<20)))
		for i, call := range calls {
			if err := call.Result(0); err == nil || errors.Is(err, ErrNotSent) != (i > 0) {
				t.Errorf("call %d: got %v", i, err)
			}
		}
	})
}

func TestAFailingHandlerFailsItsCallAloneUnlessItIsOrdered(t *testing.T) {
	for _, mode := range []Mode{Concurrent, Quick, Ordered} {
		for want, serve := range map[string]func(_, _ []byte) ([]byte, error){
			"invalid duration": sleep,
			"internal fault":   func(request, _ []byte) ([]byte, error) { return request[:1<<30], nil },
		} {
			config := serving(mode)
			config.Handlers[methodSleep] = Handler{Mode: mode, Serve: serve}
			inPair(t, config, func(t *testing.T, p pair) {
				failing, next := p.client.Start(methodSleep), p.client.Start(methodEcho)
				err, nextErr := failing.Result(0), next.Result(0)
				if mode == Ordered {
					err = p.server.Err()
				}
				if !strings.Contains(fmt.Sprint(err), want) || (nextErr != nil) != (mode == Ordered) {
					t.Errorf("mode %d: got %v, and then %v", mode, err, nextErr)
				}
			})
		}
	}
}

// crowdOut leaves no room for large messages, until the function that it returns is called.
func crowdOut(c *Conn) (relent func()) {
	synctest.Wait() // for earlier messages to be released
	all := int(c.config.Budget.Room(budget.Work))
	c.config.Budget.Add(budget.Work, all)
	return func() { c.config.Budget.Add(budget.Work, -all) }
}

func TestAMessageWithoutRoomFailsAlone(t *testing.T) {
	inPair(t, serving(Quick), func(t *testing.T, p pair) {
		large := make([]byte, 1<<20)
		relent := crowdOut(p.server)
		if err := p.client.StartLarge(methodData, large).Result(0); !errors.Is(err, ErrNoRoom) {
			t.Errorf("got %v", err)
		}
		expect(t, p.client.Start(methodData, large[:Small]), string(large[:Small]))
		expect(t, p.client.Start(methodEcho, large), string(large))
		relent()
		defer crowdOut(p.client)()
		call := p.client.StartLarge(methodData, large)
		if err := call.Result(0); err != nil || len(call.Answer) != Small || call.Dropped != len(large)-Small {
			t.Errorf("got %d bytes and not %d, %v", len(call.Answer), call.Dropped, err)
		}
		expect(t, p.client.Start(methodData, []byte("x")), "x")
	})
}

func TestAPeerThatDoesNotReadIsNotServedWithoutBoundAndIsGivenUp(t *testing.T) {
	for _, size := range []int{Small / 2, 1 << 20} {
		simnet.Simulate(t, func(t *testing.T) {
			near, far := net.Pipe()
			var made atomic.Int64
			serve := func(_, _ []byte) ([]byte, error) {
				made.Add(int64(size))
				return make([]byte, size), nil
			}
			server := New(t.Context(), far, Config{
				Handlers: map[Method]Handler{methodData: {Mode: Quick, Serve: serve}}, WriteTimeout: time.Second, Budget: newBudget(t),
			})
			for id, err := uint64(1), error(nil); err == nil; id++ {
				_, err = near.Write(appendHeader(nil, id, methodData, nil))
			}
			<-server.Done()
			if made.Load() > fullQueue+int64(4*size) || server.config.Budget.Total() != 0 {
				t.Errorf("%d bytes of answers were made, and %d stay held", made.Load(), server.config.Budget.Total())
			}
		})
	}
}

func TestShutdownAnswersWhatHasBeenRead(t *testing.T) {
	inPair(t, serving(Concurrent), func(t *testing.T, p pair) {
		call := p.client.Start(methodSleep, []byte("1s"))
		synctest.Wait()
		p.server.Shutdown()
		later := p.client.Start(methodEcho)
		expect(t, call, "1s")
		<-p.server.Done()
		if later.Result(0) == nil {
			t.Error("a later call was served")
		}
	})
}

func TestASilentPeerIsGivenUpButNotForAHandlersOwnTime(t *testing.T) {
	config := serving(Ordered)
	config.ReadTimeout = time.Second
	inPair(t, config, func(t *testing.T, p pair) {
		expect(t, p.client.Start(methodSleep, []byte("5s")), "5s")
		start := time.Now()
		<-p.server.Done()
		if took := time.Since(start); took < time.Second || took > 2*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}

// scripted is a connection whose other side has said all that it will.
type scripted struct {
	net.Conn
	said  io.Reader
	heard bytes.Buffer
}

func (s *scripted) Read(b []byte) (int, error)  { return s.said.Read(b) }
func (s *scripted) Write(b []byte) (int, error) { return s.heard.Write(b) }
func (*scripted) SetDeadline(time.Time) error   { return nil }
func (*scripted) Close() error                  { return nil }

func TestNodesOfDifferentProtocolsRefuseEachOther(t *testing.T) {
	first := slices.Concat([]byte("limitd\x00\x01\x02"), make([]byte, nonceSize))
	caller, callee := &scripted{said: bytes.NewReader(first)}, &scripted{said: bytes.NewReader(first)}
	_, err := Security{}.Accept(callee)
	for conn, err := range map[*scripted]error{callee: err, caller: Security{}.introduce(caller, Target{})} {
		// The other node needs the greeting to report the mismatch too.
		if sent := conn.heard.Bytes(); !errors.Is(err, ErrProtocol) || len(sent) != len(first) || !bytes.HasPrefix(sent, []byte("limitd\x00\x02")) {
			t.Errorf("got %v after sending %q", err, sent)
		}
	}
}

// Nothing that is said without the secret passes for a node, or gets a proof from one that answers.
func FuzzHandshake(f *testing.F) {
	const greetingSize = len(magic) + 3 + nonceSize
	f.Add(slices.Concat([]byte(magic+"\x00\x02\x02"), make([]byte, nonceSize+32)))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: limitd\r\n\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		security, conn := Security{Secret: "secret"}, &scripted{said: bytes.NewReader(said)}
		if _, err := security.Accept(conn); err == nil || len(bytes.Trim(conn.heard.Bytes()[greetingSize:], "\x00")) > 0 {
			t.Fatalf("a caller without the secret got %q, %v", conn.heard.Bytes(), err)
		}
		if security.introduce(&scripted{said: bytes.NewReader(said)}, Target{}) == nil {
			t.Fatal("a callee without the secret has passed")
		}
	})
}

// Each message that is served is one that Send frames in just that way.
func FuzzMessages(f *testing.F) {
	frame := func(id uint64, method Method, body []byte) []byte {
		return append(appendHeader(nil, id, method, [][]byte{body}), body...)
	}
	whole := frame(oneWay, methodEcho, []byte("body"))
	f.Add(slices.Concat(whole, whole, frame(7, answered, nil)))
	f.Add(slices.Concat(whole[:headerSize], []byte("bodY")))
	f.Add(frame(1, 99, nil))
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00\x01short"))
	f.Fuzz(func(t *testing.T, said []byte) {
		rest := said
		serve := func(request, _ []byte) ([]byte, error) {
			want := frame(binary.BigEndian.Uint64(rest[8:]), methodEcho, request)
			var found bool
			if rest, found = bytes.CutPrefix(rest, want); !found {
				t.Errorf("%q was served", request)
			}
			return nil, nil
		}
		config := Config{Handlers: map[Method]Handler{methodEcho: {Mode: Ordered, Serve: serve}}, Budget: newBudget(t)}
		<-New(t.Context(), &scripted{said: bytes.NewReader(said)}, config).Done()
	})
}
