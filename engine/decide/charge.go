package decide

import (
	"bytes"
	"fmt"

	"limitd/engine"
	"limitd/engine/limiter"
)

// applyAll applies an action to all of checks or to none, and returns the deciding one. If the call has to be remembered, it
// also makes sure of the room for that.
func (w *work) applyAll(action limiter.Action, checks []check, mustRemember bool, d *Decision) (*check, error) {
	passes, err := w.assessAll(action, checks)
	if err != nil {
		return nil, err
	}
	switch {
	case action == limiter.Peek:
	case passes || action == limiter.Clear:
		if err := w.admit(action, checks, mustRemember); err != nil {
			return nil, err
		}
		w.change(action, checks)
	case w.ledger == nil:
		w.recordNumbers(checks)
	}
	return describe(checks, passes, d), nil
}

// assessAll fills the checks' standings, and says whether the action passes.
func (w *work) assessAll(action limiter.Action, checks []check) (passes bool, err error) {
	passes = true
	var leases, renewals int
	for i := range checks {
		c := &checks[i]
		if !w.assess(c, action) {
			return false, engine.ErrWrongType
		}
		passes = passes && c.standing.Wait == 0
		if c.takesLease() {
			if w.request.Terms[c.term].ID == nil && action.NeedsLeaseID(c.demand.Cost) {
				return false, limiter.ErrNoLeaseID
			}
			leases++
			if c.standing.Repeat && c.standing.Wait == 0 {
				renewals++
			}
		}
		c.turn = 0
		if c.limit.Queues() && action != limiter.Refund && !w.renewed {
			c.turn = c.standing.Reset
		}
	}
	// A call that holds all of its leases is a repeat. One part of a call cannot tell whether the others hold theirs.
	if leases > 0 && renewals == leases && (w.part == nil || !w.part.CallTakesLeases) {
		w.renewed = true
		chargeOnlyLeases(checks)
		return true, nil
	}
	return passes || action == limiter.Force || action == limiter.Refund, nil
}

// assess fills c.standing. It returns false if the key has another type.
func (w *work) assess(c *check, action limiter.Action) (ok bool) {
	if w.ledger != nil {
		w.ledger.Assess(w.claimOf(c), action, &c.demand, &c.standing)
		return true
	}
	if !w.tx.FindState(&c.StateRef, w.request.DB, c.key) {
		return false
	}
	state := c.State()
	if action == limiter.Clear {
		state = limiter.State{}
	}
	c.limit.Assess(state, w.now, &c.demand, &c.standing)
	return true
}

func chargeOnlyLeases(checks []check) {
	for i := range checks {
		if c := &checks[i]; !c.takesLease() {
			c.demand.Cost = 0
			c.turn = 0
		}
	}
}

// admit returns an error unless there is room to apply the action to all of checks.
func (w *work) admit(action limiter.Action, checks []check, mustRemember bool) (err error) {
	if mustRemember {
		err = w.tx.AdmitHidden()
	}
	growth := 0
	for i := 0; i < len(checks) && err == nil; i++ {
		switch c := &checks[i]; {
		case c.demand.Cost == 0 && action != limiter.Clear:
		case w.ledger != nil:
			err = w.ledger.Admit(w.claimOf(c), &c.standing)
		case !isTraffic(action):
		case !c.Exists():
			err = w.admitNewState(c, checks[:i])
		case c.standing.Growth > 0:
			err = w.tx.AdmitGrowth(&c.StateRef, c.standing.Growth, growth)
			growth += c.standing.Growth
		}
	}
	return err
}

func (w *work) admitNewState(c *check, earlier []check) error {
	if err := w.tx.AdmitNewState(); err != nil {
		return err
	}
	states := c.LiveStates()
	for i := range earlier {
		if other := &earlier[i]; !other.Exists() && other.demand.Cost > 0 && bytes.Equal(other.key.Name, c.key.Name) {
			states++
		}
	}
	if states >= engine.MaxStates {
		return fmt.Errorf("key %s would hold more than %d limits; each algorithm, period and policy is one, "+
			"so keep the window or the rate's duration the same from call to call", limiter.Quote(c.key.Name), engine.MaxStates)
	}
	return nil
}

