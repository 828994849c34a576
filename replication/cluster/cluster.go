// Package cluster is the backend of a node that shares the keys with others.
//
// Keys fall into 64 shards, each a run of Redis Cluster's slots. A shard has an owner, which decides for it, and a replica on
// another node, to which the owner streams its changes (streams.go). Any node takes any call, and passes it to the owner
// (decide.go, forward.go).
//
// Raft holds the Topology, which says who has which shard, and the policies, modes and scripts, but no usage (state.go). Each
// node reports to Raft's leader ten times a second, and gets a lease in return (member.go, leader.go). From the reports the
// leader plans the next topology (plan.go), which every node adopts once it is committed (roles.go). An owner decides only while
// it holds a lease, and is replaced only once that has run out, so a shard never has two.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/replication"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// Config sets a Cluster up.
type Config struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Dir is the data directory. Storage, if not nil, is used in place of the files there.
	Dir     string
	Storage *Storage
	// Save, if not nil, returns once the store's keys are on disk.
	Save func() error
	// Dial opens a connection to another node. The default is Security.Connect.
	Dial rpc.Dialer
	// Listener is for other nodes. It does TLS if that is on.
	Listener                   net.Listener
	PeerAddress, ClientAddress string
	// Join is peers' addresses. Founders is the size of the first cluster, or 0 for a node that only ever joins.
	Join     []string
	Founders int
	Security rpc.Security
	Log      *slog.Logger
}

// Cluster is this node's part in one.
type Cluster struct {
	Config
	// CountEdges counts those that are connected to this node. Set it before Start.
	CountEdges func() int

	host backend.Host
	// policyFile is the text that was read before the cluster could take it.
	policyFile []byte
	self       Identity
	raft       *raft.Raft
	state      *state
	leader     leader
	peers      peers
	// tasks is all that must end before Raft is shut down.
	tasks replication.Tasks
	// executors are for forwarded requests, and those that turn out to be this node's own.
	executors remote.Executors
	// These keep memory for use again.
	forwarders sync.Pool
	// raftConns has the connections that peers opened for Raft.
	raftConns chan net.Conn

	// started is closed once raft and this node's id are set.
	started chan struct{}
	ctx     context.Context
	fail    context.CancelCauseFunc
	// changed is raised when the topology, the applied index, the lease or a stream's standing changes.
	changed  replication.Signal
	topology atomic.Pointer[Topology]
	leaving  atomic.Bool
	roles    roles
}

var errRemoved = errors.New("this node has been removed from its cluster; to add the machine again, give it an empty data directory")

var errUnknownFormat = errors.New("the cluster's state has a format that this version does not know; run the version that the other nodes run")

// New returns a node that serves nothing yet. Call it before the store is loaded, and Start after.
func New(config Config) *Cluster {
	c := &Cluster{Config: config, raftConns: make(chan net.Conn), started: make(chan struct{})}
	if c.Dial == nil {
		c.Dial = c.Security.Connect
	}
	c.self = Identity{Boot: rand.Text(), PeerAddress: config.PeerAddress, ClientAddress: config.ClientAddress}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.peers.conns = map[peerKey]peerConn{}
	c.topology.Store(&Topology{})
	c.Store.KeepCatalogsApart()
	c.Store.Serve(0)
	c.Store.ServeUntil(0)
	return c
}

// Start opens the node's Raft state, and takes part until Stop.
func (c *Cluster) Start(host backend.Host, ready func()) (err error) {
	c.host = host
	c.executors.New = host.NewPeerExecutor
	if c.Storage == nil {
		if c.Storage, err = c.openFiles(); err != nil {
			return err
		}
	}
	c.self.ID = c.Storage.ID
	c.state = &state{cluster: c}
	c.state.agreed = agreed{Format: snapshotFormat, Topology: c.Topology(), FileDigests: map[NodeID]string{}}
	if c.raft, err = c.openRaft(); err != nil {
		return err
	}
	close(c.started)
	for _, loop := range []func(){c.accept, c.bootstrap, c.renewLease, c.lead, c.stepDownWhileStuck, c.saveCopies} {
		c.tasks.Go(loop)
	}
	host.SetLoading(c.policyFile != nil)
	c.tasks.Go(func() { c.becomeReady(ready) })
	return nil
}

// Stop hands the node's slots over while it still serves, and then drains its clients.
func (c *Cluster) Stop(drain func()) error {
	err := context.Cause(c.ctx)
	c.leave()
	drain()
	c.close()
	if errors.Is(err, errRemoved) {
		c.Log.Warn(err.Error())
		return nil
	}
	return err
}

// close ends the node's goroutines and closes its storage. Nothing changes the store afterwards. Other nodes take it for a crash,
// unless leave came first.
func (c *Cluster) close() {
	c.fail(errors.New("the node is stopping"))
	c.roles.mu.Lock()
	c.Store.Serve(0)
	c.roles.mu.Unlock()
	// Raft may never complete a future that is open when it shuts down, so those who wait for one end first.
	c.tasks.Close()
	if c.raft != nil {
		_ = c.raft.Shutdown().Error() // it is always nil
	}
	if c.Storage != nil && c.Storage.Close != nil {
		if err := c.Storage.Close(); err != nil {
			c.Log.Error("cannot close the cluster's state", "cause", err)
		}
	}
}

// Failed is closed when the node cannot go on.
func (c *Cluster) Failed() <-chan struct{} { return c.ctx.Done() }

// Topology returns the latest that this node knows.
func (c *Cluster) Topology() *Topology { return c.topology.Load() }

// await waits for a condition that changed is raised for, and returns false after the timeout.
func (c *Cluster) await(timeout time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	return c.changed.Await(ctx, holds)
}

func (c *Cluster) awaitTopology(version uint64, timeout time.Duration) bool {
	return c.await(timeout, func() bool { return c.Topology().Version >= version })
}

// Ready says whether the cluster has formed, and this node is in touch with its majority.
func (c *Cluster) Ready() bool { return c.Topology().Formed && c.Store.Serves(0, c.Store.Now()) }

// Leader returns the id of the node that leads Raft, as far as this one knows.
func (c *Cluster) Leader() NodeID {
	if !c.hasStarted() {
		return ""
	}
	_, id := c.raft.LeaderWithID()
	return NodeID(id)
}

func (c *Cluster) hasStarted() bool {
	select {
	case <-c.started:
		return true
	default:
		return false
	}
}
