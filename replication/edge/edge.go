// Package edge is a limitd that decides beside the application for a central one, its upstream, and the upstream's side of that.
//
// The upstream has the only true count, and the edge sends it each call in a batch (decide.go, batch.go, answers.go). A hot limit
// is the exception. For it the edge gets grants, which the upstream charges at once, and decides from that local quota (quota.go,
// hot.go). The edge's store holds an estimate of each state, made from the upstream's last answer (estimate.go).
//
// Each shard is connected, disconnected or resyncing (state.go). Unless it is connected, its calls follow the fallback. They then
// go on from the estimates, and what they use is kept as unreported usage (unreported.go) until the upstream has heard (report.go).
//
// The connections to the upstream are a session (session.go). Their other end is the upstream's Hub (hub.go).
package edge

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

var (
	// ErrDown is the error of a call that needs the upstream, and has not run.
	ErrDown = backend.ErrUpstreamDown
	// ErrUncertain is the error of a command that may have run.
	ErrUncertain error = backend.Error{Kind: backend.ErrUncertain, Text: "the upstream did not answer, so the command may or may not have taken effect"}
)

// Config sets an Edge up.
type Config struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Addresses are the upstream's RESP ports, of which the edge uses one at a time.
	Addresses []string
	Dial      func(ctx context.Context, address string) (net.Conn, error)
	Security  rpc.Security
	// Admin says that the secret is the upstream's admin password.
	Admin    bool
	Fallback Fallback
	Log      *slog.Logger
}

// Edge decides for its upstream. It is safe for concurrent use.
type Edge struct {
	Config
	id      uint64
	deliver func(message []byte)
	ctx     context.Context
	cancel  context.CancelFunc

	// session is nil while there is none, and failure is then the reason.
	session atomic.Pointer[session]
	failure atomic.Pointer[error]
	// changed is raised when a session starts or ends, and when a shard has nothing more to report.
	changed  replication.Signal
	census   census
	settings follower

	// owners is nil unless the upstream is a cluster. It has a byte for each shard, which is the same for those of one node.
	owners  atomic.Pointer[[engine.ShardCount]byte]
	shards  [engine.ShardCount]shard
	returns returns
	batches sync.Pool
	// refilling counts the grants that are being asked for in the background, and resyncs the shards that run resync.
	refilling sync.WaitGroup
	resyncs   atomic.Int64
	stopping  atomic.Bool

	// memory is what local quotas and unreported usage take.
	memory                                          atomic.Int64
	hotLimits, unreported, requests, refusedReports atomic.Int64
}

// shard is what the edge keeps beside a shard of its store, under that shard's lock.
type shard struct {
	connection
	quotas index[*localQuota]
	heat   heat
	backlog
	// lastFallback is when the shard last decided without the upstream.
	lastFallback limiter.Micros
	answers      [NumSources]atomic.Uint64
}

// New returns an edge that has no upstream yet.
func New(config Config) *Edge {
	e := &Edge{Config: config, id: randomNumber()}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.census.edges.Store(1)
	e.returns.sending = make(turn, 1)
	e.settings.turn = make(turn, 1)
	// The store holds nothing that cannot be asked for again.
	e.Store.SetWhenFull(engine.Evict)
	return e
}

// randomNumber uses crypto/rand, which a simulation can seed.
func randomNumber() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// Start tries each address once, and then keeps in touch until Stop. It fails only if waiting would not help. deliver gets what
// is published on the upstream.
func (e *Edge) Start(deliver func(message []byte)) error {
	e.deliver = deliver
	first := int(randomNumber() % uint64(len(e.Addresses)))
	s, err := e.connectToAny(&first)
	if _, lasting := errors.AsType[misconfiguration](err); lasting {
		return err
	}
	if err != nil {
		e.lose(err)
	} else {
		e.session.Store(s)
		e.FollowSettings()
	}
	go e.keepInTouch(s, first)
	go e.returnRegularly()
	return nil
}

// stopTimeout is how long a stop waits for the upstream.
const stopTimeout = 5 * time.Second

// Stop hands back what the edge holds, and reports its unreported usage. No call may be under way.
func (e *Edge) Stop() {
	defer e.cancel()
	e.stopping.Store(true)
	e.refilling.Wait()
	e.sweepQuotas()
	ctx, cancel := context.WithTimeout(e.ctx, stopTimeout)
	defer cancel()
	e.changed.Await(ctx, func() bool { return e.session.Load() == nil || e.resyncs.Load() == 0 })
	e.sendReturns()
	if n := e.unreported.Load(); n > 0 {
		e.Log.Warn("the upstream has not been told what this edge admitted without it", "limits", n)
	}
}

// turn is a lock for work that waits on the network. It is a channel, because simulated time stands still while a mutex is awaited.
type turn chan struct{}

func (t turn) take() { t <- struct{}{} }
func (t turn) end()  { <-t }

// sleep returns false if the edge stops first.
func (e *Edge) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-e.ctx.Done():
		return false
	}
}

// locked runs f with those shards locked.
func (e *Edge) locked(tx *engine.Tx, shards engine.ShardSet, f func()) {
	e.Store.Begin(tx, shards, e.Store.Now())
	defer tx.End()
	f()
}

// count accounts for memory that is taken, or given back.
func (e *Edge) count(bytes int) {
	e.memory.Add(int64(bytes))
	e.Store.CountMemory(int64(bytes))
}

// How many tenths of the memory cap local quotas and unreported usage may take together, before there is no room for another hot
// limit, for unreported usage of another limit, and for anything more.
const (
	tenthsForQuotas   = 1
	tenthsForNewUsage = 5
	tenthsForGrowth   = 6
)

// takesUnder says whether local quotas and unreported usage take less than that many tenths of the memory cap.
func (e *Edge) takesUnder(tenths int64) bool { return e.memory.Load() < e.Store.MaxMemory()/10*tenths }
