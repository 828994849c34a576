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

	// The answer also fills these.

	// Limits counts the request's limits, and Enforced says whether any of them is.
	Limits   int
	Enforced bool
	// Leases says that it takes any.
	Leases bool
	// Repeat says that the call was answered from memory, or renewed its leases.
	Repeat bool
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
	case part.Step == Probe && part.Enforced:
		_, err := tx.settle(r, limiter.Peek, w.enforced, false, d)
		part.Repeat = w.renewed
		return err
	case part.Step == Probe:
		w.unlimited(d)
	default:
		part.ChargedAt = tx.Now()
		if err := tx.Decide(r, d); err != nil {
			return err
		}
	}
	part.Repeat = remembered || w.renewed
	return nil
}

func (tx *Tx) undoCharge(r *Request, id *callID) {
	if id.remember {
		p, _ := tx.locateID(r.DB, id.key, id.digest)
		tx.remove(&p.place)
	}
	at := limiter.Now{Mono: r.Part.ChargedAt.Mono, Wall: r.Part.ChargedAt.Wall, WallHigh: r.Part.ChargedAt.Wall}
	for i := range tx.work.enforced {
		c := &tx.work.enforced[i]
		if !tx.locateState(&c.statePlace, r.DB, &r.Keys[c.term]) || c.stored == nil || c.demand.Cost == 0 {
			continue
		}
		tx.willWrite(&c.place)
		c.markWhole()
		tx.saveState(&c.statePlace, c.limit.Undo(c.state(), &tx.now, &at, &c.demand, tx.work.spare[:0]))
	}
}
