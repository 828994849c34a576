package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/internal/simnet"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

// testbed runs whole nodes on real Raft and simulated time. A node's name is also its address.
type testbed struct {
	t *testing.T
	// files has the policy files that nodes start with.
	files map[string][]byte

	mu    sync.Mutex
	nodes map[string]*testNode
	// paths has the way from the first node to the second.
	paths map[[2]string]*simnet.Path
	// isolated has the nodes whose bytes are held back.
	isolated map[string]bool
}

type testNode struct {
	*Cluster
	listener *testListener
	testHost
	ready atomic.Bool
}

// testHost stands for a node's commands and its log, and keeps what it is given.
type testHost struct {
	mu        sync.Mutex
	logged    bytes.Buffer
	delivered []string
	// applied has the policy of each change.
	applied []string
}

func (*testHost) NewPeerExecutor() backend.Executor { return echo }

func (*testHost) SetLoading(bool) {}

func (n *testHost) Apply(change *backend.Change) backend.Outcome {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.applied = append(n.applied, change.Policy)
	return backend.Outcome{}
}

func (n *testHost) appliedSoFar() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.applied, " ")
}

func (n *testHost) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.Write(line)
}

func (n *testHost) hasLogged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.logged.String(), text)
}

func (n *testHost) Deliver(_, message []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delivered = append(n.delivered, string(message))
}

type testListener struct {
	net.Listener
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func (l *testListener) Close() error {
	l.close()
	return nil
}

func (l *testListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *testListener) serve(conn net.Conn) {
	select {
	case l.conns <- conn:
		<-l.open.Done()
	case <-l.open.Done():
	}
}

var founders = []string{"a", "b", "c"}

// inCluster runs a test once the nodes a, b and c have founded a cluster. The bubble fails it if a goroutine outlasts Stop.
func inCluster(t *testing.T, test func(*testing.T, *testbed)) {
	simnet.Simulate(t, func(t *testing.T) { inClusterOnRealTime(t, test) })
}

func inClusterOnRealTime(t *testing.T, test func(*testing.T, *testbed)) {
	b := &testbed{t: t, nodes: map[string]*testNode{}, paths: map[[2]string]*simnet.Path{}, isolated: map[string]bool{}}
	defer b.stopAll()
	for _, name := range founders {
		b.start(name, Config{Join: founders, Founders: len(founders)})
	}
	b.awaitHealthy(founders...)
	test(t, b)
}

func (b *testbed) stopAll() {
	for _, n := range b.nodes {
		n.close()
	}
	for _, path := range b.paths {
		path.Cut()
	}
}

func newStorage(name string) *Storage {
	log := raft.NewInmemStore()
	return &Storage{ID: NodeID(name), Log: log, Stable: log, Snapshots: raft.NewInmemSnapshotStore()}
}

// start fills in what config leaves out. The node has no keys.
func (b *testbed) start(name string, config Config) *testNode {
	n := &testNode{listener: &testListener{conns: make(chan net.Conn)}}
	n.listener.open, n.listener.close = context.WithCancel(context.Background())
	config.Store = engine.New(engine.Config{Clock: engine.SystemClock(), MaxMemory: 1 << 30})
	b.t.Cleanup(config.Store.Close)
	config.Decider = decide.New(config.Store)
	config.Listener = n.listener
	config.PeerAddress = name
	config.Log = slog.New(slog.NewTextHandler(n, nil))
	config.Dial = func(_ context.Context, address string) (net.Conn, error) { return b.dial(name, address) }
	if config.Storage == nil && config.Dir == "" {
		config.Storage = newStorage(name)
	}
	if config.Security.Secret == "" {
		config.Security = rpc.Security{Secret: "secret"}
	}
	n.Cluster = New(config)
	b.mu.Lock()
	b.nodes[name] = n
	b.mu.Unlock()
	n.CountEdges = func() int { return 1 }
	n.policyFile = b.files[name]
	if err := n.Start(&n.testHost, func() { n.ready.Store(true) }); err != nil {
		b.t.Fatal(err)
	}
	return n
}

// restart starts a stopped node again with its Raft state.
func (b *testbed) restart(name string) *testNode {
	old := b.nodes[name]
	return b.start(name, Config{Storage: old.Storage, Join: old.Join, Founders: old.Founders})
}

func (b *testbed) dial(from, to string) (net.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.nodes[to]
	if n == nil || n.listener.open.Err() != nil {
		return nil, errors.New("connection refused")
	}
	ends := [2]string{from, to}
	if b.paths[ends] == nil {
		b.paths[ends] = new(simnet.Path)
	}
	path := b.paths[ends]
	if b.isolated[from] || b.isolated[to] {
		path.Hold(simnet.ToServer, simnet.ToClient)
	}
	path.Listen(n.listener.serve)
	return path.Dial()
}

// isolate holds back all bytes to and from a node, until the function that it returns delivers them.
func (b *testbed) isolate(name string) (resume func()) {
	set := func(isolated bool, change func(*simnet.Path)) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.isolated[name] = isolated
		for ends, path := range b.paths {
			if slices.Contains(ends[:], name) {
				change(path)
			}
		}
	}
	set(true, func(p *simnet.Path) { p.Hold(simnet.ToServer, simnet.ToClient) })
	return func() { set(false, (*simnet.Path).Resume) }
}

