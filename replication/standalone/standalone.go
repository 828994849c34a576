// Package standalone is the backend of a single server, which has all the keys. It may be a primary or a replica.
package standalone

import (
	"errors"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/replication"
	"limitd/replication/backend"
)

var errStandalone = errors.New("not allowed on a single server")

// Backend runs everything on this node.
type Backend struct {
	store   *engine.Store
	decider *decide.Decider
	node    *replication.Node
	primary string
	host    backend.Host
}

// New returns the backend of a server that starts as a replica of primary, unless that is empty.
func New(store *engine.Store, decider *decide.Decider, node *replication.Node, primary string) *Backend {
	return &Backend{store: store, decider: decider, node: node, primary: primary}
}

// Start follows the primary, if there is one.
func (b *Backend) Start(host backend.Host, ready func()) error {
	b.host = host
	if b.primary != "" {
		b.node.Follow(b.primary, false)
	}
	ready()
	return nil
}

// Failed is never closed.
func (*Backend) Failed() <-chan struct{} { return nil }

// Stop has nothing to hand over.
func (*Backend) Stop(drain func()) error {
	drain()
	return nil
}

// Ready is false on a replica.
func (b *Backend) Ready() bool { return !b.node.IsReplica() }

// TryDecide decides every request.
func (b *Backend) TryDecide(r *decide.Request, d *decide.Decision) (bool, error) {
	return true, b.decider.Decide(r, d)
}

// DecideAll decides the calls in turn.
func (b *Backend) DecideAll(calls []*backend.Call) {
	for _, call := range calls {
		call.Err = b.decider.Decide(call.Request, call.Decision)
	}
}

// Place is always Here.
func (*Backend) Place([]engine.Key, backend.Work, engine.Instant) (backend.Place, error) {
	return backend.Here, nil
}

// Holds is always true, since a replica answers reads.
func (*Backend) Holds(engine.ShardSet, engine.Instant) bool { return true }

// Keyspace is all shards.
func (*Backend) Keyspace() (engine.ShardSet, error) { return engine.AllShards, nil }

// Forward fails, since there is no node to forward to.
func (*Backend) Forward(commands []backend.Command) { commands[0].Err = errStandalone }

// Change applies the changes. Replicas get them with the keys.
func (b *Backend) Change(changes []backend.Change) (outcomes []backend.Outcome, err error) {
	for i := range changes {
		outcomes = append(outcomes, b.host.Apply(&changes[i]))
	}
	return outcomes, nil
}

// Publish does nothing, since replicas get no messages.
func (*Backend) Publish(_, _ []byte) {}

// Check refuses only writes to a replica.
func (b *Backend) Check(feature backend.Feature) error {
	if feature == backend.Writes && b.node.IsReplica() {
		return engine.ErrNotServed
	}
	return nil
}

// Replication is offered.
func (b *Backend) Replication() (backend.Replication, error) { return operator{b.node}, nil }

// Membership is not offered.
func (*Backend) Membership() (backend.Membership, error) { return nil, errStandalone }

// EdgeServer is offered once edge.Upstream wraps the backend.
func (*Backend) EdgeServer() (backend.EdgeServer, error) { return nil, errStandalone }

// operator is the node as an operator commands it, who may have its data replaced.
type operator struct{ *replication.Node }

func (o operator) Follow(address string) { o.Node.Follow(address, true) }
