package cluster

import (
	"errors"
	"fmt"
	"slices"

	"limitd/engine"
	"limitd/replication/backend"
)

var errInCluster = errors.New("not allowed in cluster mode")

// Backend is the Cluster as the commands use it.
type Backend struct {
	*Cluster
	// CountEdges counts those that are connected to this node. Set it before Start.
	CountEdges func() int
	// policyFile is the text that was read before the cluster could take it.
	policyFile []byte
}

// InstallPolicies takes the place of installing a policy file on this node alone.
func (b *Backend) InstallPolicies(text []byte) error {
	if b.state == nil {
		b.policyFile = text
		return nil
	}
	return b.OfferFile(text, true)
}

// Start joins the cluster. Clients must not find a policy missing that the file has, so they wait until that is offered.
func (b *Backend) Start(host backend.Host, ready func()) error {
	err := b.Cluster.Start(Handlers{
		NewExecutor: host.NewPeerExecutor,
		Deliver:     func(message []byte) { backend.DeliverMessage(host, message) },
		Apply:       host.Apply,
		Edges:       b.CountEdges,
	})
	if err != nil {
		return err
	}
	host.SetLoading(b.policyFile != nil)
	b.tasks.Go(func() {
		for b.AwaitReady(b.ctx) {
			if b.offerFirstFile() {
				ready()
				return
			}
			sleep(b.ctx, renewInterval)
		}
	})
	return nil
}

// offerFirstFile returns false if it has to be tried again.
func (b *Backend) offerFirstFile() (done bool) {
	if b.policyFile == nil {
		return true
	}
	err := b.OfferFile(b.policyFile, false)
	if errors.Is(err, ErrRefused) {
		b.Log.Error("the policy file is refused; the cluster's policies stay", "cause", err)
		return true
	}
	return err == nil
}

// Stop hands the node's slots over while it still serves, and then drains its clients.
func (b *Backend) Stop(drain func()) error {
	err := b.Err()
	b.Leave()
	drain()
	b.Cluster.Stop()
	if errors.Is(err, ErrRemoved) {
		b.Log.Warn(err.Error())
		return nil
	}
	return err
}

// Place is by the slot of the keys. Work without keys runs here.
func (b *Backend) Place(keys []engine.Key, work backend.Work, at engine.Instant) (backend.Place, error) {
	inOtherSlot := func(key engine.Key) bool { return key.Slot() != keys[0].Slot() }
	switch oneSlot := !slices.ContainsFunc(keys, inOtherSlot); {
	case !oneSlot && work == backend.PerKey:
		return backend.Apart, nil
	case !oneSlot:
		return 0, backend.ErrCrossSlot
	case len(keys) == 0 || b.Holds(keys[0].Shards(), at):
		return backend.Here, nil
	}
	return backend.Owner, nil
}

// Holds is true for the shards that this node owns, while its lease lasts.
func (b *Backend) Holds(shards engine.ShardSet, at engine.Instant) bool {
	return b.Store.Serves(shards, at)
}

// Keyspace is the shards that this node owns, if it decides for all of them.
func (b *Backend) Keyspace() (engine.ShardSet, error) {
	switch {
	case !b.Ready():
		return 0, backend.Error{Kind: ErrDown, Text: "this node is not in touch with a majority of the cluster"}
	case b.Topology().OwnedBy(b.Self())&^b.Store.Served() != 0:
		return 0, backend.Error{Kind: ErrDown, Text: "some of this node's slots are being handed over"}
	}
	return b.Store.Served(), nil
}

// Publish sends a message to every other node.
func (b *Backend) Publish(channel, text []byte) {
	b.Cluster.Publish(backend.EncodeMessage(channel, text))
}

// Check refuses what needs all keys, or the keys and the settings, under one node's locks.
func (*Backend) Check(feature backend.Feature) error {
	switch feature {
	case backend.Writes, backend.Snapshots, backend.WhenFull:
		return nil
	}
	return errInCluster
}

// Replication is not offered, since a cluster makes its own replicas.
func (*Backend) Replication() (backend.Replication, error) { return nil, errInCluster }

// Membership is offered.
func (b *Backend) Membership() (backend.Membership, error) { return b, nil }

// EdgeServer is offered once edge.Upstream wraps the backend.
func (*Backend) EdgeServer() (backend.EdgeServer, error) { return nil, errInCluster }

// Forget has a member hand over all that it holds and leave for good. That goes on after the call.
func (b *Backend) Forget(id string) error { return b.Remove(NodeID(id)) }

// Role is cluster.
func (*Backend) Role() backend.Role { return backend.Role{Name: "cluster", RedisMode: "cluster"} }

// Members describes the cluster.
func (b *Backend) Members() backend.Members {
	t, health := b.Topology(), b.Health()
	m := backend.Members{
		State: health.State, Epoch: t.Version, Deciding: health.Deciding, Protected: health.Protected, Moving: health.Moving,
		Self: string(b.Self()), TLS: b.Security.TLS != nil,
	}
	for _, n := range t.Nodes {
		state := "up"
		switch {
		case n.Removing:
			state = "removing"
		case n.Down:
			state = "down"
		case n.Leaving:
			state = "stopping"
		}
		m.Nodes = append(m.Nodes, backend.Member{
			ID: string(n.ID), ClientAddress: n.ClientAddress, PeerAddress: n.PeerAddress, State: state, Down: n.Down,
			Leader: n.ID == b.Leader(), Owned: t.OwnedBy(n.ID), Replicated: t.CopiedTo(n.ID),
		})
	}
	return m
}

// Status has the slots and the members.
func (b *Backend) Status() (s backend.Status) {
	m := b.Members()
	s.AddInfo("Replication", "connected_slaves", 0)
	s.AddMetric("cluster_slots_deciding", "Slots with a live owner, of 16,384.", float64(m.Deciding))
	s.AddMetric("cluster_slots_protected", "Slots with a current replica.", float64(m.Protected))
	s.AddMetric("cluster_slots_moving", "Slots whose owner or replica is changing.", float64(m.Moving))
	counts := map[string]float64{"up": 0, "down": 0}
	for _, n := range m.Nodes {
		counts[n.State]++
		detail := fmt.Sprintf("owns %d slots, replicates %d", backend.SlotCount(n.Owned), backend.SlotCount(n.Replicated))
		if n.ID == m.Self {
			detail += "; this node"
		}
		if n.Leader {
			detail += "; leader"
		}
		s.Peers = append(s.Peers, backend.Peer{Address: n.ClientAddress, State: n.State, Detail: detail})
	}
	for state, count := range counts {
		s.Metrics = append(s.Metrics, backend.Sample{Name: "cluster_nodes", Help: "Members, by their state.", Value: count, Label: "state", LabelValue: state})
	}
	return s
}
