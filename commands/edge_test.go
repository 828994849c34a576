package commands_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/engine/budget"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/internal/simnet"
	"limitd/replication/edge"
	"limitd/replication/rpc"
	"limitd/server/node"
)

// testEdge is an edge on the clock of its upstream. It must be made under simnet.Simulate.
type testEdge struct {
	*testHost
	upstream *testHost
	path     simnet.Path
}

func newTestEdge(t *testing.T, upstream *testHost, secret string, admin bool) (*testEdge, error) {
	e := &testEdge{testHost: &testHost{t: t, clock: upstream.clock}, upstream: upstream}
	e.path.Listen(func(conn net.Conn) {
		line, err := bufio.NewReader(conn).ReadString('\n')
		if err != nil {
			return
		}
		c := upstream.connect()
		c.batch.Add(bytes.Fields([]byte(line)))
		c.Run(&c.batch)
		c.Close()
		if c.TakeOver() != nil {
			_, _ = conn.Write(c.batch.Out.Buf)
			c.TakeOver()(conn)
		}
	})
	if _, err := upstream.Backend.EdgeServer(); err != nil {
		hub := edge.NewHub(edge.HubConfig{
			Store: upstream.Store, Decider: upstream.Decider, Ready: upstream.Ready, Log: upstream.Log,
			NewExecutor: func() edge.Executor { return upstream.NewEdgeExecutor() },
		})
		upstream.Backend = edge.Upstream{Backend: upstream.Backend, Hub: hub}
	}
	store := engine.New(engine.Config{Clock: e.clock, MaxMemory: 1 << 30})
	e.Host = commandstest.NewHost(&node.Node{Store: store}, commands.Config{})
	e.Backend = edge.Backend{Edge: edge.New(edge.Config{
		Store: store, Decider: e.Decider, Addresses: []string{"upstream"}, Security: rpc.Security{Secret: secret}, Admin: admin, Log: e.Log,
		Dial: func(context.Context, string) (net.Conn, error) { return e.path.Dial() },
	})}
	t.Cleanup(func() {
		_ = e.Backend.Stop(e.path.Cut)
		time.Sleep(2 * time.Second)
		store.Close()
	})
	return e, e.Backend.Start(e.Host, func() {})
}

func throughEdge(t *testing.T, test func(*testing.T, *testEdge)) {
	simnet.Simulate(t, func(t *testing.T) {
		e, err := newTestEdge(t, newTestHost(t, node.Passwords{}), "", false)
		if err != nil {
			t.Fatal(err)
		}
		test(t, e)
	})
}

// pipeline runs commands as one batch, and returns their replies.
func (c *testClient) pipeline(lines ...string) string {
	for _, line := range lines[:len(lines)-1] {
		c.batch.Add(splitLine(c.t, line))
	}
	var replies []string
	for _, reply := range c.send(splitLine(c.t, lines[len(lines)-1])) {
		replies = append(replies, reply.String())
	}
	return strings.Join(replies, "; ")
}

func TestAnEdgeRepliesAsItsUpstreamWould(t *testing.T) {
	for _, commands := range []string{
		"THROTTLE a 2 1/m; SLIDE b 1 1m; PING; THROTTLE a 2 1/m; THROTTLE a 2 x; CL.THROTTLE a 1 1 60; THROTTLE a 2 1/m CLEAR; THROTTLE a 2 1/m",
		"WINDOW a 1 1h; INSPECT a; DEL a b; WINDOW a 1 1h; SET a 1; WINDOW a 1 1h; INCR a; ECHO x; TYPE a; DBSIZE; KEYS *; FLUSHALL; EXISTS a",
		"ACQUIRE a 1 1m ID x; ACQUIRE a 1 1m ID y; RELEASE a x; RELEASE a x; ACQUIRE a 1 1m ID y; SET s 1; RELEASE s x; LEAK q 2 1; LEAK q 2 1",
		"LEAK a 5 1 AND WINDOW b 1 day TZ Asia/Tokyo ID x; LEAK a 5 1 AND WINDOW b 1 day TZ Asia/Tokyo ID x; WINDOW b 1 day TZ Asia/Tokyo AND LEAK a 5 1; SLIDE a 1 1 AND SLIDE a 1 1",
		"LIMIT a api; POLICY SET api WINDOW 1 1h; LIMIT a api; LIMIT a api; POLICY MODE api off; LIMIT a api; POLICY MODE api enforce; LIMIT a api; POLICY GET api",
		"CONFIG SET mode off; WINDOW a 0 1; CONFIG GET mode; CONFIG SET mode enforce; WINDOW a 0 1",
		"SELECT 3; SET a 1; THROTTLE b 1 1; SELECT 0; GET a; THROTTLE b 1 1; HELLO 3 x; HSET h f 1; HGETALL h",
		"MULTI; INCR a; THROTTLE b 1 1; PING; EXEC; MULTI; INCR a; EXEC; MULTI; PING; EXEC; MULTI; INCR; EXEC; MULTI; INCR a; DISCARD; GET a",
		"WATCH a b; INCR b; MULTI; INCR a; EXEC; WATCH a b; MULTI; INCR a; EXEC",
		`EVAL "return redis.call('THROTTLE', KEYS[1], 1, 1)" 1 a; THROTTLE a 1 1; SCRIPT LOAD "return 1"; EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0; EVAL x 0`,
	} {
		throughEdge(t, func(t *testing.T, e *testEdge) {
			lines := strings.Split(commands, "; ")
			want := newTestHost(t, node.Passwords{}).connect().pipeline(lines...)
			if got := e.connect().pipeline(lines...); got != want {
				t.Errorf("%s\n got: %s\nwant: %s", commands, got, want)
			}
		})
	}
}

