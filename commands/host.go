package commands

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"time"

	"limitd/commands/broker"
	"limitd/engine"
	"limitd/replication/backend"
	"limitd/server/node"
)

// Config is what the commands need beside the node.
type Config struct {
	Table *Table
	// ClientCeiling is the most connections that the process has descriptors for.
	ClientCeiling int
	// ReloadPolicies reads the policy file again. It is nil if there is none.
	ReloadPolicies func() error
	// Shutdown starts a graceful stop, with or without a last snapshot, and does not wait for it.
	Shutdown func(save bool)
	// ObserveLatency, if not nil, is told how long a sample of the commands took.
	ObserveLatency func(command string, elapsed time.Duration)
}

// Host is the state that all sessions share. It is the backend's Host.
type Host struct {
	*node.Node
	Config
	Started engine.Instant
	// RunID differs at each start.
	RunID   string
	Broker  *broker.Broker
	Scripts *Scripts
	SlowLog SlowLog

	mu       sync.Mutex
	sessions map[int64]*Session
}

// NewHost returns a host that is ready to serve. Call it before the store is loaded.
func NewHost(n *node.Node, config Config) *Host {
	var runID [20]byte
	rand.Read(runID[:])
	h := &Host{
		Node: n, Config: config, Started: n.Store.Now(), RunID: hex.EncodeToString(runID[:]),
		Broker: broker.New(n), Scripts: newScripts(n.Store), sessions: map[int64]*Session{},
	}
	h.SlowLog.Threshold.Store(defaultSlowThreshold.Microseconds())
	h.SlowLog.MaxLength.Store(defaultSlowLogLength)
	return h
}

// Forwards says whether commands may run on other nodes, and so have to wait for them.
func (h *Host) Forwards() bool { return h.Backend.Check(backend.AllHere) != nil }

// Publish delivers a message on every node and edge, and counts its receivers on this node.
func (h *Host) Publish(channel, text []byte) (receivers int) {
	h.Backend.Publish(channel, text)
	return h.Broker.Deliver(channel, text)
}

// Deliver hands a message that was published on another node to this one's subscribers.
func (h *Host) Deliver(channel, text []byte) { h.Broker.Deliver(channel, text) }

// Sessions returns the open ones, oldest first.
func (h *Host) Sessions() []*Session {
	h.mu.Lock()
	sessions := slices.Collect(maps.Values(h.sessions))
	h.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.ID, b.ID) })
	return sessions
}
