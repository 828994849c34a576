package cluster

import (
	"maps"
	"math/bits"
	"slices"
)

// maxNodes keeps a share of at least two shards for each node.
const maxNodes = 32

// knowledge is what the leader knows of the nodes. One that is in neither map may or may not hold a lease.
type knowledge struct {
	// alive has the last report of each node that renews its lease.
	alive map[NodeID]*report
	// dead has the nodes whose lease is sure to have run out.
	dead map[NodeID]bool
	// founders is how many nodes Raft's configuration has.
	founders int
	removing []NodeID
}

// planner works out the next topology. It does no I/O and reads no clock.
type planner struct {
	*Topology
	knowledge
}

// plan returns the next topology, or nil if the present one stands.
func plan(present *Topology, k knowledge) *Topology {
	p := planner{present.clone(), k}
	p.Version++
	p.updateMembers()
	if p.Shards[0].Owner.Node == "" {
		p.found()
	}
	if p.Shards[0].Owner.Node != "" {
		for i := range p.Shards {
			p.absorbReport(i)
			p.failOver(&p.Shards[i])
		}
		p.balanceOwners()
		for i := range p.Shards {
			p.advance(&p.Shards[i])
		}
		p.balanceReplicas()
		p.Formed = p.Formed || p.Where(func(a *Assignment) bool { return !a.Current }) == 0
		p.dropRemoved()
	}
	if p.sameAs(present) {
		return nil
	}
	return p.Topology
}

func (p *planner) holder(id NodeID) Holder { return Holder{id, p.Version} }

// isUp says that a node renews its lease, in the process that the topology knows.
func (p *planner) isUp(id NodeID) bool {
	n, r := p.Node(id), p.alive[id]
	return n != nil && r != nil && r.Boot == n.Boot
}

func (p *planner) updateMembers() {
	for _, id := range slices.Sorted(maps.Keys(p.alive)) {
		r, n := p.alive[id], p.Node(id)
		switch {
		case slices.Contains(p.Removed, id):
		case n == nil:
			if p.Name == "" {
				p.Name = r.Boot
			}
			// A node that comes with a dead one's address has lost its directory, and takes its place.
			for i := range p.Nodes {
				p.Nodes[i].Removing = p.Nodes[i].Removing || p.Nodes[i].Down && p.Nodes[i].PeerAddress == r.PeerAddress
			}
			taken := slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.PeerAddress == r.PeerAddress })
			if !taken && len(p.Nodes) < maxNodes {
				p.Nodes = append(p.Nodes, Node{Identity: r.Identity})
			}
		case n.Boot == r.Boot || p.restart(id):
			n.Identity = r.Identity
			n.Down = false
			n.Leaving = r.Leaving
		}
	}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		n.Down = n.Down || p.dead[n.ID]
		n.Removing = n.Removing || slices.Contains(p.removing, n.ID)
	}
}

// replicaOutdoesDisk holds just after a handover too, when the new owner may have saved none of the shard yet.
func (a *Assignment) replicaOutdoesDisk() bool {
	return a.Current || a.Former.Node != "" && a.Former == a.Replica
}

// restart deals with a node that has only what was on its disk. A current replica has more, and so takes over. It returns
// false while it is not known whether one is there.
func (p *planner) restart(id NodeID) bool {
	for _, a := range p.Shards {
		if other := a.Replica.Node; a.Owner.Node == id && a.replicaOutdoesDisk() && p.alive[other] == nil && !p.dead[other] {
			return false
		}
	}
	for i := range p.Shards {
		switch a := &p.Shards[i]; id {
		case a.Owner.Node:
			if a.replicaOutdoesDisk() && p.isUp(a.Replica.Node) {
				p.promote(a)
			} else {
				a.Owner = p.holder(id)
				a.Current = false
				a.Handover = 0
			}
		case a.Replica.Node:
			a.Replica = p.holder(id)
			a.Current = false
		case a.Target.Node:
			a.Target = p.holder(id)
		}
	}
	return true
}

