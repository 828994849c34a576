package cluster

import (
	"errors"
	"slices"
	"time"

	"limitd/engine/limiter"
)

const (
	// leaveTimeout bounds a stopping node's wait for others to take its slots.
	leaveTimeout = 20 * time.Second
	// leaveGrace lets the other nodes learn that it has none, and end their calls to it.
	leaveGrace = 300 * time.Millisecond
)

// renewLease reports to the leader for as long as the node runs. That is also how a new node joins.
func (c *Cluster) renewLease() {
	var lastTrouble time.Time
	for attempt, good := 0, time.Now(); c.ctx.Err() == nil; attempt++ {
		changed := c.changed.Next()
		if err := c.renewOnce(attempt); err == nil {
			good = time.Now()
		} else if time.Since(good) > leaseTime && time.Since(lastTrouble) > 10*time.Second && (c.inCluster() || c.Founders == 0) {
			lastTrouble = time.Now()
			c.Log.Warn("this node cannot reach the cluster's leader, and decides nothing", "cause", err)
		}
		select {
		case <-c.ctx.Done():
		case <-changed:
			sleep(c.ctx, time.Millisecond)
		case <-time.After(renewInterval):
		}
	}
}

// contact returns the leader's address, or else that of some node which may know it.
func (c *Cluster) contact(attempt int) string {
	if address := c.leaderAddress(); address != "" {
		return address
	}
	addresses := slices.Clone(c.Join)
	for _, n := range c.Topology().Nodes {
		addresses = append(addresses, n.PeerAddress)
	}
	// Once there is a lease to lose, no time is spent on a node that may be dead.
	if len(addresses) == 0 || c.Ready() {
		return c.PeerAddress
	}
	return addresses[attempt%len(addresses)]
}

func (c *Cluster) renewOnce(attempt int) error {
	if c.Store.Stuck() {
		return errStuck
	}
	asked := c.Store.Now().Mono
	answer, err := c.callControl(c.contact(attempt), methodRenewLease, mayRelay, c.report().encode())
	if err != nil {
		return err
	}
	g := readGrant(answer)
	if g.Removed {
		sleep(c.ctx, leaveGrace)
		c.fail(errRemoved)
	}
	if g.Version > 0 && c.awaitTopology(g.Version, renewInterval) {
		wasReady := c.Ready()
		c.Store.ServeUntil(asked + limiter.Micros(leaseTime.Microseconds()))
		if c.Ready() && !wasReady {
			c.Log.Info("this node is in touch with the cluster", "node", c.self.ID)
			c.changed.Raise()
		}
	}
	return nil
}

var errStuck = errors.New("one of its shards is stuck, so it lets its lease run out for its replicas to take over")

// stepDownWhileStuck keeps a node with a stuck shard from leading Raft, since it could not adopt a topology. It has its own
// goroutine, because those that plan and renew leases may be waiting for just that.
func (c *Cluster) stepDownWhileStuck() {
	for ; c.ctx.Err() == nil; sleep(c.ctx, raftTimeout) {
		if c.Store.Stuck() && c.Leader() == c.self.ID {
			_ = c.raft.LeadershipTransfer().Error() // the next look tries again
		}
	}
}

// Forget has a node hand over all that it holds and leave for good. That goes on after the call.
func (c *Cluster) Forget(id string) error {
	return c.ask(c.contact(0), methodRemove, NodeID(id), new(bool))
}

// leave hands this node's slots to others, as far as there are any to take them. Calls go on meanwhile.
func (c *Cluster) leave() {
	c.leaving.Store(true)
	c.changed.Raise()
	ownsShards := func() bool { return c.Topology().OwnedBy(c.self.ID) != 0 }
	canTakeOver := func(n Node) bool { return n.ID != c.self.ID && n.takesShards() }
	for start := time.Now(); time.Since(start) < leaveTimeout && c.ctx.Err() == nil; sleep(c.ctx, 10*time.Millisecond) {
		if !c.Ready() || !ownsShards() || !slices.ContainsFunc(c.Topology().Nodes, canTakeOver) {
			break
		}
	}
	if ownsShards() {
		c.Log.Warn("this node stops with slots that no other has taken")
	} else if c.Leader() == c.self.ID && c.ctx.Err() == nil {
		_ = c.raft.LeadershipTransfer().Error() // otherwise there is an election
	}
	sleep(c.ctx, leaveGrace)
}
