package app

import (
	"limitd/replication"
	"limitd/replication/backend"
	"limitd/replication/cluster"
	"limitd/replication/edge"
	"limitd/replication/standalone"
)

// chooseBackend is the one place that asks what kind of node this is to be.
func (a *App) chooseBackend() backend.Backend {
	n := a.host.Node
	if a.Edge != nil {
		a.Edge.Store, a.Edge.Decider, a.Edge.Log = n.Store, n.Decider, n.Log
		return edge.Backend{Edge: edge.New(*a.Edge)}
	}
	hub := edge.HubConfig{Store: n.Store, Decider: n.Decider, Ready: n.Ready, Log: n.Log}
	hub.NewExecutor = func() edge.Executor { return a.host.NewEdgeExecutor() }
	if a.Cluster == nil {
		replicas := replication.NewNode(a.ctx, n.Store, a.Security, n.Log)
		if a.DialPrimary != nil {
			replicas.Dial = a.DialPrimary
		}
		return edge.Upstream{Backend: standalone.New(n.Store, n.Decider, replicas, a.Primary), Hub: edge.NewHub(hub)}
	}
	a.Cluster.Store, a.Cluster.Decider, a.Cluster.Log = n.Store, n.Decider, n.Log
	if a.snapshots != nil {
		a.Cluster.Save = a.snapshots.Save
	}
	member := cluster.New(*a.Cluster)
	hub.Cluster = member
	upstream := edge.Upstream{Backend: member, Hub: edge.NewHub(hub)}
	member.CountEdges = upstream.Hub.Edges
	if a.policyFile != nil {
		a.policyFile.Install = member.InstallPolicies
	}
	return upstream
}
