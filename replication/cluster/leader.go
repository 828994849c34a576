package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// leaseTime is how long a node decides after it last asked the leader. It outlasts an election, so the loss of the
	// leader stops no other node's slots, and it bounds how soon a dead node's slots can move.
	leaseTime     = 2 * time.Second
	renewInterval = 100 * time.Millisecond
	// leaseMargin allows for clocks that run at different speeds.
	leaseMargin = 100 * time.Millisecond
	// planInterval is the longest between two looks at the leases.
	planInterval = 50 * time.Millisecond
)

var errNotLeader = errors.New("the cluster has no leader just now")

// leader is what a node knows while it leads Raft.
type leader struct {
	mu sync.Mutex
	// verified is when the last check that this node leads began.
	verified time.Time
	termState
}

// termState is what a leader has gathered in one term. Since its start, no other node has granted a lease.
type termState struct {
	term     uint64
	since    time.Time
	heard    map[NodeID]time.Time
	reports  map[NodeID]*report
	removing []NodeID
	// granted has the Version of each node's last lease.
	granted map[NodeID]uint64
	// expired has the nodes that a topology on its way declares dead. They get no lease meanwhile.
	expired map[NodeID]bool
}

func (c *Cluster) serveLease(request []byte) ([]byte, error) {
	r, err := readReport(request)
	if err != nil {
		return nil, err
	}
	g, err := c.grantLease(r)
	return g.encode(), err
}

func (c *Cluster) grantLease(r *report) (g grant, err error) {
	term := c.raft.CurrentTerm()
	if !c.verifyLead() {
		return g, errNotLeader
	}
	l := &c.leader
	l.mu.Lock()
	defer l.mu.Unlock()
	t := c.Topology()
	switch {
	case l.term != term:
		return g, errNotLeader
	case r.Cluster != "" && t.Name != "" && r.Cluster != t.Name:
		return g, errors.New("the node's data directory belongs to another cluster")
	case slices.Contains(t.Removed, r.ID):
		return grant{Removed: true}, nil
	case c.missesLog(t, r):
		return g, nil
	}
	l.reports[r.ID] = r
	l.heard[r.ID] = time.Now()
	if n := t.Node(r.ID); n != nil && n.Boot == r.Boot && !n.Down && !l.expired[r.ID] {
		g.Version = t.Version
		l.granted[r.ID] = t.Version
	}
	if r.Drained.Shards() != 0 {
		c.changed.Raise()
	}
	return g, nil
}

// verifyLead says whether a majority still follows this node.
func (c *Cluster) verifyLead() bool {
	l := &c.leader
	l.mu.Lock()
	interrupted := time.Since(l.verified) > raftTimeout
	l.mu.Unlock()
	// VerifyLeader accepts answers to heartbeats from before a pause. A commit does not.
	if c.raft.State() != raft.Leader || interrupted && c.raft.Barrier(callTimeout).Error() != nil {
		return false
	}
	began := time.Now()
	if c.raft.VerifyLeader().Error() != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.verified = began
	return true
}

// missesLog says that a node lacks a topology that Raft is sending it. It cannot decide, so its report is no sign of life.
func (c *Cluster) missesLog(t *Topology, r *report) bool {
	var needed uint64
	if n := t.Node(r.ID); n != nil && n.Down {
		needed = t.Version
	} else if n != nil && n.Boot == r.Boot {
		needed = c.leader.granted[r.ID]
	}
	return r.Version < needed && c.isVoter(raft.ServerID(r.ID), raft.ServerAddress(r.PeerAddress))
}

// lead plans the topology whenever this node leads Raft.
func (c *Cluster) lead() {
	for ticks := time.Tick(planInterval); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticks:
		case <-c.changed.Next():
		}
		if c.raft.State() != raft.Leader || !c.beginTerm() {
			continue
		}
		servers := c.raft.GetConfiguration().Configuration().Servers
		if next := plan(c.know(len(servers))); next != nil {
			_, _ = c.propose(&entry{Topology: next}) // the next plan starts from whatever came of it
		}
		c.reconcile(servers)
	}
}

// beginTerm makes sure that this node has applied all that earlier leaders did.
func (c *Cluster) beginTerm() bool {
	l := &c.leader
	term := c.raft.CurrentTerm()
	l.mu.Lock()
	known := l.term == term
	l.mu.Unlock()
	if known {
		return true
	}
	if c.raft.Barrier(callTimeout).Error() != nil || c.raft.CurrentTerm() != term {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.termState = termState{term: term, since: time.Now(), heard: map[NodeID]time.Time{}, reports: map[NodeID]*report{}, granted: map[NodeID]uint64{}}
	c.Log.Info("this node leads the cluster", "term", term)
	return true
}

func (c *Cluster) know(founders int) (*Topology, knowledge) {
	l := &c.leader
	l.mu.Lock()
	defer l.mu.Unlock()
	t := c.Topology()
	k := knowledge{alive: map[NodeID]*report{}, dead: map[NodeID]bool{}, founders: founders, removing: l.removing}
	for id, r := range l.reports {
		if time.Since(l.heard[id]) < leaseTime+leaseMargin {
			k.alive[id] = r
		}
	}
	for _, n := range t.Nodes {
		if k.alive[n.ID] == nil && (n.Down || time.Since(l.since) >= leaseTime+leaseMargin) {
			k.dead[n.ID] = true
		}
	}
	l.expired = k.dead
	return t, k
}

// reconcile takes one step toward a Raft configuration that has the topology's nodes.
func (c *Cluster) reconcile(servers []raft.Server) {
	t := c.Topology()
	for _, s := range servers {
		if id := NodeID(s.ID); slices.Contains(t.Removed, id) {
			if id == c.self.ID {
				_ = c.raft.LeadershipTransfer().Error() // the next look tries again
			} else {
				_ = c.raft.RemoveServer(s.ID, 0, callTimeout).Error() // likewise
			}
			return
		}
	}
	for _, n := range t.Nodes {
		if s := (raft.Server{ID: raft.ServerID(n.ID), Address: raft.ServerAddress(n.PeerAddress)}); !n.Down && !slices.Contains(servers, s) {
			_ = c.raft.AddVoter(s.ID, s.Address, 0, callTimeout).Error() // likewise
			return
		}
	}
}

func (c *Cluster) propose(e *entry) (outcome, error) {
	if c.raft.State() != raft.Leader {
		return outcome{}, errNotLeader
	}
	e.Format = entryFormat
	future := c.raft.Apply(encode(e), callTimeout)
	if err := future.Error(); err != nil {
		return outcome{}, err
	}
	return future.Response().(outcome), nil
}

func (c *Cluster) startRemoval(id *NodeID) (bool, error) {
	if c.raft.State() != raft.Leader {
		return false, errNotLeader
	}
	if err := c.leader.remove(c.Topology(), *id); err != nil {
		return false, err
	}
	begun := func() bool {
		n := c.Topology().Node(*id)
		return n == nil || n.Removing
	}
	if !c.await(callTimeout/2, begun) {
		return false, errNotLeader
	}
	return true, nil
}

func (l *leader) remove(t *Topology, id NodeID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	removing := append(slices.Clone(l.removing), id)
	staying := 0
	for i := range t.Nodes {
		if n := &t.Nodes[i]; n.takesShards() && !slices.Contains(removing, n.ID) {
			staying++
		}
	}
	if t.Node(id) == nil {
		return fmt.Errorf("no node has the id %.40q", id)
	} else if staying < 2 {
		return errors.New("two live nodes must stay, so that each slot has a replica")
	}
	l.removing = removing
	return nil
}