func TestAPipelineThroughAnEdgeTakesOneTrip(t *testing.T) {
	throughEdge(t, func(t *testing.T, e *testEdge) {
		e.path.SetDelay(time.Millisecond)
		for _, form := range []string{"SLIDE k%d 5 1m", "INCR n%d", "RELEASE k%d x"} {
			var lines []string
			for i := range commands.MaxBatch {
				lines = append(lines, fmt.Sprintf(form, i))
			}
			start := time.Now()
			e.connect().pipeline(lines...)
			if time.Since(start) != 2*time.Millisecond {
				t.Errorf("%s took %s", form, time.Since(start))
			}
		}
	})
}

func TestAnEdgeKnowsWhatItsClientsHaveDeleted(t *testing.T) {
	for _, deletion := range []string{"DEL x k", "UNLINK k", "RENAME k x", "FLUSHDB", "FLUSHALL", "MULTI; DEL k; EXEC"} {
		throughEdge(t, func(t *testing.T, e *testEdge) {
			c := e.connect()
			for range 40 {
				c.do("WINDOW k 1 1h")
			}
			c.pipeline(strings.Split(deletion, "; ")...)
			c.expect("WINDOW k 1 1h", "[1 1 0 0 3600000]")
		})
	}
}

func TestWhatNeedsTheUpstreamSaysSo(t *testing.T) {
	throughEdge(t, func(t *testing.T, e *testEdge) {
		c := e.connect()
		c.expect("WINDOW k 1 1h", "[1 1 0 0 3600000]")
		e.path.Hold(simnet.ToClient)
		start := time.Now()
		c.expect("INCR n", "(error) UNCERTAIN the upstream did not answer...")
		if time.Since(start) > 250*time.Millisecond {
			t.Errorf("that took %s", time.Since(start))
		}
		start = time.Now()
		for _, command := range []string{"GET n", "DEL k", "INSPECT k", "EVAL return 0", "POLICY SET api WINDOW 1 1", "WATCH n", "PUBLISH a b"} {
			c.expect(command, "(error) UPSTREAMDOWN this edge has no upstream just now, and the call needs one")
		}
		c.expect("WINDOW k 1 1h", "[0 1 0 3600000 3600000]")
		c.expect("PING", "PONG")
		c.expect("INFO edge", "...upstream_status:down...upstream_down:local...edge_answers_fallback:1...")
		if time.Since(start) > 0 {
			t.Errorf("later calls waited %s", time.Since(start))
		}
	})
}

func TestMessagesReachAnEdgesSubscribers(t *testing.T) {
	throughEdge(t, func(t *testing.T, e *testEdge) {
		subscriber := e.connect()
		subscriber.do("SUBSCRIBE news")
		for _, publisher := range []*testClient{e.connect(), e.upstream.connect()} {
			publisher.do("PUBLISH news hello")
			synctest.Wait()
			var out resp.Writer
			subscriber.TakeMessages(&out)
			if got, err := resptest.Read(bufio.NewReader(bytes.NewReader(out.Buf))); err != nil || got.String() != `["message" "news" "hello"]` {
				t.Errorf("got %s, %v", got, err)
			}
		}
	})
}

