package engine

import (
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Quota is what HTTP's headers say about the deciding limit, beyond the Decision.
type Quota struct {
	// Enforced is false if only shadow or off limits applied. The other fields are then zero.
	Enforced bool
	// Term is the index of the term that the limit belongs to.
	Term int
	// Span is the limit's, as limiter.Limit.Span gives it.
	Span limiter.Micros
	// Refill is the time until more than the decision's Remaining is left, or 0 if the limit is as new.
	Refill limiter.Micros
}

// quota describes the limit that decided r just now. It goes by the position, which an answer
// from memory has too.
func (tx *Tx) quota(r *Request, d *Decision) Quota {
	for i := range tx.work.enforced {
		c := &tx.work.enforced[i]
		if c.position != d.Position || tx.store.policies.ServerMode() != policy.Enforce {
			continue
		}
		c.demand = limiter.Demand{Cost: d.Remaining + 1}
		tx.assess(r, limiter.Peek, c, &c.demand)
		return Quota{Enforced: true, Term: c.term, Span: c.limit.Span(), Refill: max(0, c.standing.Wait)}
	}
	return Quota{}
}
