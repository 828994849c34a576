package remote

import (
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// Part is one step for one term of a chain whose keys are on several nodes.
type Part struct {
	decide.Part
	Step Step

	// Found is the result of Check.
	Found decide.Findings
	// HeldLeases is the result of Charge.
	HeldLeases bool
}

// Step says what is done with a Part.
type Step uint8

// The steps are the methods of decide.Decider with those names.
const (
	Check Step = iota
	Charge
	Finish
	Refuse
)

// Run takes the step.
func (p *Part) Run(x *decide.Decider, tx *engine.Tx, r *decide.Request, d *decide.Decision) (err error) {
	switch p.Step {
	case Check:
		p.Found, err = x.Check(tx, r, &p.Part, d)
	case Charge:
		p.HeldLeases, err = x.Charge(tx, r, &p.Part, d)
	case Finish:
		err = x.Finish(tx, r, &p.Part)
	case Refuse:
		err = x.Refuse(tx, r, &p.Part)
	}
	return err
}

func (*Part) kind() byte { return partKind }

func (p *Part) fits(r *decide.Request) bool {
	return len(r.Terms) == 1 && r.Action != limiter.Release && p.Step <= Refuse
}

func (p *Part) arguments(c codec) codec {
	number(&c, &p.Step)
	c.text(&p.ID)
	c.text(&p.Call)
	c.flag(&p.CallTakesLeases)
	c.flag(&p.CallHoldsLeases)
	return c
}

func (p *Part) results(c codec) codec {
	if p.Step != Check {
		c.flag(&p.HeldLeases)
		return c
	}
	found := &p.Found
	number(&c, &found.Limits)
	number(&c, &found.Held)
	c.flag(&found.Enforced)
	c.flag(&found.TakesLeases)
	c.flag(&found.HoldsLeases)
	c.flag(&found.Stale)
	c.failure(&found.NoRoom)
	return c
}
