package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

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
	asked := c.Store.Now().Mono
	answer, err := c.callControl(c.contact(attempt), methodRenewLease, mayRelay, c.report().append(nil))
	if err != nil {
		return err
	}
	g := readGrant(answer)
	if g.Removed {
		sleep(c.ctx, leaveGrace)
		c.fail(ErrRemoved)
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

// AwaitReady returns false if ctx ends before the node is Ready.
func (c *Cluster) AwaitReady(ctx context.Context) bool { return c.changed.Await(ctx, c.Ready) }

// Remove has a node hand over all that it holds and leave for good. That goes on after the call.
func (c *Cluster) Remove(id NodeID) error { return c.ask(c.contact(0), methodRemove, id, new(bool)) }

// Leave hands this node's slots to others, as far as there are any to take them. Calls go on meanwhile.
func (c *Cluster) Leave() {
	if !c.tasks.Enter() {
		return
	}
	defer c.tasks.Leave()
	c.leaving.Store(true)
	c.changed.Raise()
	holds := func() (bool, bool) {
		t := c.Topology()
		return t.OwnedBy(c.self.ID) != 0, slices.ContainsFunc(t.Nodes, func(n Node) bool { return n.ID != c.self.ID && n.takesShards() })
	}
	for start := time.Now(); time.Since(start) < leaveTimeout && c.Ready() && c.ctx.Err() == nil; sleep(c.ctx, 10*time.Millisecond) {
		if owns, hasHeirs := holds(); !owns || !hasHeirs {
			break
		}
	}
	if owns, _ := holds(); owns {
		c.Log.Warn("this node stops with slots that no other has taken")
	} else if c.raft.State() == raft.Leader {
		_ = c.raft.LeadershipTransfer().Error() // otherwise there is an election
	}
	sleep(c.ctx, leaveGrace)
}

// Stop ends the node's goroutines and closes its storage. Nothing changes the store afterwards. Other nodes take it for a crash,
// unless Leave came first.
func (c *Cluster) Stop() {
	c.fail(errors.New("the node is stopping"))
	c.roles.mu.Lock()
	c.Store.Serve(0)
	c.roles.mu.Unlock()
	// Raft may never complete a future that is open when it shuts down, so those who wait for one end first.
	c.tasks.Close()
	if c.raft != nil {
		_ = c.raft.Shutdown().Error() // it is always nil
	}
	if c.Storage != nil && c.Storage.Close != nil {
		if err := c.Storage.Close(); err != nil {
			c.Log.Error("cannot close the cluster's state", "cause", err)
		}
	}
}