// change applies an action that passes, and brings each check's standing up to date.
func (w *work) change(action limiter.Action, checks []check) {
	moved := false
	for i := range checks {
		c := &checks[i]
		if c.demand.Cost == 0 && action != limiter.Clear {
			continue
		}
		if w.ledger != nil {
			w.changeInLedger(action, c)
			continue
		}
		if moved {
			w.tx.FindState(&c.StateRef, w.request.DB, c.key)
		}
		var next limiter.State
		switch {
		case isTraffic(action):
			next = w.charge(action, c)
		case !c.Exists():
			continue
		case action == limiter.Refund:
			next = w.refund(c)
		default:
			w.addCredits(c.key, c.Identity, credits{clears: 1})
		}
		moved = w.tx.SaveState(&c.StateRef, next) || moved
	}
}

// charge returns the state of c with its demand charged, which the caller must save.
func (w *work) charge(action limiter.Action, c *check) limiter.State {
	w.noteNumbers(c)
	// A lease's receipt is never stored under an id, since a refund ends no lease.
	if w.request.Receipt != nil || w.id != nil && !c.limit.HoldsLeases() {
		c.receipt = c.limit.Receipt(c.State(), w.now, &c.demand)
	}
	next := w.tx.ChargeState(&c.StateRef, c.limit, &c.demand)
	if action == limiter.Take {
		c.standing.Used += c.demand.Cost - c.standing.Held
		c.standing.Reset = max(0, next.Deadline.Left(w.now))
	} else {
		w.reassess(c, next)
	}
	return next
}

// refund returns the state of c with its newest usage taken off, which the caller must save.
func (w *work) refund(c *check) limiter.State {
	w.noteNumbers(c)
	w.addCredits(c.key, c.Identity, credits{refunded: uint64(min(c.demand.Cost, c.standing.Used))})
	c.demand.Cost = -c.demand.Cost
	next := w.tx.ChargeState(&c.StateRef, c.limit, &c.demand)
	w.reassess(c, next)
	return next
}

// reassess is for refunds and forced charges, whose effect can be cut short.
func (w *work) reassess(c *check, state limiter.State) {
	if state.Deadline.Left(w.now) <= 0 {
		state = limiter.State{}
	}
	c.demand.Cost = 0
	c.limit.Assess(state, w.now, &c.demand, &c.standing)
}

// recordNumbers is for a denied call that gives a bucket a new rate. It stores that rate, so that the call's wait is true.
func (w *work) recordNumbers(checks []check) {
	for i := range checks {
		if c := &checks[i]; c.standing.Stale && c.demand.Cost > 0 {
			w.noteNumbers(c)
			c.demand.Cost = 0
			w.tx.FindState(&c.StateRef, w.request.DB, c.key)
			next := w.tx.ChargeState(&c.StateRef, c.limit, &c.demand)
			c.standing.Reset = max(0, next.Deadline.Left(w.now))
			w.tx.SaveState(&c.StateRef, next)
		}
	}
}

// noteNumbers must come before a change to the state of c, which records the limit's numbers in it.
func (w *work) noteNumbers(c *check) {
	if c.standing.Stale {
		w.addCredits(c.key, c.Identity, credits{rateChanges: 1, fastest: c.limit.Rate})
	}
}

func (c *check) remaining() int64 { return max(0, c.limit.Max-c.standing.Used) }

// describe fills d from the deciding check: on a denial the one with the longest wait, otherwise the one with the least
// remaining, and of equals the first.
func describe(checks []check, allowed bool, d *Decision) *check {
	deciding := &checks[0]
	wait := deciding.turn
	for i := 1; i < len(checks); i++ {
		c := &checks[i]
		if allowed && c.remaining() < deciding.remaining() || !allowed && waitRank(c.standing.Wait) > waitRank(deciding.standing.Wait) {
			deciding = c
		}
		wait = max(wait, c.turn)
	}
	if !allowed {
		wait = deciding.standing.Wait
	}
	d.Allowed = allowed
	d.Limit = deciding.limit.Max
	d.Remaining = deciding.remaining()
	d.Wait = wait
	d.Reset = deciding.standing.Reset
	d.Position = deciding.position
	return deciding
}
