package cluster

import "limitd/engine"

// Health is the cluster as this node sees it.
type Health struct {
	// State is ok, degraded (some slots would not survive the loss of their node), failing (some do not decide), forming or
	// cut-off (this node is out of touch, so the rest may be out of date).
	State string
	// These count slots.
	Deciding, Protected, Moving int
	Nodes                       []NodeHealth
}

// NodeHealth describes a member.
type NodeHealth struct {
	ID      NodeID
	Address string
	// State is up, down, stopping or removing.
	State               string
	Slots, ReplicaSlots int
	Leader              bool
}

// Health describes the cluster.
func (c *Cluster) Health() Health {
	t := c.Topology()
	h := Health{State: "ok", Deciding: SlotCount(t.Deciding()), Protected: SlotCount(t.Protected()), Moving: SlotCount(t.Moving())}
	switch {
	case !t.Formed:
		h.State = "forming"
	case !c.Ready():
		h.State = "cut-off"
	case h.Deciding < engine.Slots:
		h.State = "failing"
	case h.Protected < engine.Slots:
		h.State = "degraded"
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
		h.Nodes = append(h.Nodes, NodeHealth{n.ID, n.ClientAddress, state, SlotCount(t.OwnedBy(n.ID)), SlotCount(t.CopiedTo(n.ID)), n.ID == c.Leader()})
	}
	return h
}