// await fails the test unless holds comes true within half a minute. Meanwhile no shard may have two nodes that decide for it.
func (b *testbed) await(what string, holds func() bool) {
	b.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		deciding := map[string]engine.ShardSet{}
		for name, n := range b.nodes {
			if served := n.Store.Served(); n.Store.Serves(served, n.Store.Now()) {
				if deciding[n.Topology().Name]&served != 0 {
					b.t.Fatalf("%s decides for shards that another node does", name)
				}
				deciding[n.Topology().Name] |= served
			}
		}
		if time.Since(start) > 30*time.Second {
			for name, n := range b.nodes {
				b.t.Logf("%s: %+v", name, n.Members())
			}
			b.t.Fatalf("waited in vain until %s", what)
		}
	}
}

// awaitHealthy waits until those nodes, and no others, share all slots and their replicas.
func (b *testbed) awaitHealthy(names ...string) {
	b.t.Helper()
	b.await(fmt.Sprint(names, " are healthy"), func() bool {
		for _, name := range names {
			n, owned := b.nodes[name], engine.ShardSet(0)
			t := n.Topology()
			for _, other := range names {
				self := b.nodes[other].self
				if member := t.Node(self.ID); member == nil || member.Boot != self.Boot || member.Down || t.OwnedBy(self.ID) == 0 {
					return false
				}
				owned |= t.OwnedBy(self.ID)
			}
			if owned != engine.AllShards || !n.Ready() || !n.ready.Load() || t.Protected() != engine.AllShards || t.Moving() != 0 {
				return false
			}
		}
		return true
	})
}

// roles returns the founder that leads Raft, and the others.
func (b *testbed) roles() (leader string, followers []string) {
	leader = b.nodes["a"].leaderAddress()
	return leader, without(founders, leader)
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

// testKeys is enough for every node to own some.
const testKeys = 40

func (n *testNode) throttle(key int) (remaining int64, err error) {
	r := &decide.Request{At: n.Store.Now()}
	if err := r.Parse(bytes.Fields(fmt.Appendf(nil, "THROTTLE k%d 1000 1/h", key))); err != nil {
		return 0, err
	}
	r.LocateKeys(new(engine.NewKey(r.Terms[0].Key)))
	var d decide.Decision
	err = backend.Decide(n, r, &d)
	return d.Remaining, err
}

// charge takes a unit of each key through one node, expects that many to be used then, and lets the replicas catch up.
func (b *testbed) charge(through string, used int64) {
	b.t.Helper()
	for key := range testKeys {
		if remaining, err := b.nodes[through].throttle(key); err != nil || remaining != 1000-used {
			b.t.Fatalf("key %d through %s: %d are left, %v; want %d used", key, through, remaining, err, used)
		}
	}
	time.Sleep(100 * time.Millisecond)
}
