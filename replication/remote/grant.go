package remote

import (
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

const (
	// GrantHorizon is the time whose demand an edge asks for.
	GrantHorizon = 500 * limiter.Millisecond
	// GrantLifetime is how long a grant may be used, and a denial remembered.
	GrantLifetime = limiter.Second
	// returnPeriod is how long the upstream keeps a grant's receipt, for an edge that is cut off before it can return the rest.
	returnPeriod = 10 * limiter.Minute
)

// Grant charges units of one limit ahead of their use, for an edge to hand out. Its decision then says how the term's cost
// would fare, so a Grant that wants nothing asks how the limit stands.
//
// The charge is remembered under the term's id. So it is saved and replicated with its receipt, and what is left of it can be
// cancelled on any node that has it.
type Grant struct {
	// Policy is the one that the limit belongs to, if any.
	Policy []byte
	// Wanted is what the edge expects to use in a GrantHorizon, and Held what it has left of earlier grants.
	Wanted, Held int64
	// Scarce says that the edge has found the limit spent lately.
	Scarce bool

	// Units is what is granted, for the time Lasts. Short says that the limit had less to spare than was wanted.
	Units int64
	Lasts limiter.Micros
	Short bool
}

// MaxGrant returns the most that an edge holds of a limit: a tenth, and up to a quarter of a bucket that fills within a second.
func MaxGrant(l *limiter.Limit) int64 {
	if !l.Refills() {
		return l.Max / 10
	}
	return l.Max / min(10, max(4, l.Span().CeilTo(limiter.Second/10)))
}

// Run makes the grant.
func (g *Grant) Run(x *decide.Decider, tx *engine.Tx, r *decide.Request, d *decide.Decision) error {
	term := &r.Terms[0]
	peek := decide.Adjustment{Policy: g.Policy, Action: limiter.Peek, Cost: term.Cost}
	if err := x.Adjust(tx, r, &peek, d); err != nil {
		return err
	}
	g.size(term, d.Remaining, tx.Clocks())
	if g.Units == 0 {
		return nil
	}
	take := decide.Adjustment{Policy: g.Policy, Action: limiter.Take, Cost: g.Units, Lifetime: returnPeriod}
	if x.Adjust(tx, r, &take, d) != nil {
		g.Units = 0 // there is no room for a new key
	}
	return x.Adjust(tx, r, &peek, d)
}

// size grants a quarter of what is left at most, so grants shrink to nothing as the limit nears. Once little is left but the
// refill, it grants three quarters.
func (g *Grant) size(term *limiter.Term, remaining int64, now *limiter.Now) {
	l := &term.Limit
	g.Lasts = l.ClosesIn(now, GrantLifetime)
	// What is left of a grant when its window closes is lost to all edges.
	usable := int64(float64(g.Wanted) * min(1, float64(g.Lasts)/float64(GrantHorizon)))
	wanted := min(usable, MaxGrant(l)) - g.Held
	spare := remaining / 4
	refill := float64(l.Max) * float64(GrantHorizon) / float64(l.Span()+1)
	if g.Scarce || !l.Closes() && float64(remaining) < refill {
		spare = remaining - spare
	}
	g.Units = min(wanted, spare)
	g.Short = spare < wanted
	if !l.CanGrantAhead() || g.Units < 0 || g.Held+g.Units < term.Cost {
		g.Units = 0
	}
}

func (*Grant) kind() byte { return grantKind }

func (g *Grant) fits(r *decide.Request) bool {
	return namesOneState(r, g.Policy) && uint64(g.Wanted) <= limiter.MaxUsage && uint64(g.Held) <= limiter.MaxCount
}

func namesOneState(r *decide.Request, policyName []byte) bool {
	givesLimit := len(r.Terms) == 1 && r.Terms[0].Policy == nil && r.Action != limiter.Release
	return givesLimit && (policyName == nil || policy.CheckName(string(policyName)) == nil)
}

func (g *Grant) arguments(c codec) codec {
	c.text(&g.Policy)
	number(&c, &g.Wanted)
	number(&c, &g.Held)
	c.flag(&g.Scarce)
	return c
}

func (g *Grant) results(c codec) codec {
	number(&c, &g.Units)
	number(&c, &g.Lasts)
	c.flag(&g.Short)
	return c
}
