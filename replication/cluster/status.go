package cluster

import (
	"fmt"

	"limitd/engine"
	"limitd/replication/backend"
)

// Role is cluster.
func (*Cluster) Role() backend.Role { return backend.Role{Name: "cluster", RedisMode: "cluster"} }

// Members describes the cluster.
func (c *Cluster) Members() backend.Members {
	t := c.Topology()
	m := backend.Members{
		State: "ok", Epoch: t.Version, TLS: c.Security.TLS != nil,
		Deciding: backend.SlotCount(t.Deciding()), Protected: backend.SlotCount(t.Protected()), Moving: backend.SlotCount(t.Moving()),
	}
	if c.hasStarted() {
		m.Self = string(c.self.ID)
	}
	switch {
	case !t.Formed:
		m.State = "forming"
	case !c.Ready():
		m.State = "cut-off"
	case m.Deciding < engine.Slots:
		m.State = "failing"
	case m.Protected < engine.Slots:
		m.State = "degraded"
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
			Leader: n.ID == c.Leader(), Owned: t.OwnedBy(n.ID), Replicated: t.CopiedTo(n.ID),
		})
	}
	return m
}

// Status has the slots and the members.
func (c *Cluster) Status() (s backend.Status) {
	m := c.Members()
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
