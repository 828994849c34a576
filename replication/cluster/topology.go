package cluster

import (
	"errors"
	"fmt"
	"slices"

	"limitd/engine"
)

// NodeID names a node for as long as its data directory lasts: 40 hexadecimal digits.
type NodeID string

// Identity is how a node is reached.
type Identity struct {
	ID NodeID
	// Boot differs at each start of the process.
	Boot string
	// PeerAddress is for other nodes, and ClientAddress for RESP.
	PeerAddress, ClientAddress string
}

// Node is a member.
type Node struct {
	Identity
	// Down says that its lease has run out.
	Down bool
	// Leaving says that it is stopping, and Removing that it is to go for good.
	Leaving, Removing bool
}

// takesShards says whether the node is one to give work to.
func (n *Node) takesShards() bool { return n != nil && !n.Down && !n.Leaving && !n.Removing }

// Holder is a node with a role for a shard.
type Holder struct {
	Node NodeID
	// Since is the version of the topology at which the node's copy began to count.
	Since uint64
}

// Assignment says who holds a shard: a run of slots that always move together.
type Assignment struct {
	// Owner decides. Replica takes over if it fails. Target is being filled to become the replica.
	Owner, Replica, Target Holder
	// Current says that the replica has a whole copy, and keeps up. CurrentSince is the version at which that last came true.
	Current      bool
	CurrentSince uint64
	// Former is the replica, if it has handed the shard over and is not current yet.
	Former Holder
	// Heir is the node that is to own the shard, for balance.
	Heir NodeID
	// Handover is the version at which the owner was told to stop deciding, so that the replica can take over with
	// nothing lost, or 0.
	Handover uint64
}

// token names one copy from the present owner to a holder.
func (a *Assignment) token(h Holder) uint64 { return max(a.Owner.Since, h.Since) }

// copyFor returns the token of the copy that a node is to have, or 0.
func (a *Assignment) copyFor(id NodeID) uint64 {
	for _, h := range [...]Holder{a.Replica, a.Target} {
		if h.Node == id && id != "" {
			return a.token(h)
		}
	}
	return 0
}

// Topology is what Raft holds about the nodes and the slots. A published one never changes.
type Topology struct {
	// Version is the epoch. It counts the changes.
	Version uint64
	// Name tells clusters apart.
	Name string
	// Formed says that every shard has had a current replica.
	Formed  bool
	Nodes   []Node
	Removed []NodeID
	Shards  [engine.ShardCount]Assignment
}

func (t *Topology) clone() *Topology {
	next := *t
	next.Nodes, next.Removed = slices.Clone(t.Nodes), slices.Clone(t.Removed)
	return &next
}

// sameAs compares all but the versions.
func (t *Topology) sameAs(other *Topology) bool {
	return t.Name == other.Name && t.Formed == other.Formed && t.Shards == other.Shards &&
		slices.Equal(t.Nodes, other.Nodes) && slices.Equal(t.Removed, other.Removed)
}

// check vets a topology from another node or the disk for all that its users rely on.
func (t *Topology) check() error {
	if t == nil || len(t.Nodes) > maxNodes {
		return errors.New("a topology is missing, or has too many nodes")
	}
	for i := range t.Nodes {
		if n := &t.Nodes[i]; n.ID == "" || t.Node(n.ID) != n {
			return fmt.Errorf("a topology is malformed, at the node %.40q", n.ID)
		}
	}
	isMember := func(h Holder) bool { return t.Node(h.Node) != nil && h.Since > 0 }
	dealt := t.Formed || t.Shards != [engine.ShardCount]Assignment{}
	for i, a := range t.Shards {
		hasReplica, hasTarget := a.Replica.Node != "" || a.Current, a.Target.Node != ""
		if dealt && !isMember(a.Owner) || hasReplica && !isMember(a.Replica) || hasTarget && !isMember(a.Target) {
			return fmt.Errorf("a topology is malformed, at the slot %d", i*engine.SlotsPerShard)
		}
	}
	return nil
}

// Node returns the member with that id, or nil.
func (t *Topology) Node(id NodeID) *Node {
	for i := range t.Nodes {
		if t.Nodes[i].ID == id {
			return &t.Nodes[i]
		}
	}
	return nil
}

// Where returns the shards whose assignment passes a test.
func (t *Topology) Where(test func(*Assignment) bool) (shards engine.ShardSet) {
	for i := range t.Shards {
		if test(&t.Shards[i]) {
			shards |= 1 << i
		}
	}
	return shards
}

// OwnedBy returns the shards that a node owns.
func (t *Topology) OwnedBy(id NodeID) engine.ShardSet {
	return t.Where(func(a *Assignment) bool { return a.Owner.Node == id })
}

// CopiedTo returns the shards of which a node is the replica or the target.
func (t *Topology) CopiedTo(id NodeID) engine.ShardSet {
	return t.Where(func(a *Assignment) bool { return a.copyFor(id) != 0 })
}

// Deciding returns the shards that have a live owner.
func (t *Topology) Deciding() engine.ShardSet {
	return t.Where(func(a *Assignment) bool { return t.Formed && !t.Node(a.Owner.Node).Down })
}

// Protected returns the shards that would survive the loss of their owner.
func (t *Topology) Protected() engine.ShardSet {
	return t.Deciding() & t.Where(func(a *Assignment) bool { return a.Current && !t.Node(a.Replica.Node).Down })
}

// Moving returns the shards whose roles are about to change.
func (t *Topology) Moving() engine.ShardSet {
	return t.Where(func(a *Assignment) bool { return a.Heir != "" || a.Target.Node != "" || a.Handover != 0 })
}
