package app_test

// The harness runs whole nodes in one process, on a simulated clock, network and disk. Use it inside simnet.Simulate:
//
//	w := newWorld(t, simnet.NewNetwork(0, 0))
//	nodes := w.startCluster(3)
//	edge := w.startEdge(nodes...)
//	reply := w.connect(edge).must("THROTTLE", "k", "10", "1")
//
// Everything stops when the test ends.

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/valyala/fasthttp"

	"limitd/cmd/limitd/app"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/fakeclock"
	"limitd/internal/simnet"
	"limitd/replication/cluster"
	"limitd/replication/edge"
	"limitd/server/web"
)

const (
	respPort, httpPort, peerPort = 6379, 8080, 7379
	snapshotInterval             = 500 * time.Millisecond
	// clientHost is where connect and httpClient dial from.
	clientHost = "client"
	// hangTimeout is far longer than anything takes in a healthy deployment.
	hangTimeout = 30 * time.Second
)

// fasthttp starts a goroutine for the Date header at its first reply, and never ends it. So that must happen outside any bubble.
var _ = new(fasthttp.ResponseHeader).Header()

// world is a network and the nodes on it.
type world struct {
	t       *testing.T
	network *simnet.Network
	clients *simnet.Process
	began   time.Time
	// configure, if not nil, may change a node's Config each time before it starts.
	configure func(*node, *app.Config)
	// log, if not nil, gets what the nodes log.
	log func(*node, slog.Record)
	// running counts the processes, also those that have crashed and are still winding down.
	running sync.WaitGroup

	mu    sync.Mutex
	nodes []*node
}

func newWorld(t *testing.T, network *simnet.Network) *world {
	w := &world{t: t, network: network, clients: network.NewProcess(clientHost), began: time.Now()}
	t.Cleanup(func() {
		w.clients.Kill()
		for _, n := range w.allNodes() {
			n.kill()
		}
		w.running.Wait()
		// A bubble must end with no goroutine left, and some wait for a short timer before they end.
		time.Sleep(hangTimeout)
	})
	return w
}

// now returns the time since the world began.
func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) allNodes() []*node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

// eventually says whether a condition comes to hold within hangTimeout.
func eventually(holds func() bool) bool {
	for start := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > hangTimeout {
			return false
		}
	}
	return true
}

// node is a machine with its settings and its disk, which outlast its processes.
type node struct {
	world *world
	name  string
	// disk is nil without a data directory.
	disk *vfs.MemFS
	// A cluster node has storage and join, an edge has upstream, and a replica has primary.
	storage  *cluster.Storage
	join     []string
	founders int
	upstream []string
	primary  string
	// process is nil while none runs.
	process atomic.Pointer[process]
}

// process is one run of limitd.
type process struct {
	*app.App
	sockets   *simnet.Process
	terminate context.CancelFunc
	killed    atomic.Bool
	exited    chan struct{}
}

// newNode names a machine by its kind and a number, as in edge2.
func (w *world) newNode(kind string) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	number := 1
	for _, other := range w.nodes {
		if strings.HasPrefix(other.name, kind) {
			number++
		}
	}
	n := &node{world: w, name: fmt.Sprint(kind, number)}
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) String() string          { return n.name }
func (n *node) address(port int) string { return fmt.Sprint(n.name, ":", port) }
func (n *node) isEdge() bool            { return n.upstream != nil }

func addresses(nodes []*node, port int) (all []string) {
	for _, n := range nodes {
		all = append(all, n.address(port))
	}
	return all
}

// startSingle starts a single server with a data directory.
func (w *world) startSingle() *node {
	n := w.newNode("single")
	n.disk = vfs.NewCrashableMem()
	n.start()
	w.await(n, "loading:0", "INFO", "persistence")
	return n
}

// startReplica returns once the replica has its copy.
func (w *world) startReplica(primary *node) *node {
	n := w.newNode("replica")
	n.disk = vfs.NewCrashableMem()
	n.primary = primary.address(respPort)
	n.start()
	w.await(n, "master_link_status:up", "INFO", "replication")
	return n
}

