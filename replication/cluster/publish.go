package cluster

import (
	"sync"

	"limitd/internal/wire"
	"limitd/replication/link"
)

// maxUnpublished bounds the messages that wait for one node. Beyond it, or the budget, they are dropped.
const maxUnpublished = 32 << 20

// outgoing is the published messages that wait for one node.
type outgoing struct {
	mu      sync.Mutex
	waiting []byte
	charge  link.Charge
	sending bool
}

// Publish sends a message to every other node, without waiting. Each gets this node's in order.
func (c *Cluster) Publish(message []byte) {
	for _, n := range c.Topology().Nodes {
		if n.ID == c.self.ID || n.Down {
			continue
		}
		o := &c.peers.at(n.PeerAddress).published
		o.mu.Lock()
		if len(o.waiting) < maxUnpublished && o.charge.Cover(c.Store.Budget(), len(o.waiting)+len(message)) {
			if o.waiting == nil {
				o.waiting = append(link.Start(nil), askPublish)
			}
			o.waiting = wire.AppendField(o.waiting, message)
		}
		if !o.sending {
			o.sending = true
			go c.sendPublished(n.PeerAddress, o)
		}
		o.mu.Unlock()
	}
}

func (c *Cluster) sendPublished(address string, o *outgoing) {
	for {
		o.mu.Lock()
		batch, charge := o.waiting, o.charge
		o.waiting, o.charge, o.sending = nil, link.Charge{}, batch != nil
		o.mu.Unlock()
		if batch == nil {
			return
		}
		// As in Redis, a message is delivered at most once.
		if started, err := c.send(address, batch); err == nil {
			_ = started.finish(callTimeout, func([]byte) error { return nil })
		}
		charge.Release()
	}
}
