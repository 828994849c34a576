package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"limitd/engine"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/link"
	"limitd/replication/remote"
)

// handoverPatience is how long a request waits for a slot that is changing hands.
const handoverPatience = 1500 * time.Millisecond

var (
	// ErrDown is wrapped by the error of a request that has not run, and may be repeated.
	ErrDown = backend.ErrClusterDown
	// ErrUncertain is wrapped by the error of a request that may have run, and so must not be repeated.
	ErrUncertain error = backend.Error{Kind: backend.ErrUncertain, Text: "a node did not answer, or a part of the chain failed, so the call may or may not have taken effect"}

	errCutOff = fmt.Errorf("%w: this node is not in touch with a majority of the cluster", ErrDown)
)

// Forwarder sends requests to their owners. One goroutine may use it, and it reuses its buffers.
type Forwarder struct{ legs []leg }

// leg is the requests that go to one node.
type leg struct {
	owner    *Node
	shards   engine.ShardSet
	requests []*backend.Command
	message  []byte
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
	return nil, fmt.Errorf("%w: its node is down, and had no current replica", ErrDown)
}

// untilServed calls try until it returns true, for as long as a handover may take.
func (c *Cluster) untilServed(try func() (served bool)) bool {
	if try() {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ctx, handoverPatience)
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

// Forward runs requests where their shards are served, those of one shard in order. All nodes work at once. A request is sent
// again only if it is sure not to have run.
//
// It returns once the first is done. Others may be left, so that large replies do not pile up. The caller releases those before
// the first that is, and calls again with the rest.
func (c *Cluster) Forward(requests []backend.Command) {
	f := new(Forwarder)
	if c.untilServed(func() bool { c.forwardOnce(f, requests); return requests[0].Done() }) {
		return
	}
	// Requests that the last try has held back were not refused.
	for i := range f.legs {
		for _, r := range f.legs[i].requests {
			if !r.Done() {
				r.Err = ErrDown
			}
		}
	}
}

func (c *Cluster) forwardOnce(f *Forwarder, requests []backend.Command) {
	f.legs = f.legs[:0]
	held := 0
	for i := range requests {
		r := &requests[i]
		held += len(r.Reply)
		if r.Done() {
			continue
		}
		owner, err := c.owner(r.Shard)
		if err != nil {
			r.Err = err
			continue
		}
		// The owner may change between two look-ups, and a shard's requests must stay in one leg.
		n := slices.IndexFunc(f.legs, func(l leg) bool { return l.shards.Has(r.Shard) })
		if n < 0 {
			n = slices.IndexFunc(f.legs, func(l leg) bool { return l.owner.ID == owner.ID })
		}
		if n < 0 {
			n, f.legs = len(f.legs), slices.Grow(f.legs, 1)[:len(f.legs)+1]
			l := &f.legs[n]
			l.owner, l.shards, l.requests = owner, 0, l.requests[:0]
		}
		l := &f.legs[n]
		l.shards, l.requests = l.shards|1<<r.Shard, append(l.requests, r)
	}
	if held >= remote.EnoughReplies {
		f.legs = f.legs[:min(1, len(f.legs))]
	}
	// Each leg waits by itself, so that a silent node ties up no connection to another. This node's own runs here.
	here := max(0, slices.IndexFunc(f.legs, func(l leg) bool { return l.owner.ID == c.self.ID }))
	var others sync.WaitGroup
	for i := range f.legs {
		if i != here {
			others.Go(func() { c.travel(&f.legs[i]) })
		}
	}
	if len(f.legs) > 0 {
		c.travel(&f.legs[here])
	}
	others.Wait()
}

func (l *leg) fail(err error) {
	for _, r := range l.requests {
		r.Reply, r.Err = nil, err
	}
}

func (c *Cluster) travel(l *leg) {
	size := 0
	for _, r := range l.requests {
		size += 1 + binary.MaxVarintLen32 + len(r.Request)
	}
	message := append(slices.Grow(link.Start(l.message), 1+size), askForward)
	body := len(message)
	for _, r := range l.requests {
		message = wire.AppendField(append(message, byte(r.Shard)), r.Request)
	}
	if cap(message) <= link.Small {
		l.message = message
	}
	var err error
	if l.owner.ID == c.self.ID {
		err = l.read(link.Hold(c.Store.Budget(), c.serveForward(message[body:], nil, true)))
	} else if started, unsent := c.send(l.owner.PeerAddress, message); unsent != nil {
		l.fail(fmt.Errorf("%w: %w", ErrDown, unsent))
	} else {
		var answer *link.Message
		if answer, err = started.conn.ReceiveWithin(c.Store.Budget(), callTimeout, func([]byte) bool { return true }); err == nil {
			err = l.read(answer)
		}
		started.end(err)
	}
	if err != nil {
		l.fail(fmt.Errorf("%w (%w)", ErrUncertain, err))
	}
}

// An answer has each request's reply after its length in four bytes. An empty reply says that the request has not run: the shard
// is not served there, or a short answer is large enough. The answer ends before a request that there was no memory to read.
const lengthSize = 4

func (c *Cluster) serveForward(requests, answer []byte, short bool) []byte {
	execute := c.executors.Get().(Executor)
	var refused engine.ShardSet
	for r := wire.NewReader(requests); r.More(); {
		shard, request, start := int(r.Byte()), r.Field(), len(answer)
		if !r.OK() {
			break
		}
		// Once one request of a shard is refused, a later one must not overtake it.
		answer = append(answer, 0, 0, 0, 0)
		if !refused.Has(shard) && (!short || start < remote.EnoughReplies) {
			var served bool
			if answer, served = execute(request, answer); !served {
				refused |= 1 << shard
			}
		}
		binary.BigEndian.PutUint32(answer[start:], uint32(len(answer)-start-lengthSize))
	}
	c.executors.Put(execute) // not after a panic
	return answer
}

// read hands the replies out, and the answer with the last of them.
func (l *leg) read(answer *link.Message) error {
	var last *backend.Command
	defer func() {
		if last == nil {
			answer.Release()
		} else {
			last.Answer = answer
		}
	}()
	body, left := answer.Body, len(answer.Body)+answer.Dropped
	if left == 0 {
		l.requests[0].Err = backend.ErrNoRoomForCommand
	}
	for i, r := range l.requests {
		// With that much left, each of the rest has an empty reply.
		if left == 0 || len(body) < left && left == lengthSize*(len(l.requests)-i) {
			break
		}
		if len(body) < lengthSize || int(binary.BigEndian.Uint32(body)) > left-lengthSize {
			return errors.New("an answer is cut short")
		}
		end := lengthSize + int(binary.BigEndian.Uint32(body))
		if end > len(body) {
			r.LoseReply()
		} else if end > lengthSize {
			r.Reply, last = body[lengthSize:end], r
		}
		body, left = body[min(end, len(body)):], left-end
	}
	return nil
}
