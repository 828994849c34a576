package edge

import (
	"errors"
	"strings"

	"limitd/engine"
	"limitd/engine/limiter"
)

// Fallback is how an edge decides without its upstream.
type Fallback uint8

// The choices.
const (
	// Local goes on from the last known state with the edge's share, and reports that later.
	Local Fallback = iota
	// Allow and Deny count nothing.
	Allow
	Deny
)

var fallbackNames = [...]string{Local: "local", Allow: "allow", Deny: "deny"}

// String returns the choice's name.
func (f Fallback) String() string { return fallbackNames[f] }

// Set reads a choice by its name.
func (f *Fallback) Set(name string) error {
	for choice, known := range fallbackNames {
		if strings.EqualFold(name, known) {
			*f = Fallback(choice)
			return nil
		}
	}
	return errors.New("use local, allow or deny")
}

// outageWait is the wait of a call that only the upstream could let pass.
const outageWait = limiter.Second

// blanket is the ledger of Allow and Deny.
type blanket Fallback

func (b blanket) Assess(c *engine.Claim, _ limiter.Action, d *limiter.Demand, out *limiter.Standing) {
	*out = (limiter.Standing{})
	if Fallback(b) == Deny {
		out.Used, out.Reset = c.Limit.Max, outageWait
		if d.Cost > 0 {
			out.Wait = outageWait
		}
	}
}

func (blanket) Admit(*engine.Claim, *limiter.Standing) error                            { return nil }
func (blanket) Apply(*engine.Claim, limiter.Action, *limiter.Demand, *limiter.Standing) {}
