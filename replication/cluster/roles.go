package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/replication"
	"limitd/replication/backend"
)

// maxLag is how far a replica may be behind and still count as current.
const maxLag = time.Second

// roles is what this node does for its shards.
type roles struct {
	// mu is held to change the topology, and shared to apply a stream by it.
	mu sync.RWMutex

	// saved is the report's Saved.
	saved atomic.Uint64

	streamsMu sync.Mutex
	streams   map[NodeID]*outbound
	// handovers has each shard's Handover, and stopped when this node stopped deciding for it.
	handovers replication.Tokens
	stopped   [engine.ShardCount]time.Time
}

// adopt acts on a new topology.
func (c *Cluster) adopt(t *Topology) {
	c.roles.mu.Lock()
	defer c.roles.mu.Unlock()
	old := c.Topology()
	// What Raft replays at a start was meant for an earlier process.
	if me := t.Node(c.self.ID); me == nil || me.Boot != c.self.Boot || c.ctx.Err() != nil {
		c.Store.Serve(0)
		c.topology.Store(t)
		return
	}
	serving := t.Where(func(a *Assignment) bool { return t.Formed && a.Owner.Node == c.self.ID && a.Handover == 0 })
	c.Store.Serve(serving)
	c.topology.Store(t)
	if unheld := ^(t.OwnedBy(c.self.ID) | t.CopiedTo(c.self.ID)); unheld != 0 && t.Formed {
		c.Store.Drop(unheld & c.Store.Occupied())
	}
	c.directStreams(t)
	for _, n := range t.Nodes {
		before := old.Node(n.ID)
		if before == nil || before.Boot != n.Boot || before.Down != n.Down {
			c.peers.hangUp(&n)
			c.Log.Info("a node's state has changed", "node", n.ID, "address", n.PeerAddress, "down", n.Down)
		}
	}
	if owned := t.OwnedBy(c.self.ID); owned != old.OwnedBy(c.self.ID) {
		c.Log.Info("this node's share has changed", "slots", backend.SlotCount(owned), "epoch", t.Version)
	}
}

// saveCopies takes a snapshot whenever a replica on this node has become current, so that the node may take the shard over.
func (c *Cluster) saveCopies() {
	unsaved := func(a *Assignment) bool {
		return a.Replica.Node == c.self.ID && a.Current && a.CurrentSince > c.roles.saved.Load()
	}
	for c.changed.Await(c.ctx, func() bool { return c.Topology().Where(unsaved) != 0 }) {
		version := c.Topology().Version
		if c.Save != nil {
			_ = c.Save() // it logs, and a failing disk must not keep slots on a node that stops
		}
		c.roles.saved.Store(version)
		c.changed.Raise()
	}
}

func (c *Cluster) report() *report {
	t := c.Topology()
	r := &report{Identity: c.self, Cluster: t.Name, Version: t.Version, Leaving: c.leaving.Load(), Current: map[NodeID]replication.Tokens{}}
	r.Saved = c.roles.saved.Load()
	r.Data = c.Store.DataMemory()
	if c.Store.WhenFull() == engine.Refuse {
		r.Room = c.Store.ReserveStart()
	}
	c.roles.streamsMu.Lock()
	defer c.roles.streamsMu.Unlock()
	for id, s := range c.roles.streams {
		if s.sender == nil || !s.sender.KeepsUp(maxLag) {
			continue
		}
		p := s.sender.Progress()
		r.Current[id] = p.Tokens
		for i := range p.Tokens.Shards().All() {
			if t.Shards[i].Replica.Node == id && p.Through.After(c.roles.stopped[i]) {
				r.Drained[i] = c.roles.handovers[i]
			}
		}
	}
	return r
}
