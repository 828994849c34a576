package cluster

// This file says where commands run in a cluster, and what they may do there.

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/replication/backend"
)

var errInCluster = errors.New("not allowed in cluster mode")

// Place is by the slot of the keys. Work without keys runs here.
func (c *Cluster) Place(keys []engine.Key, work backend.Work, at engine.Instant) (backend.Place, error) {
	inOtherSlot := func(key engine.Key) bool { return key.Slot() != keys[0].Slot() }
	switch oneSlot := !slices.ContainsFunc(keys, inOtherSlot); {
	case !oneSlot && work == backend.PerKey:
		return backend.Apart, nil
	case !oneSlot:
		return 0, backend.ErrCrossSlot
	case len(keys) == 0 || c.Holds(keys[0].Shards(), at):
		return backend.Here, nil
	}
	return backend.Owner, nil
}

// Holds is true for the shards that this node owns, while its lease lasts.
func (c *Cluster) Holds(shards engine.ShardSet, at engine.Instant) bool {
	return c.Store.Serves(shards, at)
}

// Keyspace is the shards that this node owns, if it decides for all of them.
func (c *Cluster) Keyspace() (engine.ShardSet, error) {
	switch {
	case !c.Ready():
		return 0, backend.Error{Kind: ErrDown, Text: "this node is not in touch with a majority of the cluster"}
	case c.Topology().OwnedBy(c.self.ID)&^c.Store.Served() != 0:
		return 0, backend.Error{Kind: ErrDown, Text: "some of this node's slots are being handed over"}
	}
	return c.Store.Served(), nil
}

// Check refuses what needs all keys, or the keys and the settings, under one node's locks.
func (*Cluster) Check(feature backend.Feature) error {
	switch feature {
	case backend.Writes, backend.Snapshots, backend.WhenFull:
		return nil
	}
	return errInCluster
}

// Replication is not offered, since a cluster makes its own replicas.
func (*Cluster) Replication() (backend.Replication, error) { return nil, errInCluster }

// Membership is offered.
func (c *Cluster) Membership() (backend.Membership, error) { return c, nil }

// EdgeServer is offered once edge.Upstream wraps the backend.
func (*Cluster) EdgeServer() (backend.EdgeServer, error) { return nil, errInCluster }
