package edge

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/simnet"
	"limitd/replication/backend"
	"limitd/replication/remote"
)

// fleet is an upstream and its edges, on simulated time that starts at a midnight.
type fleet struct {
	*testing.T
	upstream node
	hub      *Hub
	edges    []*testEdge
}

// node decides calls.
type node struct {
	t       *testing.T
	store   *engine.Store
	decider backend.Decider
}

type testEdge struct {
	node
	*Edge
	path simnet.Path
}

func inFleet(t *testing.T, edges int, fallback Fallback, test func(*fleet)) {
	simnet.Simulate(t, func(t *testing.T) {
		f := &fleet{T: t}
		t.Cleanup(func() {
			for _, e := range f.edges {
				e.path.Cut()
				e.Stop()
			}
			time.Sleep(2 * time.Second)
			for _, e := range f.edges {
				e.store.Close()
			}
		})
		f.restartEmpty()
		for range edges {
			f.addEdge(fallback, true)
		}
		time.Sleep(time.Second) // for each to hear of the others
		test(f)
	})
}

func newStore() *engine.Store {
	return engine.New(engine.Config{Clock: engine.SystemClock(), MaxMemory: 1 << 30})
}

func newNode(t *testing.T, store *engine.Store) node {
	return node{t, store, remote.Local{Decider: decide.New(store)}}
}

func (f *fleet) restartEmpty() {
	f.upstream = newNode(f.T, newStore())
	f.restart()
}

// restart gives the upstream's data to another process.
func (f *fleet) restart() {
	f.upstream.store.Serve(0)
	f.upstream.store.Serve(engine.AllShards)
	f.hub = NewHub(HubConfig{
		Store: f.upstream.store, Decider: f.upstream.decider.(remote.Local).Decider,
		Ready: func() bool { return true }, Log: slog.New(slog.DiscardHandler),
	})
	f.each(f.reconnect)
}

func (f *fleet) reconnect(path *simnet.Path) {
	hub := f.hub
	path.Listen(func(conn net.Conn) {
		if _, err := io.ReadFull(conn, make([]byte, len(SyncCommand+"\r\n"))); err == nil {
			_, _ = io.WriteString(conn, "+OK\r\n")
			hub.Serve(conn, "", true)
		}
	})
}

func (f *fleet) addEdge(fallback Fallback, reachable bool) *testEdge {
	e := &testEdge{}
	store := newStore()
	e.Edge = New(Config{
		Store: store, Decider: decide.New(store), Addresses: []string{"upstream"}, Fallback: fallback, Log: slog.New(slog.DiscardHandler),
		Dial: func(context.Context, string) (net.Conn, error) { return e.path.Dial() },
	})
	e.node = (node{f.T, e.Store, e.Edge})
	if reachable {
		f.reconnect(&e.path)
	}
	f.must(e.Start(func([]byte) {}))
	f.edges = append(f.edges, e)
	return e
}

func (f *fleet) each(do func(*simnet.Path)) {
	for _, e := range f.edges {
		do(&e.path)
	}
}

func (f *fleet) kill() {
	f.each((*simnet.Path).Cut)
	synctest.Wait()
}

func (f *fleet) silence() { f.each(func(p *simnet.Path) { p.Hold(simnet.ToServer, simnet.ToClient) }) }

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) setPolicy(name, text string) {
	plan, err := policy.ParsePlan(text)
	f.must(err)
	f.must(f.upstream.store.Policies().Set(name, plan))
}

// settle waits as long as reports may take, and checks that nothing is left to do.
func (f *fleet) settle() {
	f.Helper()
	time.Sleep(5 * time.Second)
	for i, e := range f.edges {
		if s := e.Status(); s.State() != "up" || s.Unreported != 0 || s.HotLimits != 0 || e.memory.Load() != 0 || e.resyncs.Load() != 0 {
			f.Fatalf("edge %d has not settled: %+v, with %d bytes", i, s, e.memory.Load())
		}
	}
}

func (n node) request(call string) *decide.Request {
	r := &decide.Request{At: n.store.Now()}
	args := bytes.Fields([]byte(call))
	if string(args[0]) == "RELEASE" {
		r.SetRelease(args[1], args[2])
	} else if err := r.Parse(args); err != nil {
		n.t.Fatal(err)
	}
	r.LocateKeys(new(engine.NewKey(r.Terms[0].Key)))
	return r
}

func (n node) decide(call string) (d decide.Decision, err error) {
	err = backend.Decide(n.decider, n.request(call), &d)
	return d, err
}

// pipeline has calls decided together, none of which has been tried.
func (n node) pipeline(lines ...string) {
	var calls []*backend.Call
	for _, line := range lines {
		calls = append(calls, &backend.Call{Request: n.request(line), Decision: new(decide.Decision)})
	}
	n.decider.DecideAll(calls)
}

// expect checks how the reply starts.
func (n node) expect(call, want string) {
	n.t.Helper()
	d, err := n.decide(call)
	got := fmt.Sprint(d.Allowed, d.Limit, d.Remaining, d.Wait.CeilTo(limiter.Millisecond), d.Reset.CeilTo(limiter.Millisecond), d.Position)
	if err != nil {
		got = err.Error()
	}
	if !strings.HasPrefix(got+" ", want+" ") {
		n.t.Fatalf("%s: got %s, want %s", call, got, want)
	}
}

// admits makes a call that many times, and counts those that pass.
func (n node) admits(call string, times int) (passed int64) {
	n.t.Helper()
	for range times {
		d, err := n.decide(call)
		if err != nil {
			n.t.Errorf("%s: %v", call, err)
			break
		} else if d.Allowed {
			passed++
		}
	}
	return passed
}

func (f *fleet) admitsOnEach(call string, times int) (passed int64) {
	f.Helper()
	for _, e := range f.edges {
		passed += e.admits(call, times)
	}
	return passed
}

func (n node) used(call string) int64 {
	n.t.Helper()
	d, err := n.decide(call + " PEEK")
	if err != nil {
		n.t.Fatal(err)
	}
	return d.Limit - d.Remaining
}

// load makes calls on each edge at its rate a second, whether or not earlier ones have been answered.
func (f *fleet) load(call string, rates []int, d time.Duration) (calls, passed int64, longest time.Duration) {
	var all sync.WaitGroup
	var admitted atomic.Int64
	var mu sync.Mutex
	for i, rate := range rates {
		n := int64(rate) * int64(d) / int64(time.Second)
		calls += n
		all.Go(func() {
			for range n {
				all.Go(func() {
					start := time.Now()
					admitted.Add(f.edges[i].admits(call, 1))
					mu.Lock()
					defer mu.Unlock()
					longest = max(longest, time.Since(start))
				})
				time.Sleep(time.Second / time.Duration(rate))
			}
		})
	}
	all.Wait()
	return calls, admitted.Load(), longest
}

func (f *fleet) equal(what string, got, want int64) {
	f.Helper()
	if got != want {
		f.Fatalf("%s: got %d, want %d", what, got, want)
	}
}
