package engine

import (
	"slices"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Part says how a request serves as one part of a chain whose keys are on several nodes.
type Part struct {
	// Call is a digest of the whole chain if that has an id, and otherwise empty.
	Call []byte
	// Step is what to do with it.
	Step Step
	// ChargedAt is, for Undo, the ChargedAt that Charge gave.
	ChargedAt Instant
	// Tenure is the cluster's mark of the owner that made the charge.
	Tenure uint64
	// Held is the caller's lease as Probe or Charge found it, which Undo puts back. One term has at most one.
	Held limiter.HeldLease

	// The answer also fills these.

	// Limits counts the request's limits, and Enforced says whether any of them is.
	Limits   int
	Enforced bool
	// Leases says that it takes any.
	Leases bool
	// Repeat says that the call was answered from memory, or renewed its leases.
	Repeat bool
	// Full says, after Probe, that Charge would fail for want of room.
	Full bool
	// Stale says, after Probe, that Record has something to do.
	Stale bool
}

// Step is a stage of deciding a chain across nodes.
type Step uint8

// The steps.
const (
	// Charge decides the request as usual.
	Charge Step = iota
	// Probe answers as PEEK, except that it knows a call that was charged before.
	Probe
	// Undo takes an allowed Charge back, but never gives back more than is left of it.
	Undo
	// Record is for a chain that another part has denied. It answers as Probe, and records changed numbers.
	Record
)

func (tx *Tx) decidePart(r *Request, d *Decision) error {
	if err := tx.expand(r); err != nil {
		return err
	}
	w, part := &tx.work, r.Part
	part.Limits, part.Enforced = w.positions, len(w.enforced) > 0 && tx.store.policies.ServerMode() == policy.Enforce
	var id callID
	remembered := tx.identify(r, &id) && tx.recall(r, &id, d)
	w.renewed, part.Leases = false, slices.ContainsFunc(w.enforced, func(c check) bool { return c.takesLease() })
	switch {
	case part.Step == Undo:
		tx.undoCharge(r, &id)
	case remembered:
	case part.Step == Charge:
		part.ChargedAt, part.Held = tx.Now(), tx.heldLease(r)
		if err := tx.Decide(r, d); err != nil {
			return err
		}
	case part.Enforced:
		if err := tx.probe(r, id.remember, d); err != nil {
			return err
		}
	default:
		w.unlimited(d)
	}
	part.Repeat = remembered || w.renewed
	return nil
}

// probe serves Probe and Record. Want of room is no error yet, because a chain that is denied or repeated needs none.
func (tx *Tx) probe(r *Request, remember bool, d *Decision) error {
	checks, part := tx.work.enforced, r.Part
	part.Held = tx.heldLease(r)
	if _, err := tx.settle(r, limiter.Peek, checks, false, d); err != nil {
		return err
	}
	if r.Terms[0].ID == nil && slices.ContainsFunc(checks, func(c check) bool { return c.takesLease() && r.Action.NeedsLeaseID(c.demand.Cost) }) {
		return limiter.ErrNoLeaseID
	}
	part.Full = remember && !tx.store.memory.roomForID() || isTraffic(r.Action) && tx.admit(checks) != nil
	part.Stale = slices.ContainsFunc(checks, func(c check) bool { return c.standing.Stale && c.demand.Cost > 0 })
	if part.Step == Record {
		tx.apply(r.DB, limiter.Take, checks, false)
		describe(checks, d.Allowed, d)
	}
	return nil
}

func (tx *Tx) heldLease(r *Request) limiter.HeldLease {
	for i := range tx.work.enforced {
		if c := &tx.work.enforced[i]; c.takesLease() && tx.locateState(&c.statePlace, r.DB, &r.Keys[c.term]) {
			return limiter.FindLease(c.state(), &tx.now, c.demand.Lease)
		}
	}
	return limiter.HeldLease{}
}

func (tx *Tx) undoCharge(r *Request, id *callID) {
	if id.remember {
		p, _ := tx.locateID(r.DB, id.key, id.digest)
		tx.remove(&p.place)
	}
	at := limiter.Now{Mono: r.Part.ChargedAt.Mono, Wall: r.Part.ChargedAt.Wall, WallHigh: r.Part.ChargedAt.Wall}
	for i := range tx.work.enforced {
		c := &tx.work.enforced[i]
		if !tx.locateState(&c.statePlace, r.DB, &r.Keys[c.term]) || c.demand.Cost == 0 {
			continue
		}
		// A lease that has run out may have replaced a longer one.
		if c.stored == nil && (!c.takesLease() || r.Part.Held.Cost == 0) {
			continue
		}
		if c.stored != nil {
			tx.willWrite(&c.place)
			c.markWhole()
		}
		tx.saveState(&c.statePlace, c.limit.Undo(c.state(), &tx.now, &at, &c.demand, r.Part.Held, tx.work.spare[:0]))
	}
}
