package engine

import (
	"bytes"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// check is one limit of a request, on its way through a decision.
type check struct {
	statePlace
	limit    *limiter.Limit
	demand   limiter.Demand
	standing limiter.Standing
	// turn is the wait before the caller's turn in a leaky bucket.
	turn     limiter.Micros
	position int
	term     int
}

func (c *check) takesLease() bool {
	return c.limit.Algorithm == limiter.Concurrency && c.demand.Cost > 0
}

// policyUse is a LIMIT command of a request.
type policyUse struct {
	policy *policy.Policy
	mode   policy.Mode
	// The policy's checks are at this range of the enforced or the shadow ones.
	first, end int
}

// scratch is the working memory of a Tx.
type scratch struct {
	enforced, shadow []check
	policies         []policyUse
	// lowest is the first of the limits with the lowest maximum.
	lowest         *limiter.Limit
	lowestPosition int
	positions      int
	// renewed says that a call was found to be the repeat of one that holds leases.
	renewed bool

	claims []Claim

	id idPlace
	// loose is for a state that is no check's.
	loose                                  statePlace
	item                                   Item
	identities, value, packed, encodedCall []byte
	spare                                  [1 << 10]byte
}

// maxKeptBuffer is the largest buffer that a Tx keeps for reuse.
const maxKeptBuffer = 64 << 10

func (w *scratch) keepValue(value []byte) {
	if cap(value) <= maxKeptBuffer {
		w.value = value
	}
}

func (w *scratch) reset() {
	w.enforced, w.shadow, w.policies, w.identities = w.enforced[:0], w.shadow[:0], w.policies[:0], w.identities[:0]
	w.lowest, w.positions = nil, 0
}

// expand turns the request's terms into checks, with each policy replaced by its limits.
func (tx *Tx) expand(r *Request) error {
	w := &tx.work
	w.reset()
	for i := range r.Terms {
		if term := &r.Terms[i]; term.Policy == nil {
			w.add(&w.enforced, r, i, &term.Limit, "", term.Cost)
		} else if err := tx.expandPolicy(r, i); err != nil {
			return err
		}
	}
	return r.CheckDistinct()
}

// CheckDistinct returns an error if two terms name one state.
func (r *Request) CheckDistinct() error {
	for i := 1; i < len(r.Terms); i++ {
		for j := range i {
			if sameState(r, i, j) {
				return limiter.SameStateError(j+1, i+1)
			}
		}
	}
	return nil
}

func sameState(r *Request, i, j int) bool {
	a, b := &r.Terms[i], &r.Terms[j]
	if r.Keys[i].hash != r.Keys[j].hash || !bytes.Equal(a.Key, b.Key) || !bytes.Equal(a.Policy, b.Policy) {
		return false
	}
	return a.Policy != nil || a.Limit.SharesState(&b.Limit)
}

func (tx *Tx) expandPolicy(r *Request, i int) error {
	w, term := &tx.work, &r.Terms[i]
	p, limits, err := tx.store.policies.Resolve(term.Policy, r.Keys[i].hash, term.Key)
	if err != nil {
		return err
	}
	use, checks := policyUse{policy: p, mode: p.Mode()}, &w.enforced
	if use.mode != policy.Enforce {
		checks = &w.shadow
	}
	use.first = len(*checks)
	for j := range limits {
		l, cost := &limits[j], term.Cost
		if l.HasCost {
			cost = l.Cost
		}
		settles := r.Action == limiter.Force || r.Action == limiter.Refund
		if l.HasCost && settles || l.Limit.Algorithm == limiter.Concurrency && r.Action == limiter.Refund {
			cost = 0
		}
		w.add(checks, r, i, &l.Limit, p.Name(), cost)
	}
	use.end = len(*checks)
	w.policies = append(w.policies, use)
	return nil
}

func (w *scratch) add(checks *[]check, r *Request, term int, l *limiter.Limit, policyName string, cost int64) {
	// A check is large, and every field is set before it is read, so an old one is
	// not cleared.
	if n := len(*checks); n < cap(*checks) {
		*checks = (*checks)[:n+1]
	} else {
		*checks = append(*checks, check{})
	}
	c, start := &(*checks)[len(*checks)-1], len(w.identities)
	w.positions++
	w.identities = l.AppendIdentity(w.identities, policyName)
	c.identity, c.limit, c.term, c.position = w.identities[start:], l, term, w.positions
	c.demand = limiter.Demand{Cost: cost}
	if id := r.Terms[term].ID; id != nil && l.Algorithm == limiter.Concurrency {
		c.demand.Lease = limiter.NewLeaseID(id)
	}
	if w.lowest == nil || l.Max < w.lowest.Max {
		w.lowest, w.lowestPosition = l, w.positions
	}
}
