package cluster

import (
	"encoding/binary"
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
				// The edges of a node that does not answer will come to another.
				answer, _ := c.callControl(n.PeerAddress, methodCountEdges, noRelay, nil)
				edges, _ := binary.Uvarint(answer)
				sum.Add(int64(edges))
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
