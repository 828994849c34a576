package replication

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/replication/rpc"
)

// SyncCommand is what a replica sends to its primary's RESP port. After its OK, the connection carries the stream.
const SyncCommand = "replsync"

const retryInterval = 250 * time.Millisecond

var errOtherHistory = errors.New("the primary has another data set, as after a restart without its data, so this replica keeps its own; " +
	"send REPLICAOF NO ONE to use that, or REPLICAOF with the primary's address to replace it")

// upstream is a replica's following of one primary.
type upstream struct {
	address string
	stop    context.CancelFunc
	done    chan struct{}
	status  atomic.Pointer[UpstreamStatus]
	// replace says that an operator has asked for this node's data to be replaced.
	replace bool
}

// UpstreamStatus describes the primary to its replica.
type UpstreamStatus struct {
	Address string
	// Copying says that a copy is under way, and Up that one has ended on the present connection.
	Copying, Up bool
	// Err is why the last connection ended.
	Err error
}

// IsReplica says whether the node follows a primary.
func (n *Node) IsReplica() bool { return n.upstream.Load() != nil }

// Upstream returns nil on a primary.
func (n *Node) Upstream() *UpstreamStatus {
	if u := n.upstream.Load(); u != nil {
		return u.status.Load()
	}
	return nil
}

// Follow makes the node a replica of the primary at address, or a primary if that is empty. It keeps its data meanwhile.
// Without replace, it never takes another data set in place of one that it has.
func (n *Node) Follow(address string, replace bool) {
	n.changing <- struct{}{}
	defer func() { <-n.changing }()
	if old := n.upstream.Load(); old != nil {
		old.stop()
		<-old.done
	}
	if address == "" {
		n.upstream.Store(nil)
		n.store.Serve(engine.AllShards)
		n.log.Info("this node is a primary")
		return
	}
	u := &upstream{address: address, done: make(chan struct{}), replace: replace}
	u.status.Store(&UpstreamStatus{Address: address})
	var ctx context.Context
	ctx, u.stop = context.WithCancel(n.ctx)
	n.mu.Lock()
	n.upstream.Store(u)
	for _, r := range n.replicas {
		r.stop()
	}
	n.mu.Unlock()
	n.store.Serve(0)
	n.log.Info("this node is a replica", "primary", address)
	go n.follow(ctx, u)
}

func (n *Node) follow(ctx context.Context, u *upstream) {
	defer close(u.done)
	for logged := ""; ; {
		err := n.receive(ctx, u)
		if ctx.Err() != nil {
			return
		}
		if u.status.Load().Up || err.Error() != logged {
			logged = err.Error()
			n.log.Error("not following the primary", "primary", u.address, "cause", err)
		}
		u.status.Store(&UpstreamStatus{Address: u.address, Err: err})
		select {
		case <-ctx.Done():
		case <-time.After(retryInterval):
		}
	}
}

func (n *Node) receive(ctx context.Context, u *upstream) error {
	socket, err := n.security.Open(ctx, n.Dial, rpc.Target{Address: u.address, Command: SyncCommand}, silenceTimeout)
	if _, refused := errors.AsType[rpc.Refusal](err); refused {
		return fmt.Errorf("%w; a primary must be a limitd, and limitd import copies from Redis", err)
	} else if err != nil {
		return err
	}
	return (&Receiver{
		Store: n.store, Log: n.log, Catalogs: true,
		Open: func(history []byte) error {
			if string(history) != n.history.get() && !u.replace && n.holdsData() {
				return errOtherHistory
			}
			u.status.Store(&UpstreamStatus{Address: u.address, Copying: true})
			return nil
		},
		Admit: func(_ uint64, apply func(engine.ShardSet) error) error { return apply(engine.AllShards) },
		Copied: func() {
			u.replace = false
			u.status.Store(&UpstreamStatus{Address: u.address, Up: true})
			n.log.Info("following the primary", "primary", u.address)
		},
	}).Run(ctx, socket)
}

func (n *Node) holdsData() bool {
	for c := range n.store.CopyCatalogs().All() {
		if string(c.Key) != historyKey {
			return true
		}
	}
	return n.store.Stats().Keys != [engine.Databases]int{}
}
