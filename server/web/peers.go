package web

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"limitd/replication/edge"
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
	if e := s.host.Edge; e != nil {
		return "edge", append(nodes, upstreamStatus(e))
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

func upstreamStatus(e *edge.Edge) nodeStatus {
	s := e.Status()
	detail := fmt.Sprintf("upstream; edges: %d; calls decided there: %d, from allowances: %d, without it: %d; to report: %d",
		s.Edges, s.Answers[edge.FromUpstream], s.Answers[edge.FromAllowance], s.Answers[edge.FromFallback], s.Unreported)
	return nodeStatus{cmp.Or(s.Address, strings.Join(e.Addresses, ", ")), s.State(), detail}
}

func (s scrape) edge() {
	status := s.host.Edge.Status()
	s.gauge("upstream_up", "1 if this edge is connected to its upstream.")(oneIf(status.Address != ""))
	s.gauge("upstream_slots_down", "Slots, of 16,384, whose calls follow --upstream-down.")(float64(status.SlotsDown))
	s.counter("upstream_requests_total", "Calls, loans, returns and reports sent to the upstream.")(float64(status.Requests))
	s.gauge("edges", "The number of edges that this one takes its share by.")(float64(status.Edges))
	s.gauge("edge_hot_limits", "Limits that this edge may decide from allowances.")(float64(status.HotLimits))
	s.gauge("edge_unreported", "Limits with changes that the upstream has yet to hear of.")(float64(status.Unreported))
	s.counter("edge_refused_reports_total", "Reports that the upstream could not take.")(float64(status.RefusedReports))
	answers := s.counter("edge_answers_total", "Calls, by what decided them.", "source")
	for source, n := range status.Answers {
		answers(float64(n), edge.Source(source).String())
	}
}

func (s scrape) peers() {
	if s.host.Edge != nil {
		s.edge()
		return
	}
	s.gauge("connected_edges", "Edges that are connected to this node.")(float64(s.host.Hub.Edges()))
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
