package cluster

import (
	"errors"
	"slices"
	"sync"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// A pipeline of calls is decided in passes. A pass sends one batch to each owner, all at once, and decides the chains that have
// to be split beside them (chain.go). A call stays for the next pass if an earlier one on its shards is under way elsewhere, or
// if its owner no longer serves it. So most pipelines take one pass, and no call overtakes another on its shard.

// TryDecide decides a request if this node serves all of its keys.
func (c *Cluster) TryDecide(r *decide.Request, d *decide.Decision) (decided bool, err error) {
	if alwaysSplits(r) || !c.Store.Serves(r.Shards(), r.At) {
		return false, nil
	}
	err = c.Decider.Decide(r, d)
	return !errors.Is(err, engine.ErrNotServed), err
}

// alwaysSplits says whether a chain is decided in parts even if one node has all of its keys. A call is remembered differently
// whole and in parts, and a retry must find it even if its shards have met or parted since.
func alwaysSplits(r *decide.Request) bool {
	return len(r.Keys) > 1 && r.Shards() != r.Keys[0].Shards() && r.ID() != nil
}

// pipeline is the memory of one DecideAll.
type pipeline struct {
	// waiting has the calls that have not run, whose error is engine.ErrNotServed meanwhile.
	waiting []*backend.Call
	batches []batch
	chains  []*backend.Call
	running sync.WaitGroup
}

// batch is the calls of a pass that go to one owner.
type batch struct {
	owner   *Node
	calls   []*backend.Call
	message []byte
	// sent is nil for this node's own batch.
	sent *rpc.Call
}

var pipelines = sync.Pool{New: func() any { return new(pipeline) }}

// DecideAll decides calls wherever their keys are, those on one shard in their order. A call is sent again only if it is sure
// not to have run.
func (c *Cluster) DecideAll(calls []*backend.Call) {
	p := pipelines.Get().(*pipeline)
	p.waiting = append(p.waiting[:0], calls...)
	for _, call := range calls {
		call.Err = engine.ErrNotServed
	}
	pass := func() (endedAny bool) {
		c.plan(p)
		c.run(p)
		return p.dropDone()
	}
	// A pass that ends no call has met a handover, and is tried again until that has had its time.
	for progress := true; progress && len(p.waiting) > 0; {
		progress = c.untilServed(pass)
	}
	fail(p.waiting, ErrDown)
	pipelines.Put(p) // not after a panic
}

func fail(calls []*backend.Call, err error) {
	for _, call := range calls {
		call.Err = err
	}
}

// plan sorts the waiting calls into the batches and chains of the next pass.
func (c *Cluster) plan(p *pipeline) {
	p.batches = p.batches[:0]
	p.chains = p.chains[:0]
	if !c.Ready() {
		fail(p.waiting, errCutOff)
		return
	}
	t := c.Topology()
	// A batch keeps its calls in order, and a chain runs by itself. So a chain waits for all earlier calls on its shards, and
	// blocks all later ones, as does any call that is left for the next pass.
	var batched, blocked engine.ShardSet
	for _, call := range p.waiting {
		shards := call.Request.Shards()
		owner := soleOwner(t, call.Request)
		switch {
		case shards&blocked != 0, owner == nil && shards&batched != 0:
			blocked |= shards
		case owner == nil:
			blocked |= shards
			p.chains = append(p.chains, call)
		case owner.Down:
			call.Err = errOwnerDown
		default:
			batched |= shards
			b := p.batchFor(owner)
			b.calls = append(b.calls, call)
		}
	}
}

// soleOwner returns the node that decides a request in one step, or nil if it has to be split.
func soleOwner(t *Topology, r *decide.Request) *Node {
	owner := t.Shards[r.Keys[0].Shard()].Owner.Node
	elsewhere := func(key engine.Key) bool { return t.Shards[key.Shard()].Owner.Node != owner }
	if alwaysSplits(r) || slices.ContainsFunc(r.Keys[1:], elsewhere) {
		return nil
	}
	return t.Node(owner)
}

func (p *pipeline) batchFor(owner *Node) *batch {
	for i := range p.batches {
		if p.batches[i].owner == owner {
			return &p.batches[i]
		}
	}
	p.batches = slices.Grow(p.batches, 1)[:len(p.batches)+1]
	b := &p.batches[len(p.batches)-1]
	b.owner = owner
	b.calls = b.calls[:0]
	b.sent = nil
	return b
}

// run returns once every batch and chain of the pass has ended.
func (c *Cluster) run(p *pipeline) {
	for i := range p.batches {
		if b := &p.batches[i]; b.owner.ID != c.self.ID {
			b.send(c.conn(b.owner.PeerAddress, forDecisions))
		}
	}
	deadline := time.Now().Add(callTimeout)
	// The last chain, which is mostly the only one, needs no goroutine.
	for i, call := range p.chains {
		if i < len(p.chains)-1 {
			p.running.Go(func() { call.Err = c.decideInParts(call.Request, call.Decision) })
		} else {
			call.Err = c.decideInParts(call.Request, call.Decision)
		}
	}
	for i := range p.batches {
		if b := &p.batches[i]; b.sent == nil {
			c.decideHere(b.calls)
		} else {
			b.receive(deadline)
		}
	}
	p.running.Wait()
}

func (c *Cluster) decideHere(calls []*backend.Call) {
	now := c.Store.Now()
	for _, call := range calls {
		call.Request.At = now
	}
	remote.Local{Decider: c.Decider}.DecideAll(calls)
}

func (b *batch) send(conn *rpc.Conn) {
	message := b.message[:0]
	for _, call := range b.calls {
		message = remote.AppendRequest(message, call.Request, false)
	}
	b.sent = conn.Start(methodDecide, message)
	if cap(message) <= rpc.Small {
		b.message = message
	}
}

// serveDecisions answers a batch from another node.
func (c *Cluster) serveDecisions(message, answers []byte) ([]byte, error) {
	return remote.Serve(answers, message, remote.Local{Decider: c.Decider}, c.Store.Now()), nil
}

func (b *batch) receive(deadline time.Time) {
	defer b.sent.Release()
	if err := b.sent.Result(max(time.Until(deadline), time.Nanosecond)); err != nil {
		fail(b.calls, rpc.Classify(err, ErrDown, ErrUncertain))
		return
	}
	answers := wire.NewReader(b.sent.Answer)
	for _, call := range b.calls {
		answer := remote.ReadAnswer(&answers)
		call.Err = answer.Fill(call.Request, call.Decision)
	}
}

// dropDone keeps the calls that are still to run, and says whether there are fewer. After a call that could not be decided, the
// later ones on its shards fail too, so that a client can repeat them in their order.
func (p *pipeline) dropDone() bool {
	before := len(p.waiting)
	var failed engine.ShardSet
	p.waiting = slices.DeleteFunc(p.waiting, func(call *backend.Call) bool {
		if errors.Is(call.Err, engine.ErrNotServed) {
			if call.Request.Shards()&failed == 0 {
				return false
			}
			call.Err = ErrDown
		}
		if errors.Is(call.Err, engine.ErrUnavailable) {
			failed |= call.Request.Shards()
		}
		return true
	})
	return len(p.waiting) < before
}
