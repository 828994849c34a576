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
	"limitd/replication/link"
)

// handoverPatience is how long a request waits for a slot that is changing hands.
const handoverPatience = 1500 * time.Millisecond

var (
	// ErrDown is wrapped by the error of a request that has not run, and may be repeated.
	ErrDown error = engine.Unavailable("no node decides for the key just now")
	// ErrUncertain is wrapped by the error of a request that may have run, and so must not be repeated.
	ErrUncertain error = engine.Unavailable("a node did not answer, or a part of the chain failed, so the call may or may not have taken effect")

	errCutOff = fmt.Errorf("%w: this node is not in touch with a majority of the cluster", ErrDown)
)

// Forwarded is a request for the owner of a shard.
type Forwarded struct {
	Shard   int
	Request []byte
	// Forward fills one of these.
	Reply []byte
	Err   error

	done bool
}

// Forwarder sends requests to their owners. One goroutine may use it, and it reuses its buffers.
type Forwarder struct{ legs []leg }

// leg is the requests that go to one node.
type leg struct {
	owner    *Node
	shards   engine.ShardSet
	requests []*Forwarded
	// replies grows until the next Forward, since those of an earlier try must stay.
	message, replies []byte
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
// again only if it is sure not to have run. The replies are valid until f is next used.
func (c *Cluster) Forward(f *Forwarder, requests []Forwarded) {
	for legs, i := f.legs[:cap(f.legs)], 0; i < len(legs); i++ {
		legs[i].replies = link.Start(legs[i].replies)
	}
	if c.untilServed(func() bool { return c.forwardOnce(f, requests) }) {
		return
	}
	for i := range requests {
		if r := &requests[i]; !r.done {
			r.Err = ErrDown
		}
	}
}

func (c *Cluster) forwardOnce(f *Forwarder, requests []Forwarded) (done bool) {
	f.legs = f.legs[:0]
	for i := range requests {
		r := &requests[i]
		if r.done {
			continue
		}
		owner, err := c.owner(r.Shard)
		if err != nil {
			r.Err, r.done = err, true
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
	return !slices.ContainsFunc(requests, func(r Forwarded) bool { return !r.done })
}

func (l *leg) fail(err error) {
	for _, r := range l.requests {
		r.Err, r.done = err, true
	}
}

func (c *Cluster) travel(l *leg) {
	l.message = append(link.Start(l.message), askForward)
	body := len(l.message)
	for _, r := range l.requests {
		l.message = wire.AppendField(append(l.message, byte(r.Shard)), r.Request)
	}
	var err error
	if l.owner.ID == c.self.ID {
		execute := c.executors.Get().(Executor)
		err = l.read(serveForward(execute, l.message[body:], nil))
		c.executors.Put(execute)
	} else if started, unsent := c.send(l.owner.PeerAddress, l.message); unsent != nil {
		l.fail(fmt.Errorf("%w: %w", ErrDown, unsent))
	} else {
		err = started.finish(callTimeout, l.read)
	}
	if err != nil {
		l.fail(fmt.Errorf("%w (%w)", ErrUncertain, err))
	}
}

// An answer has each request's reply after its length in four bytes. An empty one says that the shard is not served there.
func serveForward(execute Executor, requests, answer []byte) []byte {
	var refused engine.ShardSet
	for r := wire.NewReader(requests); r.More(); {
		shard, request, start := int(r.Byte()), r.Field(), len(answer)
		if !r.OK() {
			break // the caller finds the answer cut short
		}
		// Once one request of a shard is refused, a later one must not overtake it.
		if answer = append(answer, 0, 0, 0, 0); !refused.Has(shard) {
			var served bool
			if answer, served = execute(request, answer); !served {
				refused |= 1 << shard
			}
		}
		binary.BigEndian.PutUint32(answer[start:], uint32(len(answer)-start-4))
	}
	return answer
}

func (l *leg) read(answer []byte) error {
	l.replies = append(l.replies, answer...)
	answer = l.replies[len(l.replies)-len(answer):]
	for _, r := range l.requests {
		if len(answer) < 4 || int(binary.BigEndian.Uint32(answer)) > len(answer)-4 {
			return errors.New("an answer is cut short")
		}
		end := 4 + int(binary.BigEndian.Uint32(answer))
		r.Reply, r.done, answer = answer[4:end], end > 4, answer[end:]
	}
	return nil
}
