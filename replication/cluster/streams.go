package cluster

import (
	"context"
	"errors"
	"time"

	"limitd/engine"
	"limitd/replication"
	"limitd/replication/link"
)

// outbound is the stream to one node.
type outbound struct {
	to   Identity
	stop context.CancelFunc
	// sender is nil between connections.
	sender *replication.Sender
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
			r.handovers[i], r.stopped[i] = a.Handover, time.Now()
		}
	}
	wanted := func(n *Node) bool { return n != nil && !n.Down && t.OwnedBy(c.self.ID)&t.CopiedTo(n.ID) != 0 }
	for id, s := range r.streams {
		if n := t.Node(id); !wanted(n) || n.Identity != s.to {
			s.stop()
			delete(r.streams, id)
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
			go c.keepStreaming(ctx, r.streams[n.ID])
		}
	}
}

func (c *Cluster) keepStreaming(ctx context.Context, s *outbound) {
	for ; ctx.Err() == nil; sleep(ctx, redialDelay) {
		raw, err := c.dial(s.to.PeerAddress, forStream)
		if err != nil {
			continue
		}
		conn := link.New(raw)
		if conn.Send(append(link.Start(nil), encode([2]Identity{c.self, s.to})...)) != nil {
			conn.Close()
			continue
		}
		var sender *replication.Sender
		var announced replication.Tokens
		sender = replication.NewSender(c.Store, conn, func() replication.Order { return c.orderFor(c.Topology(), s.to.ID) }, func() {
			handingOver := c.Topology().OwnedBy(c.self.ID)&^c.Store.Served() != 0
			if tokens := sender.Progress().Tokens; tokens != announced || handingOver {
				announced = tokens
				c.changed.Raise()
			}
		})
		c.setSender(s, sender)
		if err := sender.Run(ctx); ctx.Err() == nil {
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

var errStaleStream = errors.New("the stream is between processes that the cluster no longer has")

// receiveStream applies another node's stream, for the shards that it owns and this node is to have.
func (c *Cluster) receiveStream(conn *link.Conn) {
	var ends [2]Identity
	if message, err := conn.Receive(callTimeout); err != nil || decode(message, &ends) != nil || ends[1] != c.self {
		return
	}
	err := (&replication.Receiver{Store: c.Store, Admit: func(version uint64, apply func(engine.ShardSet) error) error {
		ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
		defer cancel()
		caughtUp := c.changed.Await(ctx, func() bool { return c.Topology().Version >= version })
		c.roles.mu.RLock()
		defer c.roles.mu.RUnlock()
		t := c.Topology()
		if from := t.Node(ends[0].ID); !caughtUp || c.ctx.Err() != nil || from == nil || from.Boot != ends[0].Boot {
			return errStaleStream
		}
		return apply(t.OwnedBy(ends[0].ID) & t.CopiedTo(c.self.ID))
	}}).Run(conn)
	c.Log.Debug("a stream has ended", "node", ends[0].ID, "cause", err)
}
