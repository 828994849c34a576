package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"limitd/engine/policy"
	"limitd/replication/backend"
)

// ErrRefused is wrapped by the error of a change that the cluster has considered and not made.
var ErrRefused = policy.ErrRefused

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
		err = fmt.Errorf("%w: %s", ErrRefused, o.Refusal)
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

// OfferFile tells the cluster this node's policy file. It comes to apply everywhere if it is forced, if it is the first, or
// if it has changed since this node last offered one.
func (c *Cluster) OfferFile(text []byte, forced bool) error {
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