// startCluster returns once every node finds the cluster ok.
func (w *world) startCluster(size int) []*node {
	var nodes []*node
	for range size {
		nodes = append(nodes, w.newClusterNode())
	}
	for _, n := range nodes {
		n.join = addresses(nodes, peerPort)
		n.founders = size
		n.start()
		// The timers of two nodes should not fire at the same instants.
		time.Sleep(1234567 * time.Nanosecond)
	}
	for _, n := range nodes {
		w.await(n, healthy, "CLUSTER", "HEALTH")
	}
	return nodes
}

// healthy is what CLUSTER HEALTH says of a cluster at rest.
const healthy = "ok: of 16384 slots, 16384 decide, 16384 have a current replica and 0 are moving"

func (w *world) newClusterNode() *node {
	n := w.newNode("node")
	n.disk = vfs.NewCrashableMem()
	log := raft.NewInmemStore()
	id := cluster.NodeID(fmt.Sprintf("%040x", n.name))
	n.storage = &cluster.Storage{ID: id, Log: log, Stable: log, Snapshots: raft.NewInmemSnapshotStore()}
	return n
}

// startEdge returns once the edge has reached its upstream.
func (w *world) startEdge(upstream ...*node) *node {
	n := w.newNode("edge")
	n.upstream = addresses(upstream, respPort)
	n.start()
	w.await(n, "upstream_status:up", "INFO", "edge")
	return n
}

// await repeats a command until its reply contains a text. It ends the test if that never happens.
func (w *world) await(n *node, text string, command ...string) {
	w.t.Helper()
	c := w.connect(n)
	defer c.hangUp()
	var last string
	found := eventually(func() bool {
		reply, err := c.do(command...)
		last = fmt.Sprint(reply, err)
		return strings.Contains(last, text)
	})
	if !found {
		w.t.Fatalf("%s on %s never says %q, but: %s", command, n, text, last)
	}
}

// owner returns the node that decides for a key just now, or nil. It is never an edge.
func (w *world) owner(key string) *node {
	for _, n := range w.allNodes() {
		if p := n.process.Load(); p != nil && !n.isEdge() && p.deciding()&shardOf(key) != 0 {
			return n
		}
	}
	return nil
}

func shardOf(key string) engine.ShardSet {
	located := engine.NewKey([]byte(key))
	return located.Shards()
}

// deciding returns the shards for which the process decides just now.
func (p *process) deciding() engine.ShardSet {
	served := p.Store.Served()
	if !p.Store.Serves(served, p.Store.Now()) {
		return 0
	}
	return served
}

// httpClient returns a client for the URLs that node.url gives.
func (w *world) httpClient() *http.Client {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return w.clients.Dial(ctx, address) }
	return &http.Client{Timeout: hangTimeout, Transport: &http.Transport{DialContext: dial}}
}

func (n *node) url(path string) string { return "http://" + n.address(httpPort) + path }

// clock is a machine's clock. Both of its times follow the bubble's, each from an origin of its own.
type clock struct {
	world                  *world
	monoOrigin, wallOrigin time.Time
}

func (c clock) Read() (mono, wall limiter.Micros) {
	passed := c.world.now()
	return limiter.Micros(c.monoOrigin.Add(passed).UnixMicro()), limiter.Micros(c.wallOrigin.Add(passed).UnixMicro())
}

