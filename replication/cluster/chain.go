package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
)

// part is one term of a chain that is not decided in one step.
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

// undo takes a part's charge back, and says whether it could.
func (c *Cluster) undo(p *part) bool {
	p.state.Step = engine.Undo
	return c.decideAtOwner(&p.request, new(engine.Decision)) == nil
}

func denies(p *part) bool { return !p.decision.Allowed }

func renews(p *part) bool { return p.state.Repeat && p.state.Leases }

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
	switch {
	case slices.ContainsFunc(parts, renews) && !slices.ContainsFunc(parts, func(p *part) bool { return p.state.Leases && !p.state.Repeat }):
		err = c.renew(parts, r.Action)
	case r.Action != limiter.Peek:
		err = c.charge(inChargingOrder(parts, r.Action), r.Action)
	}
	if err == nil {
		combine(parts, d, r.Quota)
	}
	return err
}

func split(r *engine.Request) []*part {
	// An id anywhere makes the whole call safe to retry, so each part gets one that stands for the whole.
	var id []byte
	if r.HasID() {
		digest := xxh3.Hash128(r.AppendCanonical(nil)).Bytes()
		id = digest[:]
	}
	parts := make([]*part, len(r.Terms))
	for i, term := range r.Terms {
		p := spareParts.Get().(*part)
		p.state = engine.Part{Call: id}
		p.request.Terms, p.request.Action, p.request.DB = append(p.request.Terms[:0], term), r.Action, r.DB
		p.request.Part, p.request.Quota = &p.state, nil
		if r.Quota != nil {
			p.request.Quota = &p.quota
		}
		p.request.LocateKeys(&r.Keys[i])
		parts[i] = p
	}
	return parts
}

// renew serves the repeat of a call that holds leases: it renews them, and charges nothing else.
func (c *Cluster) renew(parts []*part, action limiter.Action) error {
	changed := false
	for _, p := range parts {
		if !renews(p) {
			p.decision.Allowed, p.decision.Wait = true, 0
		} else if action != limiter.Peek {
			if err := c.step(p, engine.Charge); err != nil {
				return failure(err, changed)
			}
			changed = true
		}
	}
	return nil
}

// inChargingOrder puts first the parts that are likely to end the chain, so that they do it with nothing charged. If they have
// room by then after all, the chain goes on. Leases that are held already come later, and those that the charge makes smaller
// last, because others could take that room before an undo.
func inChargingOrder(parts []*part, action limiter.Action) []*part {
	rank := func(p *part) int {
		switch {
		case action == limiter.Take && denies(p):
			return 0
		case p.state.Full:
			return 1
		case p.state.Held.Cost == 0:
			return 2
		case p.request.Terms[0].Cost >= p.state.Held.Cost:
			return 3
		}
		return 4
	}
	ordered := slices.Clone(parts)
	slices.SortStableFunc(ordered, func(a, b *part) int { return cmp.Compare(rank(a), rank(b)) })
	return ordered
}

func (c *Cluster) charge(parts []*part, action limiter.Action) error {
	for i, p := range parts {
		err := c.step(p, engine.Charge)
		if err == nil && (p.decision.Allowed || action != limiter.Take) {
			continue
		}
		changed := false
		for _, charged := range parts[:i] {
			if !charged.state.Repeat && (action != limiter.Take || !c.undo(charged)) {
				changed = true
			}
		}
		if err != nil {
			return failure(err, changed)
		}
		for _, rest := range parts[i+1:] {
			if rest.state.Stale {
				_ = c.step(rest, engine.Record) // the denial stands without it
			}
		}
		break
	}
	return nil
}

// failure returns the error of a chain that err has ended. Any but ErrUncertain promises that nothing has changed.
func failure(err error, changed bool) error {
	if !changed || errors.Is(err, ErrUncertain) {
		return err
	}
	return fmt.Errorf("%w: a part of the chain is charged, and another failed: %s", ErrUncertain, err.Error())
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
			longestTurn = max(longestTurn, own.Wait)
			if deciding == nil || own.Outranks(&deciding.decision) {
				deciding, position, term = p, before+own.Position, i
			}
		}
		before += p.state.Limits
	}
	*d = deciding.decision
	if allowed {
		d.Wait = longestTurn
	}
	d.Position = position
	if quota != nil {
		*quota = deciding.quota
		quota.Term = term
	}
}
