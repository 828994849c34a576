package remote

import (
	"limitd/engine"
	"limitd/engine/decide"
)

// Cancel takes back what a receipt has on the request's keys, up to Units of each charge. It must be sent at most once.
type Cancel struct {
	Receipt decide.Receipt
	Units   int64
	// LeasesFirst leaves a call's other charges in place unless all of its leases can be taken back. A call that holds its
	// leases counts as charged in full, so a retry would otherwise pass for free.
	LeasesFirst bool

	// Cancelled is the result of decide.Decider.Cancel.
	Cancelled int
}

// Run cancels the receipt.
func (op *Cancel) Run(x *decide.Decider, tx *engine.Tx, r *decide.Request, _ *decide.Decision) error {
	op.RunBy(func(receipt decide.Receipt) int { return x.Cancel(tx, r, receipt, op.Units) })
	return nil
}

// RunBy hands the receipt to a function that does as decide.Decider.Cancel does, in two parts if leases come first.
func (op *Cancel) RunBy(cancel func(decide.Receipt) int) {
	op.Cancelled = 0
	rest := op.Receipt
	var leases decide.Receipt
	var count int
	if op.LeasesFirst {
		leases, count, rest = op.Receipt.SplitLeases()
	}
	if count > 0 {
		op.Cancelled = cancel(leases)
	}
	if op.Cancelled == count && len(rest) > 0 {
		op.Cancelled += cancel(rest)
	}
}

func (*Cancel) kind() byte                { return cancelKind }
func (*Cancel) fits(*decide.Request) bool { return true }

func (op *Cancel) results(c codec) codec {
	number(&c, &op.Cancelled)
	return c
}

func (op *Cancel) arguments(c codec) codec {
	c.text((*[]byte)(&op.Receipt))
	number(&c, &op.Units)
	c.flag(&op.LeasesFirst)
	return c
}
