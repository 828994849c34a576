package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
)

// part is one term of a chain whose keys have several owners.
type part struct {
	request  engine.Request
	state    engine.Part
	quota    engine.Quota
	decision engine.Decision
}

var spareParts = sync.Pool{New: func() any { return new(part) }}

func (c *Cluster) step(p *part, step engine.Step) error {
	p.state.Step = step
	return c.decideAtOwner(&p.request, &p.decision)
}

func denies(p *part) bool { return !p.decision.Allowed }

// decideInParts first asks each owner whether its part would pass, which settles most denials with nothing charged. It then
// charges them in turn. If another call has come between, it takes those charges back. So a chain may be counted for a moment
// though it is denied, and is never allowed past a limit.
func (c *Cluster) decideInParts(r *engine.Request, d *engine.Decision) error {
	if err := r.CheckDistinct(); err != nil {
		return err
	}
	parts := split(r)
	defer func() {
		for _, p := range parts {
			spareParts.Put(p)
		}
	}()
	// This also finds a part that would fail before any is changed.
	for _, p := range parts {
		if err := c.step(p, engine.Probe); errors.Is(err, ErrUncertain) {
			return ErrDown
		} else if err != nil {
			return err
		}
	}
	// A call with a lease is never answered from memory.
	if slices.ContainsFunc(parts, func(p *part) bool { return p.state.Leases }) {
		for _, p := range parts {
			if !p.state.Leases {
				p.state.Call, p.request.Terms[0].ID = nil, nil
			}
		}
	}
	var err error
	switch renews := func(p *part) bool { return p.state.Repeat && p.state.Leases }; {
	case slices.ContainsFunc(parts, renews) && !slices.ContainsFunc(parts, func(p *part) bool { return p.state.Leases && !p.state.Repeat }):
		// The repeat of a call that holds leases renews them, and charges nothing else.
		for _, p := range parts {
			if !renews(p) {
				p.decision.Allowed, p.decision.Wait = true, 0
			} else if r.Action != limiter.Peek {
				err = errors.Join(err, c.step(p, engine.Charge))
			}
		}
	case r.Action == limiter.Peek:
	case r.Action == limiter.Take && slices.ContainsFunc(parts, denies):
		// The denier counts its denial and records its numbers. If it has room by now after all, the chain goes on.
		first := slices.IndexFunc(parts, denies)
		err = c.charge(slices.Concat(parts[first:], parts[:first]), r.Action)
	default:
		err = c.charge(parts, r.Action)
	}
	if err == nil {
		combine(parts, d, r.Quota)
	}
	return err
}

func split(r *engine.Request) []*part {
	// An id anywhere makes the whole call safe to retry, so each part gets one that stands for the whole.
	var id []byte
	if slices.ContainsFunc(r.Terms, func(t limiter.Term) bool { return t.ID != nil }) {
		digest := xxh3.Hash128(r.AppendCanonical(nil)).Bytes()
		id = digest[:]
	}
	parts := make([]*part, len(r.Terms))
	for i, term := range r.Terms {
		p := spareParts.Get().(*part)
		p.state = engine.Part{Call: id}
		p.request.Terms, p.request.Action, p.request.DB = append(p.request.Terms[:0], term), r.Action, r.DB
		if p.request.Part, p.request.Quota = &p.state, nil; r.Quota != nil {
			p.request.Quota = &p.quota
		}
		p.request.LocateKeys(&r.Keys[i])
		parts[i] = p
	}
	return parts
}

func (c *Cluster) charge(parts []*part, action limiter.Action) error {
	for i, p := range parts {
		err := c.step(p, engine.Charge)
		if err == nil && (p.decision.Allowed || action != limiter.Take) {
			continue
		}
		undone := action == limiter.Take
		for _, charged := range parts[:i] {
			if action == limiter.Take && !charged.state.Repeat && c.step(charged, engine.Undo) != nil {
				undone = false
			}
			charged.decision.Allowed = true
		}
		if i > 0 && !undone && errors.Is(err, ErrDown) {
			return fmt.Errorf("%w: a part of the chain is charged", ErrUncertain)
		}
		return err
	}
	return nil
}

// combine picks the deciding part by the rules of one node.
func combine(parts []*part, d *engine.Decision, quota *engine.Quota) {
	allowed := !slices.ContainsFunc(parts, denies)
	anyEnforced := slices.ContainsFunc(parts, func(p *part) bool { return p.state.Enforced })
	var deciding *part
	var longestTurn limiter.Micros
	before, position, term := 0, 0, 0
	for i, p := range parts {
		if own := &p.decision; own.Allowed == allowed && p.state.Enforced == anyEnforced {
			if longestTurn = max(longestTurn, own.Wait); deciding == nil || own.Outranks(&deciding.decision) {
				deciding, position, term = p, before+own.Position, i
			}
		}
		before += p.state.Limits
	}
	if *d = deciding.decision; allowed {
		d.Wait = longestTurn
	}
	if d.Position = position; quota != nil {
		*quota = deciding.quota
		quota.Term = term
	}
}
