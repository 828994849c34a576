package web

import (
	"fmt"
	"time"
)

type nodeStatus struct {
	Address string `json:"address"`
	// State is up when all is well.
	State  string `json:"state"`
	Detail string `json:"detail"`
}

func (s *site) nodes() (role string, nodes []nodeStatus) {
	nodes = []nodeStatus{}
	if c := s.host.Cluster; c != nil {
		for _, n := range c.Health().Nodes {
			detail := fmt.Sprintf("owns %d slots, replicates %d", n.Slots, n.ReplicaSlots)
			if n.ID == c.Self() {
				detail += "; this node"
			}
			if n.Leader {
				detail += "; leader"
			}
			nodes = append(nodes, nodeStatus{n.Address, n.State, detail})
		}
		return "cluster", nodes
	}
	if s.host.Replication == nil {
		return "primary", nodes
	}
	if u := s.host.Replication.Upstream(); u != nil {
		primary := nodeStatus{u.Address, "up", "primary"}
		if u.Err != nil {
			primary.State, primary.Detail = "down", "primary: "+u.Err.Error()
		} else if !u.Up {
			primary.State = "copying"
		}
		return "replica", append(nodes, primary)
	}
	for _, r := range s.host.Replication.Replicas() {
		replica := nodeStatus{r.Address, "copying", "replica"}
		if r.Copied {
			replica.State, replica.Detail = "up", fmt.Sprint("replica, at most ", r.Lag.Round(time.Millisecond), " behind")
		}
		nodes = append(nodes, replica)
	}
	return "primary", nodes
}

func (s scrape) peers() {
	if node := s.host.Replication; node != nil {
		replicas, upstream, lag := node.Replicas(), node.Upstream(), 0.0
		for _, r := range replicas {
			lag = max(lag, r.Lag.Seconds())
		}
		s.gauge("replicas", "Connected replicas.")(float64(len(replicas)))
		s.gauge("replica_lag_seconds", "The most that a replica with a whole copy may be behind.")(lag)
		s.gauge("primary_link_up", "1 if this is a replica that follows its primary.")(oneIf(upstream != nil && upstream.Up))
	}
	if s.host.Cluster == nil {
		return
	}
	health := s.host.Cluster.Health()
	s.gauge("cluster_slots_deciding", "Slots with a live owner, of 16,384.")(float64(health.Deciding))
	s.gauge("cluster_slots_protected", "Slots with a current replica.")(float64(health.Protected))
	s.gauge("cluster_slots_moving", "Slots whose owner or replica is changing.")(float64(health.Moving))
	counts := map[string]float64{"up": 0, "down": 0}
	for _, n := range health.Nodes {
		counts[n.State]++
	}
	nodes := s.gauge("cluster_nodes", "Members, by their state.", "state")
	for state, count := range counts {
		nodes(count, state)
	}
}
