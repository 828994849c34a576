package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"limitd/engine"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// handoverTimeout is how long a request waits for a slot that is changing hands.
const handoverTimeout = 1500 * time.Millisecond

var (
	// ErrDown is wrapped by the error of a request that has not run, and may be repeated.
	ErrDown = backend.ErrClusterDown
	// ErrUncertain is wrapped by the error of a request that may have run, and so must not be repeated.
	ErrUncertain error = backend.Error{Kind: backend.ErrUncertain, Text: "a node did not answer, or a part of the chain failed, so the call may or may not have taken effect"}

	errCutOff    = fmt.Errorf("%w: this node is not in touch with a majority of the cluster", ErrDown)
	errOwnerDown = fmt.Errorf("%w: its node is down, and had no current replica", ErrDown)
)

// forwarder is the memory to forward one client's commands.
type forwarder struct{ batches []ownerBatch }

// ownerBatch is the commands that go to one node.
type ownerBatch struct {
	remote.Batch
	owner  *Node
	shards engine.ShardSet
	call   *rpc.Call
}

// owner returns the node that decides for a shard, as far as this one knows.
func (c *Cluster) owner(shard int) (*Node, error) {
	t := c.Topology()
	if !c.Ready() {
		return nil, errCutOff
	}
	if n := t.Node(t.Shards[shard].Owner.Node); !n.Down {
		return n, nil
	}
	return nil, errOwnerDown
}

// untilServed calls try until it returns true, for as long as a handover may take.
func (c *Cluster) untilServed(try func() (served bool)) bool {
	if try() {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ctx, handoverTimeout)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-c.changed.Next():
		case <-time.After(5 * time.Millisecond):
		}
		if try() {
			return true
		}
	}
	return false
}

// Forward runs commands where their shards are served, those of one shard in order. All nodes work at once. A command is sent
// again only if it is sure not to have run.
//
// It returns once the first is done. Others may be left, so that large replies do not pile up. The caller releases those before
// the first that is, and calls again with the rest.
func (c *Cluster) Forward(commands []backend.Command) {
	f, reused := c.forwarders.Get().(*forwarder)
	if !reused {
		f = new(forwarder)
	}
	served := c.untilServed(func() bool {
		c.groupByOwner(f, commands)
		c.runBatches(f.batches)
		return commands[0].Done()
	})
	// Commands that the last try has held back were not refused, and are left.
	for i := 0; i < len(f.batches) && !served; i++ {
		for _, command := range f.batches[i].Commands {
			if !command.Done() {
				command.Err = ErrDown
			}
		}
	}
	c.forwarders.Put(f)
}

// groupByOwner makes batches of the commands that are not done. While large replies are held, it makes only the first.
func (c *Cluster) groupByOwner(f *forwarder, commands []backend.Command) {
	f.batches = f.batches[:0]
	held := 0
	for i := range commands {
		command := &commands[i]
		held += len(command.Reply)
		if command.Done() {
			continue
		}
		owner, err := c.owner(command.Shard)
		if err != nil {
			command.Err = err
			continue
		}
		b := f.batchFor(owner, command.Shard)
		b.shards |= 1 << command.Shard
		b.Commands = append(b.Commands, command)
	}
	if held >= rpc.Small/2 {
		f.batches = f.batches[:min(1, len(f.batches))]
	}
}

func (f *forwarder) batchFor(owner *Node, shard int) *ownerBatch {
	// The owner may change between two look-ups, and a shard's commands must stay in one batch.
	i := slices.IndexFunc(f.batches, func(b ownerBatch) bool { return b.shards.Has(shard) })
	if i < 0 {
		i = slices.IndexFunc(f.batches, func(b ownerBatch) bool { return b.owner.ID == owner.ID })
	}
	if i >= 0 {
		return &f.batches[i]
	}
	// An earlier batch's buffers are used again.
	f.batches = slices.Grow(f.batches, 1)[:len(f.batches)+1]
	b := &f.batches[len(f.batches)-1]
	*b = ownerBatch{Batch: b.Batch, owner: owner}
	b.Commands = b.Commands[:0]
	return b
}

// runBatches sends all batches before it runs this node's own or waits for any.
func (c *Cluster) runBatches(batches []ownerBatch) {
	for i := range batches {
		if b := &batches[i]; b.owner.ID != c.self.ID {
			b.call = b.Start(c.conn(b.owner.PeerAddress, forCommands), methodForward)
		}
	}
	deadline := time.Now().Add(callTimeout)
	for i := range batches {
		if b := &batches[i]; b.call == nil {
			b.RunHere(&c.executors, c.Store.Budget())
		} else {
			err := b.call.Result(max(time.Until(deadline), time.Nanosecond))
			b.Finish(b.call, err, ErrDown, ErrUncertain)
		}
	}
}
