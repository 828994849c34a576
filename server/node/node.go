// Package node is what the protocols of one node share: its data, its backend, its users, its readiness and its statistics.
package node

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/persist"
	"limitd/replication/backend"
)

// Node is safe for concurrent use. Its fields do not change once it serves.
type Node struct {
	Store   *engine.Store
	Decider *decide.Decider
	Backend backend.Backend
	// Snapshots is nil without a data directory.
	Snapshots *persist.Dir
	Passwords Passwords
	Version   string
	// Port is the number of the RESP port.
	Port int
	Log  *slog.Logger
	// Clients counts the RESP connections and their commands.
	Clients Clients

	loading atomic.Bool
	errors  errorCounts
	// complaints has the time at which each message was last logged.
	complaints sync.Map
}

// SetLoading says whether data is still being loaded, so that commands on it must wait.
func (n *Node) SetLoading(loading bool) { n.loading.Store(loading) }

// Loading returns what SetLoading said last.
func (n *Node) Loading() bool { return n.loading.Load() }

// Ready says whether limits can be decided.
func (n *Node) Ready() bool { return !n.Loading() && !n.Store.Stuck() && n.Backend.Ready() }

// Complain logs trouble that clients can cause at any rate, each kind at most once a minute.
func (n *Node) Complain(message string, details ...any) {
	if last, ok := n.complaints.Load(message); !ok || time.Since(last.(time.Time)) >= time.Minute {
		n.complaints.Store(message, time.Now())
		n.Log.Warn(message, details...)
	}
}
