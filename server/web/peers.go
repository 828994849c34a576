package web

func (s scrape) peers() {
	if node := s.host.Replication; node != nil {
		replicas, upstream, lag := node.Replicas(), node.Upstream(), 0.0
		for _, r := range replicas {
			lag = max(lag, r.Lag.Seconds())
		}
		s.gauge("replicas", "Connected replicas.")(float64(len(replicas)))
		s.gauge("replica_lag_seconds", "The most that a replica with a whole copy may be behind.")(lag)
		if upstream != nil {
			s.gauge("primary_link_up", "1 if this replica follows its primary.")(oneIf(upstream.Up))
		}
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
