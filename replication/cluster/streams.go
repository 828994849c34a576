package cluster

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"limitd/engine"
	"limitd/replication"
)

// outbound is the stream to one node.
type outbound struct {
	to   Identity
	stop context.CancelFunc
	// sender is nil between connections.
	sender *replication.Sender
	// lead is the last that a sender gave.
	lead int64
}

func (c *Cluster) orderFor(t *Topology, id NodeID) replication.Order {
	order := replication.Order{Version: t.Version}
	for i := range t.OwnedBy(c.self.ID).All() {
		order.Tokens[i] = t.Shards[i].copyFor(id)
	}
	return order
}

// directStreams keeps one stream to each node that is to have some of this one's shards.
func (c *Cluster) directStreams(t *Topology) {
	r := &c.roles
	r.streamsMu.Lock()
	defer r.streamsMu.Unlock()
	for i, a := range t.Shards {
		if r.handovers[i] != a.Handover {
			r.handovers[i] = a.Handover
			r.stopped[i] = time.Now()
		}
	}
	wanted := func(n *Node) bool { return n != nil && !n.Down && t.OwnedBy(c.self.ID)&t.CopiedTo(n.ID) != 0 }
	for _, id := range slices.Sorted(maps.Keys(r.streams)) {
		s := r.streams[id]
		if n := t.Node(id); !wanted(n) || n.Identity != s.to {
			s.stop()
			delete(r.streams, id)
			c.applyLeads()
		} else if s.sender != nil {
			s.sender.Hurry()
		}
	}
	for _, n := range t.Nodes {
		if r.streams[n.ID] == nil && wanted(&n) {
			ctx, stop := context.WithCancel(c.ctx)
			if r.streams == nil {
				r.streams = map[NodeID]*outbound{}
			}
			r.streams[n.ID] = &outbound{to: n.Identity, stop: stop}
			s := r.streams[n.ID]
			c.tasks.Go(func() { c.keepStreaming(ctx, s) })
		}
	}
}

func (c *Cluster) keepStreaming(ctx context.Context, s *outbound) {
	for ; ctx.Err() == nil; sleep(ctx, redialDelay) {
		socket, err := c.dial(ctx, s.to.PeerAddress, forStream)
		if err != nil {
			continue
		}
		var sender *replication.Sender
		var announced replication.Tokens
		sender = replication.NewSender(c.Store, func() replication.Order { return c.orderFor(c.Topology(), s.to.ID) }, func() {
			c.noteLead(s, sender.Progress().Lead)
			handingOver := c.Topology().OwnedBy(c.self.ID)&^c.Store.Served() != 0
			if tokens := sender.Progress().Tokens; tokens != announced || handingOver {
				announced = tokens
				c.changed.Raise()
			}
		})
		if sender.Open(ctx, socket, encode([2]Identity{c.self, s.to})) != nil {
			continue
		}
		c.setSender(s, sender)
		if err := sender.Run(); ctx.Err() == nil {
			c.Log.Warn("the stream to a replica has ended", "node", s.to.ID, "cause", err)
		}
		c.setSender(s, nil)
	}
}

func (c *Cluster) setSender(s *outbound, sender *replication.Sender) {
	c.roles.streamsMu.Lock()
	defer c.roles.streamsMu.Unlock()
	s.sender = sender
}

func (c *Cluster) noteLead(s *outbound, lead int64) {
	c.roles.streamsMu.Lock()
	defer c.roles.streamsMu.Unlock()
	s.lead = lead
	c.applyLeads()
}

// applyLeads makes this node refuse what its fullest replica has no room for. The caller holds streamsMu.
func (c *Cluster) applyLeads() {
	var most int64
	for _, s := range c.roles.streams {
		most = max(most, s.lead)
	}
	c.Store.SetReplicaLead(most)
}

var errStaleStream = errors.New("the stream is between processes that the cluster no longer has")

// receiveStream applies another node's stream, for the shards that it owns and this node is to have.
func (c *Cluster) receiveStream(socket net.Conn) {
	var ends [2]Identity
	receiver := replication.Receiver{
		Store: c.Store, Log: c.Log, Evicts: true,
		Open: func(name []byte) error {
			if decode(name, &ends) != nil || ends[1] != c.self {
				return errStaleStream
			}
			return nil
		},
		Admit: func(version uint64, apply func(engine.ShardSet) error) error {
			return c.admitFrame(&ends[0], version, apply)
		},
	}
	err := receiver.Run(c.ctx, socket)
	c.Log.Debug("a stream has ended", "node", ends[0].ID, "cause", err)
}

// admitFrame applies a frame once this node's topology is as new as its sender's was.
func (c *Cluster) admitFrame(sender *Identity, version uint64, apply func(engine.ShardSet) error) error {
	caughtUp := c.awaitTopology(version, callTimeout)
	c.roles.mu.RLock()
	defer c.roles.mu.RUnlock()
	t := c.Topology()
	if from := t.Node(sender.ID); !caughtUp || c.ctx.Err() != nil || from == nil || from.Boot != sender.Boot {
		return errStaleStream
	}
	return apply(t.OwnedBy(sender.ID) & t.CopiedTo(c.self.ID))
}
