package cluster

import (
	"slices"
	"sync"
	"sync/atomic"
)

// OtherNodesEdges counts the edges that are connected to the other nodes that answer.
func (c *Cluster) OtherNodesEdges() int {
	var asking sync.WaitGroup
	var sum atomic.Int64
	for _, n := range c.Topology().Nodes {
		if n.ID != c.self.ID && !n.Down {
			asking.Go(func() {
				var edges int64
				_ = c.ask(n.PeerAddress, askEdges, true, &edges) // its edges will come to another node
				sum.Add(edges)
			})
		}
	}
	asking.Wait()
	return int(sum.Load())
}

// Owners returns a byte for each shard, which is the same for those of one node.
func (c *Cluster) Owners() (owners []byte) {
	t := c.Topology()
	for _, shard := range t.Shards {
		owners = append(owners, byte(slices.IndexFunc(t.Nodes, func(n Node) bool { return n.ID == shard.Owner.Node })))
	}
	return owners
}
