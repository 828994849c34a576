package cluster

import (
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// Decide decides a request wherever its keys are.
func (c *Cluster) Decide(r *engine.Request, d *engine.Decision) error {
	// A call is remembered differently whole and in parts, and a retry must find it even if its shards have met or parted since.
	if len(r.Keys) > 1 && r.Shards() != r.Keys[0].Shards() && r.HasID() {
		return c.decideInParts(r, d)
	}
	for i := range r.Keys {
		if t := c.Topology(); t.Shards[r.Keys[i].Shard()].Owner.Node != t.Shards[r.Keys[0].Shard()].Owner.Node {
			return c.decideInParts(r, d)
		}
	}
	err := c.decideAtOwner(r, d)
	if errors.Is(err, errSplit) {
		return c.decideInParts(r, d)
	}
	return err
}

var errSplit = errors.New("the keys have come to have different owners")

func (c *Cluster) decideAtOwner(r *engine.Request, d *engine.Decision) (err error) {
	served := c.untilServed(func() bool {
		var owner *Node
		if owner, err = c.owner(r.Keys[0].Shard()); err != nil {
			return true
		}
		if len(r.Keys) > 1 && r.Shards()&^c.Topology().OwnedBy(owner.ID) != 0 {
			err = errSplit
		} else {
			err = c.decideOn(owner, r, d)
		}
		return !errors.Is(err, engine.ErrNotServed)
	})
	if !served {
		return ErrDown
	}
	return err
}

func (c *Cluster) decideOn(n *Node, r *engine.Request, d *engine.Decision) error {
	if n.ID != c.self.ID {
		return c.decideAt(n.PeerAddress, r, d)
	}
	return c.decideHere(r, d)
}

var errOtherTenure = errors.New("the key's owner has changed since the charge")

// tenure marks this node's present ownership of a request's shard.
func (c *Cluster) tenure(r *engine.Request) uint64 {
	return xxh3.HashStringSeed(c.self.Boot, c.Topology().Shards[r.Keys[0].Shard()].Owner.Since)
}

func (c *Cluster) decideHere(r *engine.Request, d *engine.Decision) error {
	switch {
	// Only the owner that made a charge may undo it. A later one has another clock and may never have had the charge, so it would
	// give back some other call's.
	case r.Part != nil && r.Part.Step == engine.Undo && r.Part.Tenure != c.tenure(r):
		return errOtherTenure
	case r.Part != nil:
		r.Part.Tenure = c.tenure(r)
	case r.Errand != nil && r.Errand.Task == engine.Borrow:
		r.Errand.Tenure = c.tenure(r)
	}
	r.At = c.Store.Now()
	return c.Store.Decide(r, d)
}

func (c *Cluster) decideAt(address string, r *engine.Request, d *engine.Decision) error {
	call := c.conn(address, forDecisions).Start(methodDecide, remote.AppendRequest(make([]byte, 0, 128), r))
	defer call.Release()
	if err := call.Result(callTimeout); err != nil {
		return rpc.Classify(err, ErrDown, ErrUncertain)
	}
	var answer remote.Answer
	answer.Read(call.Answer, remote.FormOf(r))
	err := answer.Fill(r, d)
	if errors.Is(err, remote.ErrMalformedAnswer) {
		return fmt.Errorf("%w (%w)", ErrUncertain, err)
	}
	return err
}

// TryDecide decides a request if this node serves all of its keys.
func (c *Cluster) TryDecide(r *engine.Request, d *engine.Decision) (decided bool, err error) {
	if len(r.Keys) > 1 && r.Shards() != r.Keys[0].Shards() && r.HasID() || !c.Store.Serves(r.Shards(), r.At) {
		return false, nil
	}
	err = c.Store.Decide(r, d)
	return !errors.Is(err, engine.ErrNotServed), err
}

// DecideAll decides calls wherever their keys are.
func (c *Cluster) DecideAll(calls []*backend.Call) {
	for _, call := range calls {
		call.Err = c.Decide(call.Request, call.Decision)
	}
}
