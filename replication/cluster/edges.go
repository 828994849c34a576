package cluster

import (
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
