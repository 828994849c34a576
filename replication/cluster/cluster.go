// Package cluster spreads the slots over several nodes, each slot with an owner and a replica.
//
// Raft holds who has which, and the policies, modes and scripts, but no usage. The Raft leader plans every change. An owner
// decides only while it holds a lease from the leader, and is replaced only once that has run out, so a slot never has two.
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

// Executor is backend.Executor.
type Executor = backend.Executor

// Config sets a Cluster up.
type Config struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Dir is the data directory. Storage, if not nil, is used in place of the files there.
	Dir     string
	Storage *Storage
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

// Handlers is what a Cluster needs from the commands.
type Handlers struct {
	NewExecutor func() Executor
	// Apply makes a change to the settings on this node.
	Apply func(*backend.Change) backend.Outcome
	// Deliver hands a message that was published on another node to this one's subscribers.
	Deliver func(message []byte)
	// Edges counts those that are connected to this node.
	Edges func() int
}

// Cluster is this node's part in one.
type Cluster struct {
	Config
	Handlers
	self   Identity
	raft   *raft.Raft
	state  *state
	leader leader
	peers  peers
	// tasks is all that must end before Raft is shut down.
	tasks replication.Tasks
	// executors are for forwarded requests, and those that turn out to be this node's own.
	executors remote.Executors
	// These keep memory for use again.
	forwarders, decisionServers sync.Pool
	// raftConns has the connections that peers opened for Raft.
	raftConns chan net.Conn

	// started is closed once raft is set.
	started chan struct{}
	ctx     context.Context
	fail    context.CancelCauseFunc
	// changed is raised when the topology, the applied index, the lease or a stream's standing changes.
	changed  replication.Signal
	topology atomic.Pointer[Topology]
	leaving  atomic.Bool
	roles    roles
}

// ErrRemoved is why a node stops after it has been removed.
var ErrRemoved = errors.New("this node has been removed from its cluster; to add the machine again, give it an empty data directory")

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
func (c *Cluster) Start(handlers Handlers) (err error) {
	c.Handlers = handlers
	c.executors.New = handlers.NewExecutor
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
	for _, loop := range []func(){c.accept, c.bootstrap, c.renewLease, c.lead} {
		c.tasks.Go(loop)
	}
	return nil
}

// Failed is closed when the node cannot go on. Err then says why.
func (c *Cluster) Failed() <-chan struct{} { return c.ctx.Done() }

// Err returns nil until the node has failed or stopped.
func (c *Cluster) Err() error { return context.Cause(c.ctx) }

// Self returns this node's id.
func (c *Cluster) Self() NodeID { return c.self.ID }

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
	select {
	case <-c.started:
	default:
		return ""
	}
	_, id := c.raft.LeaderWithID()
	return NodeID(id)
}
