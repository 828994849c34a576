package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication/backend"
	"limitd/replication/remote"
)

// A chain whose keys have several owners is decided in parts, one for each term, by the node that has received it:
//
//  1. Every part is checked. That finds most denials, with nothing charged. The parts that deny are then told to count that.
//  2. The parts are charged in turn, leases last. Each gives a receipt.
//  3. If another call has come between and a part is denied, the receipts are cancelled.
//  4. If the chain has taken leases, its other parts are marked as finished (see decide.Part).
//
// So a chain may be counted for a moment though it is denied, and is never allowed past a limit.
//
// Each step of a part is a call of one term, with a remote.Part as its operation. It goes through DecideAll like any other call,
// so it finds its owner and waits for a handover in the same way. The owner runs it in package decide (part.go there).
//
// This node may die between any two steps. Each part of a chain with an id is therefore remembered by its owner, and a retry
// charges only the others. A chain that holds all of its leases was charged in full, since those came last.

// part is one term of a chain.
type part struct {
	call       backend.Call
	request    decide.Request
	op         remote.Part
	wantsQuota bool
	// decision, quota and receipt are from the last check or charge.
	decision decide.Decision
	quota    decide.Quota
	receipt  decide.Receipt
	// ignored takes the decision of any other operation.
	ignored decide.Decision
}

var spareParts = sync.Pool{New: func() any { return new(part) }}

func (p *part) denies() bool      { return !p.decision.Allowed }
func (p *part) takesLeases() bool { return p.op.Found.TakesLeases }
func (p *part) isStale() bool     { return p.op.Found.Stale }

// decideInParts decides a chain, or cancels its receipt if that is the request's operation.
func (c *Cluster) decideInParts(r *decide.Request, d *decide.Decision) error {
	if err := r.CheckDistinct(); err != nil {
		return err
	}
	parts := split(r)
	defer func() {
		for _, p := range parts {
			spareParts.Put(p)
		}
	}()
	if cancel, ok := r.Operation.(*remote.Cancel); ok {
		return c.cancelInParts(parts, cancel)
	}
	err := c.step(remote.Check, parts...)
	if errors.Is(err, backend.ErrUncertain) {
		return ErrDown // a check changes nothing
	}
	if err != nil {
		return err
	}
	if err := c.apply(parts, r.Action); err != nil {
		return err
	}
	combine(parts, r, d)
	if r.Receipt != nil {
		*r.Receipt = (*r.Receipt)[:0]
		for i := 0; i < len(parts) && d.Allowed; i++ {
			*r.Receipt = append(*r.Receipt, parts[i].receipt...)
		}
	}
	return nil
}

func split(r *decide.Request) []*part {
	whole := decide.NewPart(r)
	parts := make([]*part, len(r.Terms))
	for i, term := range r.Terms {
		p := spareParts.Get().(*part)
		p.op = remote.Part{Part: whole}
		p.receipt = p.receipt[:0]
		p.request.Terms = append(p.request.Terms[:0], term)
		p.request.Action = r.Action
		p.request.DB = r.DB
		p.request.LocateKeys(&r.Keys[i])
		p.wantsQuota = r.Quota != nil
		parts[i] = p
	}
	return parts
}

// step takes a step for some parts, all at once. Only Check and Charge replace a part's decision.
func (c *Cluster) step(step remote.Step, parts ...*part) error {
	for _, p := range parts {
		p.op.Step = step
		p.prepare(&p.op)
		if step == remote.Check || step == remote.Charge {
			p.call.Decision = &p.decision
			p.request.Receipt = &p.receipt
			if p.wantsQuota {
				p.request.Quota = &p.quota
			}
		}
	}
	return c.runAll(parts)
}

// prepare sets a part's call up for an operation that leaves its decision, quota and receipt as they are.
func (p *part) prepare(op remote.Operation) {
	p.call = backend.Call{Request: &p.request, Decision: &p.ignored}
	p.request.Operation = op
	p.request.Quota = nil
	p.request.Receipt = nil
}

// runAll runs the parts' calls, and returns the first error.
func (c *Cluster) runAll(parts []*part) error {
	calls := make([]*backend.Call, 0, limiter.MaxTerms)
	for _, p := range parts {
		calls = append(calls, &p.call)
	}
	c.DecideAll(calls)
	for _, call := range calls {
		if call.Err != nil {
			return call.Err
		}
	}
	return nil
}

func filter(parts []*part, keep func(*part) bool) []*part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return !keep(p) })
}

// apply does the chain's action to parts that have been checked.
func (c *Cluster) apply(parts []*part, action limiter.Action) error {
	leases := filter(parts, (*part).takesLeases)
	if parts[0].op.ID == nil {
		leases = nil // without an id, a call only looks at leases or clears them
	}
	for _, p := range parts {
		p.op.CallTakesLeases = len(leases) > 0
	}
	everyLease := func(is func(*part) bool) bool { return len(leases) > 0 && len(filter(leases, is)) == len(leases) }
	switch {
	case action == limiter.Peek:
		return nil
	case everyLease(func(p *part) bool { return p.op.Found.HoldsLeases }):
		return c.renew(parts)
	case action == limiter.Take && slices.ContainsFunc(parts, (*part).denies):
		c.refuse(filter(parts, func(p *part) bool { return p.denies() || p.isStale() }))
		return nil
	}
	for _, p := range parts {
		if p.op.Found.NoRoom != nil {
			return p.op.Found.NoRoom
		}
	}
	allowed, err := c.charge(inChargingOrder(parts), action)
	switch {
	case !allowed || len(leases) == 0:
		return err
	case everyLease(func(p *part) bool { return p.op.HeldLeases }):
		// Another attempt of this call has taken the leases since the check, so this one is a repeat after all.
		c.cancel(parts)
		return c.renew(parts)
	}
	// Once its leases are released, the same call must be charged anew. So it is not answered while any part would be skipped.
	remembered := filter(parts, func(p *part) bool { return !p.takesLeases() || p.op.Found.Limits > 1 })
	return uncertain(c.step(remote.Finish, remembered...))
}

