package decide

import (
	"slices"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Part makes a request of one term stand for that part of a chain which cannot be decided in one step. The caller checks every
// part, charges them in turn, and cancels the receipts if one is denied after all.
//
// A chain that takes leases is not answered from memory. Its parts are remembered as unfinished, so that a retry finds exactly
// those that were charged, and the caller takes the leases last. It then finishes the parts, after which the leases alone tell
// a repeat from a new call.
type Part struct {
	// ID and Call are the chain's id and a digest of it, or nil if it has no id.
	ID, Call []byte
	// CallTakesLeases says that some part does, and CallHoldsLeases that all of those are held by this very call.
	CallTakesLeases, CallHoldsLeases bool
}

// NewPart returns the Part that all terms of a chain start with. An id anywhere makes the whole call safe to retry, so each
// part gets it.
func NewPart(chain *Request) Part {
	if chain.ID() == nil {
		return Part{}
	}
	digest := xxh3.Hash128(chain.appendCall(nil)).Bytes()
	return Part{ID: chain.ID(), Call: digest[:]}
}

// Findings is what checking a part tells beside its decision.
type Findings struct {
	// Limits counts the part's limits, and Enforced says whether any of them is.
	Limits   int
	Enforced bool
	// TakesLeases says that it takes any, and HoldsLeases that this very call has them already.
	TakesLeases, HoldsLeases bool
	// Held is the size of a lease that the charge would replace.
	Held int64
	// NoRoom is the error that the charge would fail with, or nil.
	NoRoom error
	// Stale says that the part gives a bucket a new rate, which Refuse must store if the chain is denied.
	Stale bool
}

func (x *Decider) beginPart(tx *engine.Tx, r *Request, part *Part) (*work, error) {
	w := x.begin(tx, r)
	w.part = part
	return w, w.expand()
}

// Check answers a part as PEEK would, except that it allows one which an earlier attempt has charged. Full memory is no error
// yet, because a chain that is denied or repeated needs none.
func (x *Decider) Check(tx *engine.Tx, r *Request, part *Part, d *Decision) (found Findings, err error) {
	w, err := x.beginPart(tx, r, part)
	if err != nil {
		return found, err
	}
	defer w.fillQuota(d)
	found.Limits = w.positions
	found.Enforced = len(w.enforced) > 0 && w.mode == policy.Enforce
	found.TakesLeases = slices.ContainsFunc(w.enforced, func(c check) bool { return c.takesLease() })
	if !found.Enforced {
		w.unlimited(d)
		return found, nil
	}
	if w.repeatable && w.recall(d) {
		return found, nil
	}
	if w.isUnfinished() {
		chargeOnlyLeases(w.enforced)
	}
	passes, err := w.assessAll(r.Action, w.enforced)
	if err != nil {
		return found, err
	}
	describe(w.enforced, passes, d)
	found.HoldsLeases = w.renewed
	found.NoRoom = w.admit(r.Action, w.enforced, w.repeatable)
	for i := range w.enforced {
		c := &w.enforced[i]
		found.Stale = found.Stale || c.standing.Stale && c.demand.Cost > 0
		found.Held = max(found.Held, c.standing.Held)
	}
	return found, nil
}

// isUnfinished says whether an earlier attempt has charged the part, and may not have taken the chain's leases.
func (w *work) isUnfinished() bool {
	if w.id == nil {
		return false
	}
	e := w.findCall(0)
	return e != nil && e[flagsAt]&unfinished != 0
}

// Charge decides a part. It says whether the part takes leases, and found them all held by this very call.
func (x *Decider) Charge(tx *engine.Tx, r *Request, part *Part, d *Decision) (heldLeases bool, err error) {
	w, err := x.beginPart(tx, r, part)
	if err != nil {
		return false, err
	}
	if part.CallTakesLeases && (part.CallHoldsLeases || w.isUnfinished()) {
		w.renewed = true
		chargeOnlyLeases(w.enforced)
		chargeOnlyLeases(w.shadow)
	}
	if part.CallHoldsLeases {
		w.finish()
	}
	for i := range w.enforced {
		if c := &w.enforced[i]; c.takesLease() {
			heldLeases = w.assess(c, limiter.Peek) && c.standing.Repeat
		}
	}
	return heldLeases, w.decide(d)
}

// Finish is for each part of a chain whose leases have been taken. From then on the part's entry no longer spares it a charge.
func (x *Decider) Finish(tx *engine.Tx, r *Request, part *Part) error {
	w, err := x.beginPart(tx, r, part)
	if err == nil {
		w.finish()
	}
	return err
}

func (w *work) finish() {
	if w.isUnfinished() {
		w.findCall(0)[flagsAt] &^= unfinished
		w.tx.SaveHidden(&w.calls)
	}
}

// Refuse is for a part of a chain that is denied, and charges nothing. It stores a new rate, as any denial does, and
// counts the denial if this part causes it.
func (x *Decider) Refuse(tx *engine.Tx, r *Request, part *Part) error {
	w, err := x.beginPart(tx, r, part)
	if err != nil {
		return err
	}
	passes, err := w.assessAll(r.Action, w.enforced)
	switch {
	case err != nil:
		return err
	case passes:
		w.recordNumbers(w.enforced)
		return nil
	}
	return w.decideAnew(new(Decision))
}
