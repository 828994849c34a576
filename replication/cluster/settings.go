package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"limitd/engine/policy"
	"limitd/replication/backend"
)

// agree commits an entry, and waits a short while for the nodes that are up to apply it.
func (c *Cluster) agree(e *entry) (o outcome, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, leaseTime)
	defer cancel()
	for c.leaderAddress() == "" && c.Ready() && ctx.Err() == nil {
		sleep(ctx, planInterval)
	}
	if !c.Ready() {
		return o, errCutOff
	}
	if err := c.ask(c.contact(0), methodPropose, e, &o); err != nil {
		return o, fmt.Errorf("the cluster did not confirm the change, which may or may not take effect: %w", err)
	}
	var wg sync.WaitGroup
	for _, n := range c.Topology().Nodes {
		if !n.Down {
			// A node that does not answer applies it as soon as it hears from the leader.
			wg.Go(func() { _ = c.ask(n.PeerAddress, methodAwaitApplied, o.Index, new(bool)) })
		}
	}
	wg.Wait()
	if o.Refusal != "" {
		err = fmt.Errorf("%w: %s", policy.ErrRefused, o.Refusal)
	}
	return o, err
}

func (c *Cluster) awaitApplied(index uint64) bool {
	return c.await(shortCallTimeout*3/4, func() bool { return c.state.applied() >= index })
}

// Change commits the changes in one entry, which every node applies.
func (c *Cluster) Change(changes []backend.Change) ([]backend.Outcome, error) {
	o, err := c.agree(&entry{Changes: changes})
	if err == nil && len(o.Outcomes) != len(changes) {
		err = ErrUncertain
	}
	return o.Outcomes, err
}

// InstallPolicies takes the place of installing a policy file on this node alone.
func (c *Cluster) InstallPolicies(text []byte) error {
	if c.state == nil {
		c.policyFile = text
		return nil
	}
	return c.offerFile(text, true)
}

// becomeReady calls ready once the node is in touch with the cluster. Clients must not find a policy missing that the file has,
// so that is offered first.
func (c *Cluster) becomeReady(ready func()) {
	for c.changed.Await(c.ctx, c.Ready) && c.ctx.Err() == nil {
		var err error
		if c.policyFile != nil {
			err = c.offerFile(c.policyFile, false)
		}
		if errors.Is(err, policy.ErrRefused) {
			c.Log.Error("the policy file is refused; the cluster's policies stay", "cause", err)
			err = nil
		}
		if err == nil {
			ready()
			return
		}
		sleep(c.ctx, renewInterval)
	}
}

// offerFile tells the cluster this node's policy file. It comes to apply everywhere if it is forced, if it is the first, or
// if it has changed since this node last offered one.
func (c *Cluster) offerFile(text []byte, forced bool) error {
	digest := fmt.Sprintf("%x", sha256.Sum256(text))
	if digest != c.state.offered(c.self.ID) || forced && !c.state.hasFile(text) {
		if _, err := c.agree(&entry{File: &fileOffer{c.self.ID, text, digest, forced}}); err != nil {
			return err
		}
	}
	if !c.state.hasFile(text) {
		c.Log.Warn("this node's policy file differs from the cluster's, which applies; POLICY RELOAD here makes this one apply")
	}
	return nil
}
