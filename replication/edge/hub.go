package edge

import (
	"context"
	"encoding/binary"
	"log/slog"
	"net"
	"time"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/decide"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

const (
	// silenceTimeout is when an edge that sends or reads nothing is taken to be gone.
	silenceTimeout = 10 * time.Second
	// drainTimeout bounds how long a hub that closes goes on answering.
	drainTimeout = 5 * time.Second
	// maxRequest has room for the largest transaction.
	maxRequest = 48 << 20
	// maxConcurrentCalls bounds those that one connection has running here.
	maxConcurrentCalls = 1024
)

// Executor runs a command of an edge's client, with no more than an admin's or a user's rights, and appends the reply.
type Executor func(command, reply []byte, admin bool) []byte

// HubConfig sets a Hub up.
type HubConfig struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Cluster is nil on a single server.
	Cluster     Cluster
	Ready       func() bool
	NewExecutor func() Executor
	Log         *slog.Logger
}

// Cluster is what a Hub needs from one.
type Cluster interface {
	backend.Decider
	// OtherNodesEdges counts the edges that are connected to other nodes.
	OtherNodesEdges() int
	// Owners returns a byte for each shard, which is the same for those of one node.
	Owners() []byte
}

// Hub is the upstream's side: it answers the edges that are connected to this node.
type Hub struct {
	HubConfig
	ctx        context.Context
	close      context.CancelFunc
	roster     roster
	mismatches rpc.MismatchLog
	// These run the commands of edges that have proved the user's password and the admin's.
	userExecutors, adminExecutors remote.Executors
	commandQueue                  *budget.Queue
}

// NewHub returns a hub that serves until Close.
func NewHub(config HubConfig) *Hub {
	h := &Hub{HubConfig: config, commandQueue: config.Store.Budget().NewQueue()}
	h.ctx, h.close = context.WithCancel(context.Background())
	h.roster.connections = map[uint64]int{}
	h.userExecutors.New = func() backend.Executor { return h.newExecutor(false) }
	h.adminExecutors.New = func() backend.Executor { return h.newExecutor(true) }
	return h
}

func (h *Hub) newExecutor(admin bool) backend.Executor {
	execute := h.NewExecutor()
	return func(command, reply []byte) ([]byte, bool) { return execute(command, reply, admin), true }
}

// Close makes every Serve answer what it has read, and return.
func (h *Hub) Close() { h.close() }

// Serve answers an edge that has sent SyncCommand, and is to prove a secret.
func (h *Hub) Serve(socket net.Conn, secret string, admin bool) {
	purpose, err := rpc.Security{Secret: secret}.Accept(socket)
	if err != nil {
		h.mismatches.Note(h.Log, socket.RemoteAddr().String(), err)
		return
	}
	c := &edgeConn{Hub: h}
	conn := rpc.New(context.Background(), socket, rpc.Config{
		Handlers: c.handlers(admin), MaxConcurrent: maxConcurrentCalls, MaxMessage: maxRequest,
		ReadTimeout: silenceTimeout, WriteTimeout: silenceTimeout, Budget: h.Store.Budget(), Log: h.Log,
	})
	if purpose == forCommands {
		h.roster.listen(conn)
	}
	defer h.roster.leave(c, conn)
	select {
	case <-conn.Done():
	case <-h.ctx.Done():
		conn.Shutdown()
		defer time.AfterFunc(drainTimeout, conn.Close).Stop()
		<-conn.Done()
	}
}

// edgeConn is one connection of an edge. The roster's lock guards it.
type edgeConn struct {
	*Hub
	// counted says that a heartbeat has given the edge's id.
	counted bool
	edge    uint64
}

func (c *edgeConn) handlers(admin bool) map[rpc.Method]rpc.Handler {
	executors := &c.userExecutors
	if admin {
		executors = &c.adminExecutors
	}
	// In a cluster, most calls wait for another node.
	mode := rpc.Quick
	if c.Cluster != nil {
		mode = rpc.Concurrent
	}
	return map[rpc.Method]rpc.Handler{
		methodHeartbeat: {Mode: rpc.Ordered, Serve: c.serveHeartbeat},
		methodSettings:  {Serve: c.serveSettings},
		methodDecide:    {Mode: mode, Serve: c.serveDecisions},
		methodForward:   {Mode: mode, Serve: executors.Serve, Queue: c.commandQueue},
	}
}

func (c *edgeConn) serveHeartbeat(request, answer []byte) ([]byte, error) {
	id, _ := binary.Uvarint(request)
	h := heartbeat{ready: c.Ready(), edges: c.countEdges(c, id), settings: c.Store.Policies().Version()}
	if c.Cluster != nil {
		h.owners = c.Cluster.Owners()
	}
	return h.append(answer), nil
}

func (h *Hub) serveSettings(request, answer []byte) ([]byte, error) {
	return appendSettings(answer, h.Store.Policies(), readVersion(new(wire.NewReader(request)))), nil
}

func (h *Hub) serveDecisions(message, answers []byte) ([]byte, error) {
	var decider backend.Decider = remote.Local{Decider: h.Decider}
	if h.Cluster != nil {
		decider = h.Cluster
	}
	return remote.Serve(answers, message, decider, h.Store.Now()), nil
}
