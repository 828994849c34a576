package engine

import (
	"slices"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Ledger stands in for the store's states in a decision. An edge decides by one, under the same rules for chains, policies,
// modes and ids as any other node.
type Ledger interface {
	// Assess says how a claim stands against a demand, as limiter.Limit.Assess does.
	Assess(c *Claim, action limiter.Action, d *limiter.Demand, out *limiter.Standing)
	// Admit returns an error unless there is room to Apply. The standing is what Assess gave.
	Admit(c *Claim, standing *limiter.Standing) error
	// Apply does the action, and brings the standing up to date.
	Apply(c *Claim, action limiter.Action, d *limiter.Demand, standing *limiter.Standing)
}

// StateName names the state of one limit on one key.
type StateName struct {
	DB  int
	Key Key
	// Policy is nil for a limit that the call itself gives.
	Policy   []byte
	Identity []byte
}

// Claim is one limit of a request. It is valid until its Tx ends.
type Claim struct {
	StateName
	Tx     *Tx
	Limit  *limiter.Limit
	Demand limiter.Demand
	// ID is that of the claim's term.
	ID []byte
	// Mode is the laxer of the server's and the policy's.
	Mode policy.Mode
	// Entry is the ledger's own.
	Entry any
}

// Claims returns the request's limits in their order, with policies expanded in place.
func (tx *Tx) Claims(r *Request) ([]Claim, error) {
	if err := tx.expand(r); err != nil {
		return nil, err
	}
	tx.identify(r, new(callID))
	w, serverMode := &tx.work, tx.store.policies.ServerMode()
	w.claims = slices.Grow(w.claims[:0], w.positions)[:w.positions]
	add := func(checks []check, mode policy.Mode) {
		for i := range checks {
			c := &checks[i]
			term, claim := &r.Terms[c.term], &w.claims[c.position-1]
			claim.DB, claim.Key, claim.Policy, claim.Identity = r.DB, r.Keys[c.term], term.Policy, c.identity
			claim.Tx, claim.Limit, claim.Demand, claim.ID, claim.Mode, claim.Entry = tx, c.limit, c.demand, term.ID, max(mode, serverMode), nil
		}
	}
	add(w.enforced, policy.Enforce)
	for _, use := range w.policies {
		if use.mode != policy.Enforce {
			add(w.shadow[use.first:use.end], use.mode)
		}
	}
	return w.claims, nil
}

// DecideBy decides the request whose Claims were taken last. The ledger sees none whose mode is Off.
func (tx *Tx) DecideBy(ledger Ledger, r *Request, d *Decision) error {
	tx.ledger = ledger
	err := tx.decideExpanded(r, d)
	if r.Quota != nil && err == nil {
		*r.Quota = tx.quota(r, d)
	}
	tx.ledger = nil
	return err
}

// Recall fills d if the request whose Claims were taken last is the repeat of one that is remembered.
func (tx *Tx) Recall(r *Request, d *Decision) bool {
	var id callID
	if tx.store.policies.ServerMode() != policy.Enforce || !tx.identify(r, &id) || !tx.recall(r, &id, d) {
		return false
	}
	if r.Quota != nil {
		*r.Quota = tx.quota(r, d)
	}
	return true
}

// Remember keeps another node's decision on the request whose Claims were taken last, if a repeat is to get the same.
func (tx *Tx) Remember(r *Request, d *Decision) {
	var id callID
	if d.Allowed && tx.store.memory.roomForID() && tx.identify(r, &id) && !tx.recall(r, &id, new(Decision)) {
		tx.remember(r, &id, d)
	}
}

func (tx *Tx) claimOf(c *check) *Claim { return &tx.work.claims[c.position-1] }

func (tx *Tx) applyToLedger(action limiter.Action, checks []check) error {
	changes := func(c *check) bool { return c.demand.Cost > 0 || action == limiter.Clear }
	for i := range checks {
		if c := &checks[i]; changes(c) {
			if err := tx.ledger.Admit(tx.claimOf(c), &c.standing); err != nil {
				return err
			}
		}
	}
	for i := range checks {
		if c := &checks[i]; changes(c) {
			tx.ledger.Apply(tx.claimOf(c), action, &c.demand, &c.standing)
		}
	}
	return nil
}

// Clocks returns the frozen time as the algorithms take it.
func (tx *Tx) Clocks() *limiter.Now { return &tx.now }

// State returns a state as the store has it, which is valid until the next change. It may be changed in place only on its way to SetState.
func (tx *Tx) State(name *StateName) limiter.State {
	p := &tx.work.loose
	p.identity = name.Identity
	tx.locateState(p, name.DB, &name.Key)
	return p.state()
}

// SetState replaces a state. A new one is left out if there is no room for it.
func (tx *Tx) SetState(name *StateName, next limiter.State) {
	p := &tx.work.loose
	p.identity = name.Identity
	if !tx.locateState(p, name.DB, &name.Key) || p.stored == nil && (next.Body == nil || p.liveStates >= MaxStates || !tx.store.memory.roomForNewKey()) {
		return
	}
	if p.stored != nil {
		tx.willWrite(&p.place)
		p.markWhole()
		if body := p.state().Body; len(body) == len(next.Body) {
			copy(body, next.Body)
		}
	}
	tx.saveState(p, next)
}

// CountMemory adds bytes that are held outside the store, and may be negative, to what counts against its cap.
func (s *Store) CountMemory(bytes int64) { s.memory.used.Add(bytes) }
