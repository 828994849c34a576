package standalone

import (
	"fmt"
	"time"

	"limitd/replication"
	"limitd/replication/backend"
)

// Role is primary or replica.
func (b *Backend) Role() backend.Role {
	if b.node.IsReplica() {
		return backend.Role{Name: "replica", RedisMode: "standalone"}
	}
	return backend.Role{Name: "primary", RedisMode: "standalone"}
}

// Status describes the primary or the replicas.
func (b *Backend) Status() (s backend.Status) {
	primary := b.node.Upstream()
	describeReplicas(&s, b.node.Replicas())
	if primary != nil {
		describePrimary(&s, primary)
	}
	s.AddFlag("primary_link_up", "1 if this is a replica that follows its primary.", primary != nil && primary.Up)
	return s
}

func describePrimary(s *backend.Status, primary *replication.UpstreamStatus) {
	link, roleState := "down", "connect"
	peer := backend.Peer{Address: primary.Address, State: "copying", Detail: "primary"}
	switch {
	case primary.Up:
		link, roleState = "up", "connected"
		peer.State = "up"
	case primary.Copying:
		roleState = "sync"
	}
	host, port := backend.SplitAddress(primary.Address)
	s.AddInfo("Replication", "master_host", host)
	s.AddInfo("Replication", "master_port", port)
	s.AddInfo("Replication", "master_link_status", link)
	s.AddInfo("Replication", "master_sync_in_progress", primary.Copying)
	if primary.Err != nil {
		s.AddInfo("Replication", "master_link_error", primary.Err)
		peer.State, peer.Detail = "down", "primary: "+primary.Err.Error()
	}
	s.Peers = []backend.Peer{peer}
	s.RoleReply = []any{"slave", host, port, roleState, int64(0)}
}

func describeReplicas(s *backend.Status, replicas []replication.ReplicaStatus) {
	var longestLag time.Duration
	var listed []any
	s.AddInfo("Replication", "connected_slaves", len(replicas))
	for i, r := range replicas {
		state := "sync"
		peer := backend.Peer{Address: r.Address, State: "copying", Detail: "replica"}
		if r.Copied {
			state = "online"
			peer.State, peer.Detail = "up", fmt.Sprint("replica, at most ", r.Lag.Round(time.Millisecond), " behind")
		}
		host, port := backend.SplitAddress(r.Address)
		s.AddInfo("Replication", fmt.Sprint("slave", i),
			fmt.Sprintf("ip=%s,port=%d,state=%s,offset=0,lag=%d,lag_ms=%d", host, port, state, r.Lag/time.Second, r.Lag.Milliseconds()))
		s.Peers = append(s.Peers, peer)
		listed = append(listed, []any{host, fmt.Sprint(port), "0"})
		longestLag = max(longestLag, r.Lag)
	}
	s.RoleReply = []any{"master", int64(0), listed}
	s.AddMetric("replicas", "Connected replicas.", float64(len(replicas)))
	s.AddMetric("replica_lag_seconds", "The most that a replica with a whole copy may be behind.", longestLag.Seconds())
}