func (n *node) config(sockets *simnet.Process) app.Config {
	config := app.Config{
		Engine:  engine.Config{Clock: clock{n.world, fakeclock.Start, fakeclock.Start}, MaxMemory: 64 << 20},
		Version: "test", Log: slog.New(logHandler{n, sockets}),
		RESP: sockets.Listen(respPort), Port: respPort, MaxClients: 1000, ClientCeiling: 1000,
		HTTP: sockets.Listen(httpPort), Web: web.Options{MaxClients: 1000},
		Primary: n.primary, DialPrimary: sockets.Dial,
	}
	if n.disk != nil {
		config.Snapshots.FS = n.disk
		config.Snapshots.Path = "/data"
		config.Snapshots.Interval = snapshotInterval
	}
	if n.storage != nil {
		config.Cluster = &cluster.Config{
			Storage: n.storage, Dial: sockets.Dial, Listener: sockets.Listen(peerPort), Join: n.join, Founders: n.founders,
			PeerAddress: n.address(peerPort), ClientAddress: n.address(respPort),
		}
	}
	if n.isEdge() {
		config.Edge = &edge.Config{Addresses: n.upstream, Dial: sockets.Dial}
	}
	if n.world.configure != nil {
		n.world.configure(n, &config)
	}
	return config
}

// start runs limitd on the node. It does not wait for it to be ready.
func (n *node) start() {
	w := n.world
	ctx, terminate := context.WithCancel(context.Background())
	p := &process{sockets: w.network.NewProcess(n.name), terminate: terminate, exited: make(chan struct{})}
	var err error
	p.App, err = app.New(ctx, n.config(p.sockets))
	if err != nil {
		w.t.Errorf("%s cannot start: %v", n, err)
		p.sockets.Kill()
		return
	}
	n.process.Store(p)
	w.running.Go(func() {
		err := p.Run()
		if err != nil && !p.killed.Load() {
			w.t.Errorf("%s has exited: %v", n, err)
		}
		p.sockets.Kill()
		n.process.CompareAndSwap(p, nil)
		p.Close()
		close(p.exited)
	})
}

// stop is SIGTERM. It returns once the process has exited.
func (n *node) stop() {
	if p := n.process.Load(); p != nil {
		p.terminate()
		<-p.exited
	}
}

// kill cuts the process off from the network. A goroutine cannot be killed, so it then stops in its own time, unseen.
func (n *node) kill() {
	if p := n.process.Swap(nil); p != nil {
		p.killed.Store(true)
		p.sockets.Kill()
		p.terminate()
	}
}

// crash is kill -9, and loses what was not synced to the disk. The node keeps a copy of the disk as it is now, and the dying
// process goes on with the original.
func (n *node) crash() {
	if n.disk != nil {
		n.disk = n.disk.CrashClone(vfs.CrashCloneCfg{})
	}
	if n.storage != nil {
		n.storage = n.copyStorage()
	}
	n.kill()
}

// copyStorage copies all of Raft's state, since Raft syncs each write.
func (n *node) copyStorage() *cluster.Storage {
	old := n.storage
	log := raft.NewInmemStore()
	// A store in memory fails only for what it does not hold.
	first, _ := old.Log.FirstIndex()
	last, _ := old.Log.LastIndex()
	for index := first; index <= last; index++ {
		var entry raft.Log
		if old.Log.GetLog(index, &entry) == nil {
			_ = log.StoreLog(&entry)
		}
	}
	for _, name := range []string{"CurrentTerm", "LastVoteTerm"} {
		term, _ := old.Stable.GetUint64([]byte(name))
		_ = log.SetUint64([]byte(name), term)
	}
	if candidate, err := old.Stable.Get([]byte("LastVoteCand")); err == nil {
		_ = log.Set([]byte("LastVoteCand"), candidate)
	}
	return &cluster.Storage{ID: old.ID, Log: log, Stable: log, Snapshots: old.Snapshots}
}

// logHandler passes on what a process logs, for as long as it is its node's.
type logHandler struct {
	node    *node
	sockets *simnet.Process
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h logHandler) WithGroup(string) slog.Handler                    { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	w := h.node.world
	// A node survives a panic in a command, and logs it with the stack.
	if strings.Contains(record.Message, "internal fault") {
		w.t.Errorf("%s: %s", h.node, describe(record))
	}
	if p := h.node.process.Load(); w.log != nil && p != nil && p.sockets == h.sockets {
		w.log(h.node, record)
	}
	return nil
}

func describe(record slog.Record) string {
	text := record.Message
	for attr := range record.Attrs {
		text += " " + attr.String()
	}
	return text
}