// found deals the shards out once all the first nodes are there.
func (p *planner) found() {
	if n := len(p.Nodes); n >= p.founders && n > 1 {
		for i := range p.Shards {
			owner := i * n / len(p.Shards)
			p.Shards[i].Owner = p.holder(p.Nodes[owner].ID)
			p.Shards[i].Replica = p.holder(p.Nodes[(owner+1+i%(n-1))%n].ID)
		}
	}
}

// promote swaps the owner and the replica.
func (p *planner) promote(a *Assignment) {
	*a = Assignment{Owner: p.holder(a.Replica.Node), Replica: p.holder(a.Owner.Node)}
}

func (p *planner) absorbReport(shard int) {
	a := &p.Shards[shard]
	if !p.isUp(a.Owner.Node) {
		return
	}
	r := p.alive[a.Owner.Node]
	// A holder that has restarted has lost what it acknowledged.
	keepsUp := func(h Holder) bool {
		restarted := p.alive[h.Node] != nil && !p.isUp(h.Node)
		return h.Node != "" && r.Current[h.Node][shard] == a.token(h) && !restarted
	}
	if !a.Current && keepsUp(a.Replica) {
		a.CurrentSince = p.Version
	}
	a.Current = keepsUp(a.Replica)
	switch {
	case a.Handover != 0 && r.Drained[shard] == a.Handover && a.Current && p.isUp(a.Replica.Node):
		p.promote(a)
		a.Former = a.Replica
	case a.Handover == 0 && keepsUp(a.Target):
		a.Replica = a.Target
		a.Target = Holder{}
		a.Current = true
		a.CurrentSince = p.Version
	}
	if a.Current {
		a.Former = Holder{}
	}
}

// failOver replaces an owner that is down. Without a current replica that would hand out spent quota again, so the shard
// waits for its owner, unless that is being removed.
func (p *planner) failOver(a *Assignment) {
	switch owner := p.Node(a.Owner.Node); {
	case !owner.Down:
	case (a.Current || owner.Removing) && p.isUp(a.Replica.Node):
		p.promote(a)
	case owner.Removing:
		if id := p.leastLoaded(p.ownerCounts(), ""); id != "" {
			*a = Assignment{Owner: p.holder(id)}
		}
	}
}

// advance takes the next step toward a shard's heir, away from a node that is going, and to a replica that can serve.
func (p *planner) advance(a *Assignment) {
	takes := func(id NodeID) bool { return p.Node(id).takesShards() }
	if !p.isUp(a.Owner.Node) {
		return
	}
	if !takes(a.Heir) || a.Heir == a.Owner.Node {
		a.Heir = ""
	}
	if !takes(a.Target.Node) {
		a.Target = Holder{}
	}
	wanted := a.Heir
	if wanted == "" && !takes(a.Replica.Node) && a.Target.Node == "" {
		wanted = p.leastLoaded(p.replacementReplicas(a), a.Owner.Node)
	}
	switch {
	case wanted == "" || wanted == a.Replica.Node || wanted == a.Target.Node:
	case a.Current && !p.Node(a.Replica.Node).Down:
		a.Target = p.holder(wanted)
	default:
		a.Replica = p.holder(wanted)
		a.Target = Holder{}
		a.Current = false
	}
	ready := a.Current && takes(a.Replica.Node) && (a.Heir == a.Replica.Node || !takes(a.Owner.Node))
	if !ready {
		a.Handover = 0
	} else if a.Handover == 0 && p.replicaHasSaved(a) {
		a.Handover = p.Version
	}
}

// replicaHasSaved says whether the replica has the shard on its disk. An owner that had it only in memory would come back
// without it if all nodes crashed.
func (p *planner) replicaHasSaved(a *Assignment) bool {
	return p.isUp(a.Replica.Node) && p.alive[a.Replica.Node].Saved >= a.CurrentSince
}

