// Package remote carries a request to the node that decides it, and the answer back.
package remote

import (
	"encoding/binary"

	"limitd/engine"
	"limitd/internal/wire"
)

// transfer writes the parts of a request and its answer that are numbers, or reads them in the same order.
type transfer struct {
	bytes []byte
	// from is nil for writing.
	from *wire.Reader
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](t *transfer, n *N) {
	if t.from == nil {
		t.bytes = binary.AppendVarint(t.bytes, int64(*n))
	} else {
		*n = N(t.from.Varint())
	}
}

func (t *transfer) flag(b *bool) {
	var n uint8
	if *b {
		n = 1
	}
	number(t, &n)
	*b = n != 0
}

func (t *transfer) part(p *engine.Part) {
	number(t, &p.Step)
	number(t, &p.ChargedAt.Mono)
	number(t, &p.ChargedAt.Wall)
	number(t, &p.Tenure)
	number(t, &p.Held.Cost)
	number(t, &p.Held.Call)
	number(t, &p.Held.End)
	number(t, &p.Limits)
	t.flag(&p.Enforced)
	t.flag(&p.Leases)
	t.flag(&p.Repeat)
	t.flag(&p.Full)
	t.flag(&p.Stale)
}

func (t *transfer) errand(e *engine.Errand) {
	number(t, &e.Task)
	number(t, &e.Units)
	number(t, &e.Held)
	t.flag(&e.Scarce)
	number(t, &e.ChargedAt)
	number(t, &e.Tenure)
	number(t, &e.Age)
	number(t, &e.Edge)
	number(t, &e.Serial)
	number(t, &e.Call)
	number(t, &e.Lasts)
	t.flag(&e.Short)
}

func (t *transfer) answer(a *Answer, form Form) {
	d := &a.Decision
	t.flag(&d.Allowed)
	number(t, &d.Limit)
	number(t, &d.Remaining)
	number(t, &d.Wait)
	number(t, &d.Reset)
	number(t, &d.Position)
	if q := &a.Quota; form.Quota {
		t.flag(&q.Enforced)
		number(t, &q.Term)
		number(t, &q.Span)
		number(t, &q.Refill)
	}
	if form.Part {
		t.part(&a.Part)
	}
	if form.Errand {
		t.errand(&a.Errand)
	}
}
