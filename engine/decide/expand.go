package decide

import (
	"iter"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// check is one limit of a request, on its way through a decision.
type check struct {
	engine.StateRef
	key      *engine.Key
	limit    *limiter.Limit
	demand   limiter.Demand
	standing limiter.Standing
	// turn is the wait before the caller's turn in a leaky bucket.
	turn     limiter.Micros
	position int
	term     int
	// fixedCost says that the cost is the policy's, and not the call's.
	fixedCost bool
	// receipt is empty until the limit is charged, and stays so if nobody could cancel the charge.
	receipt limiter.Receipt
}

func (c *check) takesLease() bool { return c.demand.Cost > 0 && c.limit.HoldsLeases() }

// policyUse is a LIMIT command of a request.
type policyUse struct {
	policy *policy.Policy
	mode   policy.Mode
	// The policy's checks are at this range of the enforced or the shadow ones.
	first, end int
}

// work is the state of one decision.
type work struct {
	*Decider
	tx      *engine.Tx
	now     *limiter.Now
	request *Request
	// mode is the whole server's.
	mode policy.Mode
	// part is nil for a whole call.
	part *Part
	// ledger is nil for a decision on the store's own states.
	ledger Ledger
	claims []Claim
	// unrefunded has what each term of a refund by id has asked for beyond the charges that it found in the ledger.
	unrefunded []int64

	enforced, shadow []check
	uses             []policyUse
	// lowest is the first of the limits with the lowest maximum.
	lowest         *limiter.Limit
	lowestPosition int
	positions      int
	identities     []byte

	// renewed says that the call is a repeat which takes its leases again, and charges nothing else.
	renewed bool
	memory
	// loose is for a state that is no check's.
	loose engine.StateRef
}

func (x *Decider) begin(tx *engine.Tx, r *Request) *work {
	if r.Receipt != nil {
		*r.Receipt = (*r.Receipt)[:0]
	}
	return x.resume(tx, r)
}

// resume is begin for a step that adds to the request's receipt.
func (x *Decider) resume(tx *engine.Tx, r *Request) *work {
	w := &r.work
	w.Decider = x
	w.tx = tx
	w.now = tx.Clocks()
	w.request = r
	w.mode = x.policies.ServerMode()
	w.part = nil
	w.ledger = nil
	w.enforced = w.enforced[:0]
	w.shadow = w.shadow[:0]
	w.uses = w.uses[:0]
	w.identities = w.identities[:0]
	w.lowest = nil
	w.positions = 0
	w.renewed = false
	w.resetMemory()
	return w
}

// checks yields the enforced checks, and then the others.
func (w *work) checks() iter.Seq[*check] {
	return func(yield func(*check) bool) {
		for _, checks := range [...][]check{w.enforced, w.shadow} {
			for i := range checks {
				if !yield(&checks[i]) {
					return
				}
			}
		}
	}
}

// expand turns the request's terms into checks, with each policy replaced by its limits.
func (w *work) expand() error {
	r := w.request
	hasID := w.part != nil && w.part.ID != nil
	for i := range r.Terms {
		term := &r.Terms[i]
		hasID = hasID || term.ID != nil
		if term.Policy == nil {
			w.add(&w.enforced, i, &term.Limit, "", term.Cost)
		} else if err := w.expandPolicy(i); err != nil {
			return err
		}
	}
	if hasID {
		w.identify()
	}
	return r.CheckDistinct()
}

func (w *work) expandPolicy(i int) error {
	r := w.request
	term := &r.Terms[i]
	p, limits, err := w.policies.Resolve(term.Policy, r.Keys[i].Hash(), term.Key)
	if err != nil {
		return err
	}
	use := policyUse{policy: p, mode: p.Mode()}
	checks := &w.enforced
	if use.mode != policy.Enforce {
		checks = &w.shadow
	}
	use.first = len(*checks)
	for j := range limits {
		l := &limits[j]
		cost := term.Cost
		switch {
		case r.Action == limiter.Refund && (l.HasCost || l.Limit.HoldsLeases()), r.Action == limiter.Force && l.HasCost:
			cost = 0
		case l.HasCost:
			cost = l.Cost
		}
		w.add(checks, i, &l.Limit, p.Name(), cost).fixedCost = l.HasCost
	}
	use.end = len(*checks)
	w.uses = append(w.uses, use)
	return nil
}

func (w *work) add(checks *[]check, term int, l *limiter.Limit, policyName string, cost int64) *check {
	// A check is large, and every field is set before it is read, so an old one is not cleared.
	if n := len(*checks); n < cap(*checks) {
		*checks = (*checks)[:n+1]
	} else {
		*checks = append(*checks, check{})
	}
	c := &(*checks)[len(*checks)-1]
	start := len(w.identities)
	w.identities = l.AppendIdentity(w.identities, policyName)
	w.positions++
	c.Identity = w.identities[start:]
	c.key = &w.request.Keys[term]
	c.limit = l
	c.term = term
	c.position = w.positions
	c.fixedCost = false
	c.receipt.Units = 0
	c.demand = limiter.Demand{Cost: cost}
	if id := w.request.Terms[term].ID; id != nil && l.HoldsLeases() {
		c.demand.Lease = limiter.NewLeaseID(id)
	}
	if w.lowest == nil || l.Max < w.lowest.Max {
		w.lowest = l
		w.lowestPosition = w.positions
	}
	return c
}
