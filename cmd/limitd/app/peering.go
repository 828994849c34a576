package app

import (
	"context"
	"errors"
	"time"

	"limitd/replication/cluster"
)

// offerPolicies takes the place of installing the policy file in a cluster.
func (a *App) offerPolicies(text []byte) error {
	if a.host == nil {
		a.policyText = text
		return nil
	}
	return a.host.Cluster.OfferFile(text, true)
}

// startPeering makes the node ready as soon as its role allows. failed is closed if it cannot go on.
func (a *App) startPeering(ctx context.Context) (failed <-chan struct{}, err error) {
	if a.host.Cluster == nil {
		if a.Primary != "" {
			a.host.Replication.Follow(a.Primary, false)
		}
		if a.host.Edge != nil {
			err = a.host.Edge.Start(a.host.Deliver)
		}
		if err == nil {
			a.becomeReady()
		}
		return nil, err
	}
	if err := a.host.Cluster.Start(a.host.ClusterHandlers()); err != nil {
		return nil, err
	}
	// Clients must not find a policy missing that the file has.
	a.host.SetLoading(a.policyText != nil)
	go func() {
		for a.host.Cluster.AwaitReady(ctx) && a.policyText != nil {
			err := a.host.Cluster.OfferFile(a.policyText, false)
			if err == nil || errors.Is(err, cluster.ErrRefused) {
				if err != nil {
					a.Log.Error("the policy file is refused; the cluster's policies stay", "cause", err)
				}
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		if ctx.Err() == nil {
			a.becomeReady()
		}
	}()
	return a.host.Cluster.Failed(), nil
}

// stopPeering hands the node's slots over while it still serves, then drains its clients.
func (a *App) stopPeering(drain func()) error {
	if a.host.Cluster == nil {
		drain()
		if a.host.Edge != nil {
			a.host.Edge.Stop()
		}
		return nil
	}
	err := a.host.Cluster.Err()
	a.host.Cluster.Leave()
	drain()
	a.host.Cluster.Stop()
	if errors.Is(err, cluster.ErrRemoved) {
		a.Log.Warn(err.Error())
		return nil
	}
	return err
}
