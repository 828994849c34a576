package decide

import (
	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
)

// Adjustment is an action on one state that is no client's call, so modes, repeats and the statistics do not apply. Its request
// has one term, which gives the key, the limit and any id.
type Adjustment struct {
	// Policy is the one that the state belongs to, if any.
	Policy []byte
	Action limiter.Action
	Cost   int64
	// Call is the digest of the call that a lease belongs to.
	Call uint64
	// Age is, for a forced charge, how long ago the units were used.
	Age limiter.Micros
	// Lifetime, if not 0, has the charge remembered under the term's id for that long. Its receipt then outlasts this process.
	Lifetime limiter.Micros
}

// Adjust applies an adjustment to a request whose key tx holds. It adds to the request's receipt.
func (x *Decider) Adjust(tx *engine.Tx, r *Request, a *Adjustment, d *Decision) error {
	w := x.resume(tx, r)
	c := w.add(&w.enforced, 0, &r.Terms[0].Limit, string(a.Policy), a.Cost)
	c.demand.Call = a.Call
	if a.Age > 0 && a.Action == limiter.Force && !c.limit.HoldsLeases() {
		return w.forceEarlier(c, a.Age)
	}
	if a.Lifetime > 0 {
		w.id = r.Terms[0].ID
		w.digest = xxh3.Uint128{}
		w.lifetime = a.Lifetime
	}
	if _, err := w.applyAll(a.Action, w.enforced, false, d); err != nil {
		return err
	}
	switch {
	case c.receipt.Units == 0:
	case w.id != nil && tx.AdmitHidden() == nil:
		w.remember(0, nil)
	case r.Receipt != nil:
		w.id = nil
		w.addChargesToReceipt()
	}
	return nil
}

func (w *work) forceEarlier(c *check, age limiter.Micros) error {
	if !w.assess(c, limiter.Force) {
		return engine.ErrWrongType
	}
	if err := w.admit(limiter.Force, w.enforced, false); err != nil {
		return err
	}
	w.noteNumbers(c)
	state, spare := w.tx.EditState(&c.StateRef)
	w.tx.SaveState(&c.StateRef, c.limit.ChargeEarlier(state, w.now, age, c.demand.Cost, spare))
	return nil
}
