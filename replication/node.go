package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/replication/link"
)

// Node is a server's role outside a cluster: a primary with any number of replicas, or a replica of one.
type Node struct {
	// Dial opens a connection to a primary. It may be replaced before the first call of Follow.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	ctx      context.Context
	store    *engine.Store
	security link.Security
	log      *slog.Logger
	history  history

	// changing is held during a change of role. It is a channel, since its holder waits for the network.
	changing chan struct{}
	// upstream is nil on a primary.
	upstream atomic.Pointer[upstream]

	mu       sync.Mutex
	replicas map[*Sender]replica
	progress Signal
}

type replica struct {
	address string
	stop    context.CancelFunc
}

// NewNode returns a primary, which works until ctx ends. Call it before the store is loaded.
func NewNode(ctx context.Context, store *engine.Store, security link.Security, log *slog.Logger) *Node {
	n := &Node{ctx: ctx, store: store, security: security, log: log, replicas: map[*Sender]replica{}}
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
	if _, err := n.security.Answer(conn); err != nil {
		n.log.Warn("a replica is refused", "replica", address, "cause", err)
		return
	}
	stream := link.New(conn)
	sender := NewSender(n.store, stream, func() Order { return everything }, n.progress.Raise)
	err := n.addReplica(sender, replica{address, stop})
	defer n.removeReplica(sender)
	if err == nil {
		err = stream.Send(append(link.Start(nil), n.history.get()...))
	}
	// The replica goes on only if it may take this history.
	if err == nil {
		_, err = stream.Receive(silenceTimeout)
	}
	if err == nil {
		n.log.Info("a replica has connected", "replica", address)
		n.log.Info("a replica has gone", "replica", address, "cause", sender.Run(ctx))
	}
}

func (n *Node) addReplica(sender *Sender, r replica) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.IsReplica() {
		return ErrIsReplica
	}
	n.replicas[sender] = r
	if n.history.get() == "" {
		err = n.store.SetInCatalog(engine.HistoryCatalog, []byte(historyKey), []byte(rand.Text()))
	}
	return err
}

func (n *Node) removeReplica(sender *Sender) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.replicas, sender)
}

func (n *Node) senders() []*Sender {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.replicas))
}

// Wait returns how many replicas have every change made before the call, once that is want, or ctx or the node ends.
func (n *Node) Wait(ctx context.Context, want int) (have int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	start := time.Now()
	for _, s := range n.senders() {
		s.Hurry()
	}
	n.progress.Await(ctx, func() bool {
		have = 0
		for _, s := range n.senders() {
			if p := s.Progress(); p.Tokens == everything.Tokens && !p.Through.Before(start) {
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
	n.mu.Lock()
	defer n.mu.Unlock()
	for sender, r := range n.replicas {
		status, p := ReplicaStatus{Address: r.address}, sender.Progress()
		status.Copied = p.Tokens == everything.Tokens
		if status.Copied {
			status.Lag = time.Since(p.Through)
		}
		all = append(all, status)
	}
	return all
}
