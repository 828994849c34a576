package engine

import "limitd/engine/limiter"

const (
	// LoanHorizon is the time that an edge borrows for.
	LoanHorizon = 500 * limiter.Millisecond
	// LoanLifetime is how long a loan may be used, and a denial remembered.
	LoanLifetime = limiter.Second
)

func (tx *Tx) lend(r *Request, d *Decision) error {
	e, term := r.Errand, &r.Terms[0]
	if err := tx.settleErrand(r, limiter.Peek, 0, d); err != nil {
		return err
	}
	tx.sizeLoan(e, term, d.Remaining)
	switch {
	case e.Units == 0:
	case tx.settleErrand(r, limiter.Take, e.Units, d) != nil:
		e.Units = 0 // there is no room for a new key
	default:
		tx.setMark(r, loanMark(e), uint64(e.ChargedAt))
	}
	return tx.settleErrand(r, limiter.Peek, term.Cost, d)
}

// MaxLoan returns the most that an edge holds of a limit: a tenth, and up to a quarter of a bucket that fills within a second.
func MaxLoan(l *limiter.Limit) int64 {
	if l.Algorithm != limiter.TokenBucket {
		return l.Max / 10
	}
	return l.Max / min(10, max(4, l.Span().CeilTo(limiter.Second/10)))
}

// sizeLoan turns e.Units from the edge's demand into what it gets. That is a quarter of what is left at most, so loans shrink to
// nothing as the limit nears. Once little is left but the refill, an edge gets three quarters.
func (tx *Tx) sizeLoan(e *Errand, term *limiter.Term, remaining int64) {
	l := &term.Limit
	e.ChargedAt, e.Lasts = tx.now.WallHigh, l.ClosesIn(&tx.now, LoanLifetime)
	// What is left of a loan when its window closes is lost to all edges.
	usable := int64(float64(e.Units) * min(1, float64(e.Lasts)/float64(LoanHorizon)))
	wanted, spare := min(usable, MaxLoan(l))-e.Held, remaining/4
	refill := float64(l.Max) * float64(LoanHorizon) / float64(l.Span()+1)
	if e.Scarce || l.Algorithm != limiter.FixedWindow && float64(remaining) < refill {
		spare = remaining - spare
	}
	e.Units, e.Short = min(wanted, spare), spare < wanted
	if !l.Lends() || e.Units < 0 || e.Held+e.Units < term.Cost {
		e.Units = 0
	}
}

func (tx *Tx) giveBack(r *Request) {
	e, c := r.Errand, &tx.work.enforced[0]
	if e.Units <= 0 || e.Tenure != AnyTenure && !tx.hasReached(r, loanMark(e), uint64(e.ChargedAt)) {
		return
	}
	if tx.locateState(&c.statePlace, r.DB, &r.Keys[0]) && c.stored != nil {
		tx.rewrite(func(c *check, s limiter.State, spare []byte) limiter.State {
			// The edge could have used the units until then, and takes a moment to return them.
			return c.limit.GiveBack(s, &tx.now, e.ChargedAt, 2*LoanLifetime, e.Units, spare)
		})
	}
}
