package commands

import (
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands/script"
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/persist"
	"limitd/replication"
	"limitd/replication/backend"
	"limitd/replication/cluster"
	"limitd/replication/edge"
)

// RedisVersion is the Redis whose behaviour limitd follows. Clients pick features by it.
const RedisVersion = "8.8.0"

// Config is what the commands work on.
type Config struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Decide decides limit commands. If it is nil, Cluster, Edge or Decider does.
	Decide func(*decide.Request, *decide.Decision) error
	// Snapshots is nil without a data directory.
	Snapshots *persist.Dir
	// At most one of Replication, Cluster and Edge is set.
	Replication *replication.Node
	Cluster     *cluster.Cluster
	Edge        *edge.Edge
	Passwords   Passwords
	// MaxClients is the first limit on connections, and ClientCeiling the highest that the
	// process has descriptors for.
	MaxClients, ClientCeiling int
	Version                   string
	Port                      int
	Log                       *slog.Logger
	// ReloadPolicies reads the policy file again. It is nil if there is none.
	ReloadPolicies func() error
	// Shutdown starts a graceful stop, with or without a last snapshot, and does not wait for it.
	Shutdown func(save bool)
	// ObserveLatency, if not nil, is told how long a sample of the commands took.
	ObserveLatency func(command string, elapsed time.Duration)
}

// Host is the state that all sessions share.
type Host struct {
	Config
	// Hub answers edges.
	Hub        *edge.Hub
	started    engine.Instant
	runID      string
	loading    atomic.Bool
	clients    clients
	errors     errorCounts
	slowLog    slowLog
	channels   channels
	scripts    scripts
	complaints sync.Map // of message to time.Time
	// scriptLogged is the second in which scripts last logged, times maxScriptLines, plus their lines in it.
	scriptLogged atomic.Int64
}

// NewHost returns a host that is ready to serve.
func NewHost(config Config) *Host {
	var runID [20]byte
	rand.Read(runID[:])
	h := &Host{Config: config, started: config.Store.Now(), runID: hex.EncodeToString(runID[:])}
	if h.Decider == nil {
		h.Decider = decide.New(h.Store)
	}
	h.Hub = h.newHub()
	switch {
	case h.Decide != nil:
	case h.Cluster != nil:
		h.Decide = func(r *decide.Request, d *decide.Decision) error { return backend.Decide(h.Cluster, r, d) }
	case h.Edge != nil:
		h.Decide = func(r *decide.Request, d *decide.Decision) error { return backend.Decide(h.Edge, r, d) }
	default:
		h.Decide = h.Decider.Decide
	}
	h.clients.sessions = map[int64]*Session{}
	h.channels.audiences, h.channels.host = map[string]*audience{}, h
	h.scripts.Cache, h.scripts.loaded = script.NewCache(h.Store.Budget()), map[string]bool{}
	h.Store.Attach(engine.ScriptCatalog, &h.scripts)
	h.clients.max.Store(int64(config.MaxClients))
	h.slowLog.threshold.Store(defaultSlowThreshold.Microseconds())
	h.slowLog.maxLength.Store(defaultSlowLogLength)
	return h
}

// Complain logs trouble that clients can cause at any rate, each kind at most once a minute.
func (h *Host) Complain(message string, details ...any) {
	if last, ok := h.complaints.Load(message); !ok || time.Since(last.(time.Time)) >= time.Minute {
		h.complaints.Store(message, time.Now())
		h.Log.Warn(message, details...)
	}
}

// SetLoading says whether data is still being loaded, so that commands on it must wait.
func (h *Host) SetLoading(loading bool) { h.loading.Store(loading) }

// Ready says whether limits can be decided.
func (h *Host) Ready() bool {
	return !h.loading.Load() && !h.isReplica() && (h.Cluster == nil || h.Cluster.Ready())
}

// Forwards says whether commands may have to wait for other nodes.
func (h *Host) Forwards() bool { return h.Cluster != nil || h.Edge != nil }

// Decisions returns the counts of decisions so far.
func (h *Host) Decisions() decide.Counts {
	var tx engine.Tx
	h.Store.Begin(&tx, engine.AllShards, h.Store.Now())
	defer tx.End()
	return h.Decider.Counts(&tx)
}

// MostDenied returns the keys that were denied lately, the most denied first.
func (h *Host) MostDenied() []decide.DeniedKey {
	var tx engine.Tx
	h.Store.Begin(&tx, engine.AllShards, h.Store.Now())
	defer tx.End()
	return h.Decider.MostDenied(&tx)
}