// replacementReplicas is replicaCounts for the nodes that can take the place of a shard's replica. A node cannot refuse a copy, so the
// shard rather goes without one until its replica is back.
func (p *planner) replacementReplicas(a *Assignment) map[NodeID]int {
	counts := p.replicaCounts()
	if old := p.Node(a.Replica.Node); old == nil || old.Removing {
		return counts
	}
	maps.DeleteFunc(counts, func(id NodeID, _ int) bool {
		r := p.alive[id]
		return r != nil && r.Room > 0 && r.Data+p.incoming(id)+p.sizeOf(a) > r.Room
	})
	return counts
}

// sizeOf takes a shard to be as large as the others on its owner.
func (p *planner) sizeOf(a *Assignment) int64 {
	id := a.Owner.Node
	if p.alive[id] == nil {
		return 0
	}
	held := p.Where(func(other *Assignment) bool {
		return other.Owner.Node == id || other.Replica.Node == id && other.Current
	})
	return p.alive[id].Data / int64(bits.OnesCount64(uint64(held)))
}

// incoming returns the size of the copies that a node has yet to get.
func (p *planner) incoming(id NodeID) (size int64) {
	for i := range p.Shards {
		if a := &p.Shards[i]; a.Target.Node == id || a.Replica.Node == id && !a.Current {
			size += p.sizeOf(a)
		}
	}
	return size
}

// counts gives each node that takes shards the number for which role names it.
func (p *planner) counts(role func(*Assignment) NodeID) map[NodeID]int {
	counts := map[NodeID]int{}
	for i := range p.Nodes {
		if n := &p.Nodes[i]; n.takesShards() {
			counts[n.ID] = 0
		}
	}
	for i := range p.Shards {
		if _, takes := counts[role(&p.Shards[i])]; takes {
			counts[role(&p.Shards[i])]++
		}
	}
	return counts
}

func futureOwner(a *Assignment) NodeID {
	if a.Heir != "" {
		return a.Heir
	}
	return a.Owner.Node
}

func futureReplica(a *Assignment) NodeID {
	if a.Target.Node != "" {
		return a.Target.Node
	}
	return a.Replica.Node
}

func (p *planner) ownerCounts() map[NodeID]int   { return p.counts(futureOwner) }
func (p *planner) replicaCounts() map[NodeID]int { return p.counts(futureReplica) }

func (p *planner) leastLoaded(counts map[NodeID]int, except NodeID) (least NodeID) {
	for _, n := range p.Nodes {
		if count, takes := counts[n.ID]; takes && n.ID != except && (least == "" || count < counts[least]) {
			least = n.ID
		}
	}
	return least
}

// balanceOwners names heirs until the shares differ by one at most. It prefers shards whose replica is the heir already.
func (p *planner) balanceOwners() {
	counts := p.ownerCounts()
	least := p.leastLoaded(counts, "")
	for _, free := range []bool{true, false} {
		for i := range p.Shards {
			a := &p.Shards[i]
			count, takes := counts[a.Owner.Node]
			if p.Formed && a.Heir == "" && takes && count > counts[least]+1 && (!free || a.Replica.Node == least) {
				a.Heir = least
				counts = p.ownerCounts()
				least = p.leastLoaded(counts, "")
			}
		}
	}
}

// balanceReplicas waits for the owners to be balanced, since each handover changes a replica too.
func (p *planner) balanceReplicas() {
	if p.Where(func(a *Assignment) bool { return a.Heir != "" || a.Handover != 0 }) != 0 {
		return
	}
	counts := p.replicaCounts()
	for i := range p.Shards {
		a := &p.Shards[i]
		least := p.leastLoaded(counts, a.Owner.Node)
		if a.Current && a.Target.Node == "" && p.isUp(a.Owner.Node) && least != "" && counts[a.Replica.Node] > counts[least]+1 {
			a.Target = p.holder(least)
			counts = p.replicaCounts()
		}
	}
}

func (p *planner) dropRemoved() {
	for _, n := range slices.Clone(p.Nodes) {
		if n.Removing && p.OwnedBy(n.ID)|p.CopiedTo(n.ID) == 0 {
			p.Removed = append(p.Removed, n.ID)
			p.Nodes = slices.DeleteFunc(p.Nodes, func(other Node) bool { return other.ID == n.ID })
		}
	}
}
