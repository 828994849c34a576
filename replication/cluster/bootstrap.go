package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// greeting is a node's answer to one that looks for a cluster.
type greeting struct {
	Identity
	// InCluster says that it has Raft state.
	InCluster bool
}

func (c *Cluster) inCluster() bool { return c.raft.LastIndex() > 0 }

// bootstrap starts Raft with the first nodes, once it sees exactly as many as expected and none of them has a cluster. They
// all do, with the same configuration.
func (c *Cluster) bootstrap() {
	for waited := 0; c.Founders > 0 && !c.inCluster() && c.ctx.Err() == nil; waited++ {
		servers := []raft.Server{{ID: raft.ServerID(c.self.ID), Address: raft.ServerAddress(c.PeerAddress)}}
		var problems []error
		for _, address := range c.Join {
			var g greeting
			if err := c.ask(address, methodGreet, true, &g); err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", address, err))
			} else if g.InCluster {
				return
			} else {
				servers = append(servers, raft.Server{ID: raft.ServerID(g.ID), Address: raft.ServerAddress(g.PeerAddress)})
			}
		}
		slices.SortFunc(servers, func(a, b raft.Server) int { return cmp.Compare(a.Address, b.Address) })
		servers = slices.Compact(servers)
		if len(servers) == c.Founders {
			err := c.raft.BootstrapCluster(raft.Configuration{Servers: servers}).Error()
			if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
				c.fail(fmt.Errorf("cannot found the cluster: %w", err))
			}
			return
		}
		if waited%50 == 10 {
			c.Log.Warn("waiting for exactly --bootstrap-expect nodes", "found", len(servers), "expected", c.Founders, "cause", errors.Join(problems...))
		}
		sleep(c.ctx, renewInterval)
	}
}
