package edge

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"limitd/engine"
	"limitd/replication/backend"
)

var errOnEdge = errors.New("not allowed on an edge; send it to the upstream")

// Backend is the Edge as the commands use it.
type Backend struct{ *Edge }

// Start connects to the upstream. It fails only if waiting would not help.
func (b Backend) Start(host backend.Host, ready func()) error {
	if err := b.Edge.Start(func(message []byte) { backend.DeliverMessage(host, message) }); err != nil {
		return err
	}
	ready()
	return nil
}

// Failed is never closed, since an edge goes on without its upstream.
func (Backend) Failed() <-chan struct{} { return nil }

// Stop drains the clients, and then gives back and reports what the edge holds.
func (b Backend) Stop(drain func()) error {
	drain()
	b.Edge.Stop()
	return nil
}

// Ready is always true.
func (Backend) Ready() bool { return true }

// Place is the upstream for all but limit calls, which the edge can decide alone.
func (b Backend) Place(keys []engine.Key, work backend.Work, _ engine.Instant) (backend.Place, error) {
	shards := backend.ShardsOf(keys)
	switch {
	// Some clients put every pipeline into a transaction, and their limits must outlast the upstream too.
	case work == backend.OnlyLimits && !b.IsConnected(shards):
		return backend.Apart, nil
	case b.IsUnserved(shards):
		return 0, ErrDown
	}
	return backend.Upstream, nil
}

// Holds is always false, since the upstream has the data.
func (Backend) Holds(engine.ShardSet, engine.Instant) bool { return false }

// Keyspace fails likewise.
func (Backend) Keyspace() (engine.ShardSet, error) { return 0, errOnEdge }

// Change fails, since the commands that change settings run on the upstream.
func (Backend) Change([]backend.Change) ([]backend.Outcome, error) { return nil, errOnEdge }

// Publish does nothing, since PUBLISH runs on the upstream too.
func (Backend) Publish(_, _ []byte) {}

// Forward has the upstream run commands. It keeps the edge in step with them, so that its own clients see their changes at once.
func (b Backend) Forward(commands []backend.Command) {
	b.Edge.Forward(commands)
	settingsChanged := false
	for i := 0; i < len(commands) && commands[i].Done(); i++ {
		if c := &commands[i]; hasRun(c) {
			b.forgetDeleted(&c.Effects)
			settingsChanged = settingsChanged || c.Effects.Settings
		}
	}
	if settingsChanged {
		b.FollowSettings()
	}
}

// hasRun says whether a command that is done is known to have had its effects. A null reply is that of an EXEC which has not.
func hasRun(c *backend.Command) bool {
	if c.Err != nil {
		return errors.Is(c.Err, backend.ErrReplyLost)
	}
	return c.Reply[0] != '-' && c.Reply[0] != '_' && string(c.Reply) != "*-1\r\n"
}

func (b Backend) forgetDeleted(effects *backend.Effects) {
	for _, name := range effects.Deleted {
		b.Forget(effects.DB, new(engine.NewKey(name)))
	}
	for db := range engine.Databases {
		if effects.Flushed&(1<<db) != 0 {
			b.ForgetDatabase(db)
		}
	}
}

// Check leaves it to the upstream to refuse what is forwarded.
func (Backend) Check(feature backend.Feature) error {
	switch feature {
	case backend.Snapshots, backend.WhenFull, backend.AllHere:
		return errOnEdge
	}
	return nil
}

// Replication is not offered.
func (Backend) Replication() (backend.Replication, error) { return nil, errOnEdge }

// Membership is not offered.
func (Backend) Membership() (backend.Membership, error) { return nil, errOnEdge }

// EdgeServer is not offered.
func (Backend) EdgeServer() (backend.EdgeServer, error) { return nil, errOnEdge }

// Role is edge.
func (Backend) Role() backend.Role { return backend.Role{Name: "edge", RedisMode: "standalone"} }

// Status has the upstream's state, and how calls have been decided.
func (b Backend) Status() (s backend.Status) {
	e := b.Edge.Status()
	s.Fallback = b.Fallback.String()
	s.AddInfo("Replication", "connected_slaves", 0)
	s.AddInfo("Edge", "upstream_status", e.State())
	if e.Err != nil {
		s.UpstreamError = e.Err.Error()
		s.AddInfo("Edge", "upstream_error", e.Err)
	} else {
		s.AddInfo("Edge", "upstream_address", e.Address)
	}
	s.AddInfo("Edge", "upstream_down", b.Fallback)
	s.AddFlag("upstream_up", "1 if this edge is connected to its upstream.", e.Address != "")
	for _, figure := range []struct {
		name, help string
		value      int64
	}{
		{"upstream_slots_down", "Slots, of 16,384, whose calls follow --upstream-down.", int64(e.SlotsDown)},
		{"upstream_requests_total", "Calls, grants, returns and reports sent to the upstream.", e.Requests},
		{"edges", "The number of edges that this one takes its share by.", e.Edges},
		{"edge_hot_limits", "Limits that this edge may decide from its local quota.", e.HotLimits},
		{"edge_unreported", "Limits with changes that the upstream has yet to hear of.", e.Unreported},
		{"edge_refused_reports_total", "Reports that the upstream could not take.", e.RefusedReports},
	} {
		s.AddInfo("Edge", strings.TrimSuffix(figure.name, "_total"), figure.value)
		s.AddMetric(figure.name, figure.help, float64(figure.value))
	}
	for i, n := range e.Answers {
		source := Source(i).String()
		s.AddInfo("Edge", "edge_answers_"+source, n)
		s.Metrics = append(s.Metrics, backend.Sample{Name: "edge_answers_total", Help: "Calls, by what decided them.", Value: float64(n), Label: "source", LabelValue: source})
	}
	detail := fmt.Sprintf("upstream; edges: %d; calls decided there: %d, from local quotas: %d, without it: %d; to report: %d",
		e.Edges, e.Answers[FromUpstream], e.Answers[FromAllowance], e.Answers[FromFallback], e.Unreported)
	s.Peers = []backend.Peer{{Address: cmp.Or(e.Address, strings.Join(b.Addresses, ", ")), State: e.State(), Detail: detail}}
	return s
}
