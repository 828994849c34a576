package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/link"
)

// Decide decides a request wherever its keys are.
func (c *Cluster) Decide(r *engine.Request, d *engine.Decision) error {
	// A call is remembered differently whole and in parts, and a retry must find it even if its shards have met or parted since.
	if len(r.Keys) > 1 && r.Shards() != r.Keys[0].Shards() && hasID(r) {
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

func (c *Cluster) decideHere(r *engine.Request, d *engine.Decision) error {
	if r.Part != nil {
		if err := c.checkTenure(r.Part, r.Keys[0].Shard()); err != nil {
			return err
		}
	}
	r.At = c.Store.Now()
	return c.Store.Decide(r, d)
}

// knownErrors are those that callers tell apart. An answer names one by its position from 1. The last stands for any other.
var knownErrors = []error{engine.ErrNotServed, engine.ErrOutOfMemory, engine.ErrWrongType, policy.ErrUnknown, limiter.ErrNoLeaseID, errors.ErrUnsupported}

// remoteError is another node's error.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// transfer writes the parts of a request and its decision that are numbers, or reads them in the same order.
type transfer struct {
	bytes []byte
	// from is nil for writing.
	from *wire.Reader
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](t *transfer, n *N) {
	if t.from == nil {
		t.bytes = binary.AppendVarint(t.bytes, int64(*n))
	} else {
		*n = N(t.from.Varint())
	}
}

func (t *transfer) flag(b *bool) {
	var n uint8
	if *b {
		n = 1
	}
	number(t, &n)
	*b = n != 0
}

func (t *transfer) part(p *engine.Part) {
	number(t, &p.Step)
	number(t, &p.ChargedAt.Mono)
	number(t, &p.ChargedAt.Wall)
	number(t, &p.Tenure)
	number(t, &p.Held.Cost)
	number(t, &p.Held.Call)
	number(t, &p.Held.End)
	number(t, &p.Limits)
	t.flag(&p.Enforced)
	t.flag(&p.Leases)
	t.flag(&p.Repeat)
	t.flag(&p.Full)
	t.flag(&p.Stale)
}

func (t *transfer) answer(r *engine.Request, d *engine.Decision) {
	t.flag(&d.Allowed)
	number(t, &d.Limit)
	number(t, &d.Remaining)
	number(t, &d.Wait)
	number(t, &d.Reset)
	number(t, &d.Position)
	if q := r.Quota; q != nil {
		t.flag(&q.Enforced)
		number(t, &q.Term)
		number(t, &q.Span)
		number(t, &q.Refill)
	}
	if r.Part != nil {
		t.part(r.Part)
	}
}

func appendRequest(dst []byte, r *engine.Request) []byte {
	t := transfer{bytes: dst}
	hasQuota, isPart := r.Quota != nil, r.Part != nil
	number(&t, &r.DB)
	t.flag(&hasQuota)
	if t.flag(&isPart); isPart {
		t.part(r.Part)
		t.bytes = wire.AppendField(t.bytes, r.Part.Call)
	}
	return r.AppendCanonical(t.bytes)
}

// readAnswer fills d, or returns the other node's refusal.
func readAnswer(answer []byte, r *engine.Request, d *engine.Decision) (refusal, err error) {
	from := wire.NewReader(answer)
	if kind := int(from.Byte()); kind == 0 {
		(&transfer{from: &from}).answer(r, d)
		from.Require(!from.More() && (r.Quota == nil || uint(r.Quota.Term) < uint(len(r.Terms))))
	} else if from.Require(kind <= len(knownErrors)); from.OK() {
		refusal = remoteError{string(from.Rest()), knownErrors[kind-1]}
	}
	if !from.OK() {
		return nil, errors.New("an answer is malformed")
	}
	return refusal, nil
}

func (c *Cluster) decideAt(address string, r *engine.Request, d *engine.Decision) error {
	started, err := c.send(address, appendRequest(append(link.Start(make([]byte, 0, 128)), askDecision), r))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDown, err)
	}
	lost := started.finish(callTimeout, func(answer []byte) (malformed error) {
		err, malformed = readAnswer(answer, r, d)
		return malformed
	})
	if lost != nil {
		return fmt.Errorf("%w (%w)", ErrUncertain, lost)
	}
	return err
}

// remoteDecider is the memory to decide other nodes' requests.
type remoteDecider struct {
	request engine.Request
	quota   engine.Quota
	part    engine.Part
}

// read fills s.request from what appendRequest wrote.
func (s *remoteDecider) read(message []byte) error {
	from := wire.NewReader(message)
	r, t := &s.request, transfer{from: &from}
	var hasQuota, isPart bool
	r.Quota, r.Part = nil, nil
	number(&t, &r.DB)
	if t.flag(&hasQuota); hasQuota {
		r.Quota = &s.quota
	}
	if t.flag(&isPart); isPart {
		r.Part = &s.part
		t.part(r.Part)
		r.Part.Call = from.Field()
	}
	if !from.OK() || uint(r.DB) >= engine.Databases || isPart && r.Part.Step > engine.Record {
		return errMalformedCall
	}
	return r.ParseCanonical(from.Rest())
}

func (s *remoteDecider) serve(c *Cluster, message, answer []byte) []byte {
	r := &s.request
	var d engine.Decision
	err := s.read(message)
	if err == nil {
		first := engine.NewKey(r.Terms[0].Key)
		r.LocateKeys(&first)
		err = c.decideHere(r, &d)
	}
	if err != nil {
		kind := 1
		for kind < len(knownErrors) && !errors.Is(err, knownErrors[kind-1]) {
			kind++
		}
		return append(append(answer, byte(kind)), err.Error()...)
	}
	t := transfer{bytes: append(answer, 0)}
	t.answer(r, &d)
	return t.bytes
}
