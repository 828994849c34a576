package edge

import (
	"errors"
	"strings"

	"limitd/engine/decide"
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

// fixedLedger gives every call the same answer, for the fallbacks Allow and Deny.
type fixedLedger struct {
	noReceipts
	denies bool
}

func (b fixedLedger) Assess(c *decide.Claim, _ limiter.Action, d *limiter.Demand, out *limiter.Standing) {
	*out = limiter.Standing{}
	if b.denies {
		out.Used = c.Limit.Max
		out.Reset = outageWait
		if d.Cost > 0 {
			out.Wait = outageWait
		}
	}
}

func (fixedLedger) Apply(*decide.Claim, limiter.Action, *limiter.Demand, *limiter.Standing) limiter.Receipt {
	return limiter.Receipt{}
}

// noReceipts is the part of a ledger that needs no room, and whose charges cannot be cancelled.
type noReceipts struct{}

func (noReceipts) Admit(*decide.Claim, *limiter.Standing) error { return nil }

func (noReceipts) Cancel(*decide.Claim, *limiter.Receipt, int64, limiter.Credits) (taken, freed int64) {
	return 0, 0
}