func TestAnEdgeHasTheRightsOfThePasswordThatItProves(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		upstream := newTestHost(t, node.Passwords{User: "user", Admin: "admin"})
		for _, admin := range []bool{false, true} {
			if _, err := newTestEdge(t, upstream, map[bool]string{false: "admin", true: "user"}[admin], admin); err == nil || !strings.Contains(err.Error(), "another password") {
				t.Fatalf("got %v", err)
			}
			e, err := newTestEdge(t, upstream, map[bool]string{false: "user", true: "admin"}[admin], admin)
			if err != nil {
				t.Fatal(err)
			}
			e.connect().expect("SLIDE k 5 1m", "[1 ...")
			e.connect().expect("FLUSHALL", map[bool]string{false: "(error) NOPERM...", true: "OK"}[admin])
		}
	})
}

func TestAnUpstreamRunsOnlyWhatAnEdgeForwards(t *testing.T) {
	upstream := newTestHost(t, node.Passwords{})
	execute := upstream.NewEdgeExecutor()
	for _, commands := range []string{"SUBSCRIBE a", "AUTH x", "SHUTDOWN", "EDGESYNC", "MULTI; QUIT", "MULTI; SELECT 1", "CONFIG SET mode off maxclients 1"} {
		request := forwarded(strings.Split(commands, "; ")...)
		if reply := execute(request, nil, true); !bytes.HasPrefix(reply, []byte("-ERR")) {
			t.Errorf("%s: got %q", commands, reply)
		}
	}
}

func TestATransactionOfLimitsOutlastsTheUpstream(t *testing.T) {
	throughEdge(t, func(t *testing.T, e *testEdge) {
		e.path.Cut()
		synctest.Wait()
		for commands, want := range map[string]string{
			"MULTI; WINDOW a 1 1h; WINDOW a 1 1h; RELEASE b x; EXEC; PING": "...; [[1 1 0 0 3600000] [0 1 0 3600000 3600000] 0]; PONG",
			"MULTI; WINDOW c 1 1h; INCR n; EXEC; PING":                     "...; (error) UPSTREAMDOWN ...; PONG",
		} {
			if got := e.connect().pipeline(strings.Split(commands, "; ")...); !matchesReply(want, got) {
				t.Errorf("%s: got %s", commands, got)
			}
		}
	})
}

func TestLargeRepliesReachAnEdgeInSeveralAnswers(t *testing.T) {
	throughEdge(t, func(t *testing.T, e *testEdge) {
		c := e.connect()
		c.send([][]byte{[]byte("SET"), []byte("large"), bytes.Repeat([]byte("x"), 200<<10)})
		got := c.pipeline("GET large", "INCR n", "GET large", "GET large", "INCR n")
		if short := strings.ReplaceAll(got, strings.Repeat("x", 200<<10), "x"); short != `"x"; 1; "x"; "x"; 2` || cap(c.batch.Out.Buf) > 300<<10 {
			t.Errorf("got %.100s, in a buffer of %d", short, cap(c.batch.Out.Buf))
		}
	})
}

func TestWhatIsTooLargeToPassAnEdgeFailsAlone(t *testing.T) {
	large := strings.Repeat("x", 200<<10)
	crowdOut := func(h *testHost) (relent func()) {
		b := h.Store.Budget()
		all := int(b.Room(budget.Work))
		b.Add(budget.Work, all)
		return func() { b.Add(budget.Work, -all) }
	}
	throughEdge(t, func(t *testing.T, e *testEdge) {
		c := e.connect()
		c.sendWords("SET", "large", large)
		relent := crowdOut(e.testHost)
		want := "1; (error) OOM ...so large a reply; 2; (error) UNCERTAIN the command has run...; 0"
		if got := c.pipeline("INCR n", "GET large", "INCR n", "GETDEL large", "EXISTS large"); !matchesReply(want, got) {
			t.Errorf("got %.300s", got)
		}
		relent()
		for _, crowded := range []*testHost{e.testHost, e.upstream} {
			relent := crowdOut(crowded)
			c.batch.Add(splitLine(t, "SET a 1"))
			c.batch.Add([][]byte{[]byte("SET"), []byte("large"), []byte(large)})
			if got := c.pipeline("EXISTS a large"); !matchesReply("OK; (error) OOM ...so large a command; 1", got) {
				t.Errorf("got %.300s", got)
			}
			relent()
		}
		c.sendWords("SET", "large", large)
		c.do("GET large")
		synctest.Wait()
		if held := e.Store.Budget().Total() + e.upstream.Store.Budget().Total(); held != 0 {
			t.Errorf("%d bytes stay held", held)
		}
	})
}
