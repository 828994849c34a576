package decide

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Ledger takes the place of the store's states in a decision. The rules for chains, policies, modes and ids stay the same.
// The caller takes the request's Claims, gives each its Entry, and then calls DecideBy.
type Ledger interface {
	// Assess says how a claim stands against a demand, as limiter.Limit.Assess does.
	Assess(c *Claim, action limiter.Action, d *limiter.Demand, out *limiter.Standing)
	// Admit returns an error unless there is room to Apply or Cancel. The standing is what Assess gave.
	Admit(c *Claim, standing *limiter.Standing) error
	// Apply does the action, and brings the standing up to date. It returns the receipt for a charge that it can cancel.
	Apply(c *Claim, action limiter.Action, d *limiter.Demand, standing *limiter.Standing) limiter.Receipt
	// Cancel takes up to that many units of a call's cost off such a receipt. It returns how many, and what that has freed.
	Cancel(c *Claim, receipt *limiter.Receipt, units int64, since limiter.Credits) (taken, freed int64)
}

// StateName names the state of one limit on one key.
type StateName struct {
	DB  int
	Key engine.Key
	// Policy is nil for a limit that the call itself gives.
	Policy   []byte
	Identity []byte
}

// Claim is one limit of a request. It is valid until its Tx ends.
type Claim struct {
	StateName
	Tx     *engine.Tx
	Limit  *limiter.Limit
	Demand limiter.Demand
	// ID is that of the claim's term.
	ID []byte
	// Mode is the laxer of the server's and the policy's.
	Mode policy.Mode
	// Entry is where the ledger keeps what it has looked up for the claim.
	Entry any
}

// Applies says whether the limit counts calls. A ledger sees no other.
func (c *Claim) Applies() bool { return c.Mode != policy.Off }

// Claims returns the request's limits in their order, with policies expanded in place. The methods of r below are for a request
// whose claims have been taken, while tx lasts.
func (x *Decider) Claims(tx *engine.Tx, r *Request) ([]Claim, error) {
	w := x.begin(tx, r)
	if err := w.expand(); err != nil {
		return nil, err
	}
	w.unrefunded = nil
	w.claims = slices.Grow(w.claims[:0], w.positions)[:w.positions]
	w.addClaims(w.enforced, policy.Enforce)
	for _, use := range w.uses {
		if use.mode != policy.Enforce {
			w.addClaims(w.shadow[use.first:use.end], use.mode)
		}
	}
	return w.claims, nil
}

func (w *work) addClaims(checks []check, mode policy.Mode) {
	for i := range checks {
		c := &checks[i]
		term := &w.request.Terms[c.term]
		w.claims[c.position-1] = Claim{
			StateName: StateName{w.request.DB, *c.key, term.Policy, c.Identity},
			Tx:        w.tx, Limit: c.limit, Demand: c.demand, ID: term.ID, Mode: max(mode, w.mode),
		}
	}
}

// DecideBy decides the request by a ledger.
func (r *Request) DecideBy(ledger Ledger, d *Decision) error {
	r.work.ledger = ledger
	return r.work.decide(d)
}

// Recall fills d if the request is the repeat of one that is remembered.
func (r *Request) Recall(d *Decision) bool {
	w := &r.work
	if w.mode != policy.Enforce || !w.repeatable || !w.recall(d) {
		return false
	}
	w.fillQuota(d)
	return true
}

// Remember keeps a decision that was made elsewhere, so that a repeat gets the same and a refund knows the id.
func (r *Request) Remember(d *Decision) {
	w := &r.work
	if d.Allowed && w.id != nil && w.tx.AdmitHidden() == nil && w.findCall(w.idTerm) == nil {
		w.record(d)
	}
}

// VoidReceipts makes the receipts that a ledger has given for a claim's state cancel nothing.
func (r *Request) VoidReceipts(c *Claim) {
	r.work.addCredits(&c.Key, c.Identity, credits{clears: 1})
}

// RestOfRefund is for a refund by id that a ledger has decided. It returns the same refund, less the units that the ledger has
// cancelled. It returns nil for any other call, for a repeat, and if the id is unknown.
func (r *Request) RestOfRefund() *Request {
	if r.work.unrefunded == nil {
		return nil
	}
	rest := new(Request)
	rest.CopyFrom(r)
	for i, cost := range r.work.unrefunded {
		if rest.Terms[i].HasCost {
			rest.Terms[i].Cost = cost
		}
	}
	return rest
}

// claimOf returns nil in a decision without a ledger.
func (w *work) claimOf(c *check) *Claim {
	if w.ledger == nil {
		return nil
	}
	return &w.claims[c.position-1]
}

func (w *work) changeInLedger(action limiter.Action, c *check) {
	c.receipt = w.ledger.Apply(w.claimOf(c), action, &c.demand, &c.standing)
	if !isTraffic(action) {
		// A ledger may count in other units than the call's, so even a refund leaves no receipt valid.
		w.addCredits(c.key, c.Identity, credits{clears: 1})
	}
}

func (w *work) cancelInLedger(key *engine.Key, c *charge, units int64, since limiter.Credits) (taken, freed int64) {
	for i := range w.claims {
		if claim := &w.claims[i]; claim.Applies() && bytes.Equal(claim.Key.Name, key.Name) && bytes.Equal(claim.Identity, c.identity) {
			return w.ledger.Cancel(claim, &c.receipt, units, since)
		}
	}
	return 0, 0
}
