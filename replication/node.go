package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/replication/rpc"
)

// Node is a server's role outside a cluster: a primary with any number of replicas, or a replica of one.
type Node struct {
	// Dial opens a connection to a primary. It may be replaced before the first call of Follow.
	Dial rpc.Dialer

	ctx        context.Context
	store      *engine.Store
	security   rpc.Security
	log        *slog.Logger
	history    history
	mismatches rpc.MismatchLog

	// changing is held during a change of role. It is a channel, since its holder waits for the network.
	changing chan struct{}
	// upstream is nil on a primary.
	upstream atomic.Pointer[upstream]

	mu       sync.Mutex
	replicas []*replica
	progress Signal
}

type replica struct {
	sender  *Sender
	address string
	stop    context.CancelFunc
}

// NewNode returns a primary, which works until ctx ends. Call it before the store is loaded.
func NewNode(ctx context.Context, store *engine.Store, security rpc.Security, log *slog.Logger) *Node {
	n := &Node{ctx: ctx, store: store, security: security, log: log}
	n.Dial = security.Connect
	n.changing = make(chan struct{}, 1)
	store.Attach(engine.HistoryCatalog, &n.history)
	return n
}

var everything = func() (order Order) {
	for i := range order.Tokens {
		order.Tokens[i] = 1
	}
	return order
}()

// ErrIsReplica is the error of following a replica.
var ErrIsReplica = errors.New("this node is a replica; follow its primary")

// ServeReplica streams to a replica that has asked for that on conn, until either ends.
func (n *Node) ServeReplica(conn net.Conn) {
	address := conn.RemoteAddr().String()
	ctx, stop := context.WithCancel(n.ctx)
	defer stop()
	if _, err := n.security.Accept(conn); err != nil {
		n.mismatches.Note(n.log, address, err)
		return
	}
	r := &replica{address: address, stop: stop}
	r.sender = NewSender(n.store, func() Order { return everything }, n.progress.Raise)
	defer n.removeReplica(r)
	if n.addReplica(r) != nil {
		return
	}
	// The replica goes on only if it may take this history.
	if r.sender.Open(ctx, conn, []byte(n.history.get())) != nil {
		return
	}
	n.log.Info("a replica has connected", "replica", address)
	err := r.sender.Run()
	n.log.Info("a replica has gone", "replica", address, "cause", err)
}

func (n *Node) addReplica(r *replica) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.IsReplica() {
		return ErrIsReplica
	}
	n.replicas = append(n.replicas, r)
	if n.history.get() == "" {
		err = n.store.SetInCatalog(engine.HistoryCatalog, []byte(historyKey), []byte(rand.Text()))
	}
	return err
}

func (n *Node) removeReplica(gone *replica) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.replicas = slices.DeleteFunc(n.replicas, func(r *replica) bool { return r == gone })
}

func (n *Node) connected() []*replica {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.replicas)
}

// Wait returns how many replicas have every change made before the call, once that is want, or ctx or the node ends.
func (n *Node) Wait(ctx context.Context, want int) (have int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	start := time.Now()
	for _, r := range n.connected() {
		r.sender.Hurry()
	}
	n.progress.Await(ctx, func() bool {
		have = 0
		for _, r := range n.connected() {
			if p := r.sender.Progress(); p.Tokens == everything.Tokens && !p.Through.Before(start) {
				have++
			}
		}
		return have >= want
	})
	return have
}

// ReplicaStatus describes a replica to its primary.
type ReplicaStatus struct {
	Address string
	// Copied says that it has a whole copy, which is at most Lag old.
	Copied bool
	Lag    time.Duration
}

// Replicas describes the connected replicas.
func (n *Node) Replicas() (all []ReplicaStatus) {
	for _, r := range n.connected() {
		p := r.sender.Progress()
		status := ReplicaStatus{Address: r.address, Copied: p.Tokens == everything.Tokens}
		if status.Copied {
			status.Lag = time.Since(p.Through)
		}
		all = append(all, status)
	}
	return all
}
