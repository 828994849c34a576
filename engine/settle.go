package engine

import (
	"bytes"
	"fmt"

	"limitd/engine/limiter"
)

// settle applies action to all of checks or to none, and returns the deciding one. If
// the call will be remembered, it also makes sure of the room for that.
func (tx *Tx) settle(r *Request, action limiter.Action, checks []check, remembered bool, d *Decision) (*check, error) {
	passes, leases, repeats := true, 0, 0
	for i := range checks {
		c := &checks[i]
		if !tx.assess(r, action, c, &c.demand) {
			return nil, ErrWrongType
		}
		passes = passes && c.standing.Wait == 0
		if c.takesLease() {
			if r.Terms[c.term].ID == nil && action.NeedsLeaseID(c.demand.Cost) {
				return nil, limiter.ErrNoLeaseID
			}
			leases++
			if c.standing.Repeat && c.standing.Wait == 0 {
				repeats++
			}
		}
		c.turn = 0
		if c.limit.Algorithm == limiter.LeakyBucket && action != limiter.Refund {
			c.turn = c.standing.Reset
		}
	}
	if leases > 0 && repeats == leases {
		passes, tx.work.renewed = true, true
		renewOnly(checks)
	}
	passes = passes || action == limiter.Force || action == limiter.Refund

	if passes && action != limiter.Peek {
		var err error
		switch {
		case remembered && !tx.admitted && !tx.store.memory.roomForID():
			err = tx.store.memory.refusal(0)
		case tx.ledger != nil:
			err = tx.applyToLedger(action, checks)
		case isTraffic(action):
			err = tx.admit(checks)
		}
		if err != nil {
			return nil, err
		}
	}
	if action != limiter.Peek && tx.ledger == nil {
		tx.apply(r.DB, action, checks, passes)
	}
	return describe(checks, passes, d), nil
}

// assess fills c.standing. It returns false if the key has another type.
func (tx *Tx) assess(r *Request, action limiter.Action, c *check, d *limiter.Demand) (ok bool) {
	if tx.ledger != nil {
		c.key = &r.Keys[c.term]
		tx.ledger.Assess(tx.claimOf(c), action, d, &c.standing)
		return true
	}
	if !tx.locateState(&c.statePlace, r.DB, &r.Keys[c.term]) {
		return false
	}
	state := c.state()
	if action == limiter.Clear {
		state = limiter.State{}
	}
	c.limit.Assess(state, &tx.now, d, &c.standing)
	return true
}

// renewOnly makes the repeat of a call that holds leases charge nothing else.
func renewOnly(checks []check) {
	for i := range checks {
		if c := &checks[i]; !c.takesLease() {
			c.demand.Cost, c.turn = 0, 0
		}
	}
}

// admit returns an error unless there is room to charge all of checks.
func (tx *Tx) admit(checks []check) error {
	growth := 0
	for i := range checks {
		c := &checks[i]
		switch {
		case c.demand.Cost == 0:
		case c.stored != nil:
			growth += c.standing.Growth
			if c.standing.Growth > 0 && !tx.admitted && !tx.canRebuild(c.shard, c.standing.Growth) {
				return errTooLargeToShip
			}
		case !tx.admitted && !tx.store.memory.roomForNewKey():
			return tx.store.memory.refusal(0)
		case c.liveStates+newStatesOn(c.key, checks[:i]) >= MaxStates:
			return fmt.Errorf("key %s would hold more than %d limits; each algorithm, period and policy is one, "+
				"so keep the window or the rate's duration the same from call to call", limiter.Quote(c.key.Name), MaxStates)
		}
	}
	if growth > 0 && !tx.admitted && !tx.store.memory.roomToGrow(growth) {
		return ErrOutOfMemory
	}
	return nil
}

func newStatesOn(key *Key, checks []check) (n int) {
	for i := range checks {
		if c := &checks[i]; c.stored == nil && c.demand.Cost > 0 && bytes.Equal(c.key.Name, key.Name) {
			n++
		}
	}
	return n
}

// apply changes the states, and brings each check's standing up to date. A denied call
// only records changed numbers.
func (tx *Tx) apply(db int, action limiter.Action, checks []check, passes bool) {
	moved := false
	for i := range checks {
		c := &checks[i]
		switch {
		case action == limiter.Clear || action == limiter.Refund && c.demand.Cost > 0:
			if c.stored == nil {
				continue
			}
			c.demand.Cost = -c.demand.Cost
		case c.demand.Cost == 0 || !passes && !c.standing.Stale:
			continue
		case !passes:
			c.demand.Cost = 0
		}
		if moved {
			tx.locateState(&c.statePlace, db, c.key)
		}
		var next limiter.State
		if action != limiter.Clear {
			next = tx.charge(&c.statePlace, c.limit, &c.demand)
		}
		if action == limiter.Take {
			c.standing.Used += c.demand.Cost - c.standing.Held
			c.standing.Reset = max(0, next.Deadline.Left(&tx.now))
		} else if action != limiter.Clear {
			tx.reassess(c, next)
		}
		moved = tx.saveState(&c.statePlace, next) || moved
	}
}

// reassess is for refunds and forced charges, whose effect can be cut short.
func (tx *Tx) reassess(c *check, state limiter.State) {
	if state.Deadline.Left(&tx.now) <= 0 {
		state = limiter.State{}
	}
	c.limit.Assess(state, &tx.now, &limiter.Demand{}, &c.standing)
}

func (c *check) remaining() int64 { return max(0, c.limit.Max-c.standing.Used) }

// waitRank orders waits as replies show them, with Never as the longest.
func waitRank(wait limiter.Micros) uint64 { return uint64(wait.CeilTo(limiter.Millisecond)) }

// describe fills d from the deciding check: on a denial the one with the longest wait,
// otherwise the one with the least remaining, and of equals the first.
func describe(checks []check, allowed bool, d *Decision) *check {
	deciding, wait := &checks[0], checks[0].turn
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
	d.Allowed, d.Limit, d.Remaining = allowed, deciding.limit.Max, deciding.remaining()
	d.Wait, d.Reset, d.Position = wait, deciding.standing.Reset, deciding.position
	return deciding
}
