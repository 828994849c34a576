package decide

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

// fillQuota describes the limit that has just decided the call, if the request asks for that. It goes by the position, which
// an answer from memory has too.
func (w *work) fillQuota(d *Decision) {
	quota := w.request.Quota
	if quota == nil {
		return
	}
	*quota = Quota{}
	for i := range w.enforced {
		c := &w.enforced[i]
		if c.position == d.Position && w.mode == policy.Enforce {
			c.demand = limiter.Demand{Cost: d.Remaining + 1}
			w.assess(c, limiter.Peek)
			*quota = Quota{Enforced: true, Term: c.term, Span: c.limit.Span(), Refill: max(0, c.standing.Wait)}
		}
	}
}