// renew serves the repeat of a call that holds leases. It renews them, and charges nothing else.
func (c *Cluster) renew(parts []*part) error {
	for _, p := range parts {
		p.op.CallHoldsLeases = true
	}
	return uncertain(c.step(remote.Charge, parts...))
}

// refuse tells parts that the chain is denied, for their statistics and their new rates.
func (c *Cluster) refuse(parts []*part) {
	_ = c.step(remote.Refuse, parts...) // the denial stands without it
}

// inChargingOrder puts leases last. Among them, those that are held already come later, and those that the charge makes
// smaller at the very end, because others could take that room before a cancel.
func inChargingOrder(parts []*part) []*part {
	rank := func(p *part) int {
		switch held := p.op.Found.Held; {
		case !p.takesLeases():
			return 0
		case held == 0:
			return 1
		case held <= p.request.Terms[0].Cost:
			return 2
		}
		return 3
	}
	ordered := slices.Clone(parts)
	slices.SortStableFunc(ordered, func(a, b *part) int { return cmp.Compare(rank(a), rank(b)) })
	return ordered
}

// charge charges the parts in turn. If one is denied or fails, it takes the others back as far as it can.
func (c *Cluster) charge(parts []*part, action limiter.Action) (allowed bool, err error) {
	for i, p := range parts {
		err := c.step(remote.Charge, p)
		switch {
		case err == nil && (p.decision.Allowed || action != limiter.Take):
			continue
		case err == nil: // another call has come between the check and the charge
			c.cancel(parts[:i])
			c.refuse(filter(parts[i+1:], (*part).isStale))
		case p.takesLeases() && errors.Is(err, backend.ErrUncertain):
			// The lease may have been taken. A retry would then count on the other parts, so they stay charged.
		case i == 0:
		case action != limiter.Take:
			err = uncertain(err) // FORCE, REFUND and CLEAR are never taken back
		default:
			if takenBack := c.cancel(parts[:i]); !takenBack {
				err = uncertain(err)
			}
		}
		return false, err
	}
	return true, nil
}

// cancel takes the parts' charges back, and says whether it could.
func (c *Cluster) cancel(parts []*part) bool {
	parts = filter(parts, func(p *part) bool { return len(p.receipt) > 0 })
	for _, p := range parts {
		p.prepare(&remote.Cancel{Receipt: p.receipt, Units: decide.AllUnits})
	}
	return c.runAll(parts) == nil && !slices.ContainsFunc(parts, func(p *part) bool { return p.cancelled() == 0 })
}

// cancelled returns the result of a part's remote.Cancel.
func (p *part) cancelled() int { return p.request.Operation.(*remote.Cancel).Cancelled }

// cancelInParts cancels the receipt of a whole chain. Each key's owner finds its own charges in it, so each key is sent once.
func (c *Cluster) cancelInParts(parts []*part, cancel *remote.Cancel) (err error) {
	var distinct []*part
	for _, p := range parts {
		sameKey := func(other *part) bool { return string(other.request.Keys[0].Name) == string(p.request.Keys[0].Name) }
		if !slices.ContainsFunc(distinct, sameKey) {
			distinct = append(distinct, p)
		}
	}
	cancel.RunBy(func(receipt decide.Receipt) (cancelled int) {
		for _, p := range distinct {
			p.prepare(&remote.Cancel{Receipt: receipt, Units: cancel.Units})
		}
		err = cmp.Or(err, c.runAll(distinct))
		for _, p := range distinct {
			cancelled += p.cancelled()
		}
		return cancelled
	})
	return uncertain(err)
}

// uncertain wraps err for a chain that has already changed something, since any other error promises that nothing has changed.
func uncertain(err error) error {
	if err == nil || errors.Is(err, backend.ErrUncertain) {
		return err
	}
	return fmt.Errorf("%w: a part of the chain is charged, and another failed: %s", ErrUncertain, err.Error())
}

// combine picks the deciding part by the rules of one node.
func combine(parts []*part, r *decide.Request, d *decide.Decision) {
	anyEnforced := slices.ContainsFunc(parts, func(p *part) bool { return p.op.Found.Enforced })
	counted := filter(parts, func(p *part) bool { return p.op.Found.Enforced == anyEnforced })
	denials := len(filter(counted, (*part).denies))
	// A refund is denied only if no part knows its id.
	unknownID := r.Action == limiter.Refund && denials == len(counted)
	allowed := denials == 0 || r.Action == limiter.Refund

	var deciding *part
	var longestTurn limiter.Micros
	var before, position, term int
	for i, p := range parts {
		own := &p.decision
		own.Allowed = own.Allowed || allowed
		if own.Allowed == allowed && p.op.Found.Enforced == anyEnforced {
			longestTurn = max(longestTurn, own.Wait)
			if deciding == nil || own.Outranks(&deciding.decision) {
				deciding = p
				position = before + own.Position
				term = i
			}
		}
		before += p.op.Found.Limits
	}
	*d = deciding.decision
	d.Position = position
	if unknownID {
		d.Allowed = false
	} else if allowed {
		d.Wait = longestTurn
	}
	if r.Quota != nil {
		*r.Quota = deciding.quota
		r.Quota.Term = term
	}
}
