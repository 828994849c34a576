package remote

import (
	"limitd/engine/decide"
	"limitd/internal/wire"
	"limitd/replication/backend"
)

// ErrMalformedAnswer is the error of a call whose outcome is unknown.
var ErrMalformedAnswer error = backend.Error{Kind: backend.ErrUncertain, Text: "an answer from another node is malformed"}

// Answer is what deciding a call gave. It points into the bytes that it was read from.
type Answer struct {
	Err      error
	Decision decide.Decision
	Receipt  decide.Receipt
	quota    decide.Quota
	// results are those of the call's operation.
	results []byte
}

func (a *Answer) fields(c *codec) {
	c.failure(&a.Err)
	if a.Err != nil {
		return
	}
	d := &a.Decision
	c.flag(&d.Allowed)
	number(c, &d.Limit)
	number(c, &d.Remaining)
	number(c, &d.Wait)
	number(c, &d.Reset)
	number(c, &d.Position)
	c.flag(&a.quota.Enforced)
	if q := &a.quota; q.Enforced {
		number(c, &q.Term)
		number(c, &q.Span)
		number(c, &q.Refill)
	}
	c.text((*[]byte)(&a.Receipt))
	c.text(&a.results)
}

func (call *incoming) appendAnswer(answers []byte, err error) []byte {
	a := Answer{Err: err, Decision: call.decision, Receipt: call.receipt, quota: call.quota}
	if err == nil && call.op != nil {
		call.results = call.op.results(codec{bytes: call.results[:0]}).bytes
		a.results = call.results
	}
	c := codec{bytes: answers}
	a.fields(&c)
	return c.bytes
}

// ReadAnswer reads the next of a message's answers.
func ReadAnswer(answers *wire.Reader) (a Answer) {
	c := codec{reads: true, from: *answers}
	a.fields(&c)
	*answers = c.from
	if !answers.OK() {
		a.Err = ErrMalformedAnswer
	}
	return a
}

// Results fills in those of the operation that was sent, or returns the call's error.
func (a *Answer) Results(op Operation) error {
	if a.Err != nil {
		return a.Err
	}
	c := op.results(codec{reads: true, from: wire.NewReader(a.results)})
	if !c.from.OK() {
		return ErrMalformedAnswer
	}
	return nil
}

// Fill does to r and d what deciding r here would have.
func (a *Answer) Fill(r *decide.Request, d *decide.Decision) error {
	switch {
	case a.Err != nil:
		return a.Err
	case uint(a.quota.Term) >= uint(len(r.Terms)):
		return ErrMalformedAnswer
	}
	*d = a.Decision
	if r.Quota != nil {
		*r.Quota = a.quota
	}
	if r.Receipt != nil {
		*r.Receipt = append((*r.Receipt)[:0], a.Receipt...)
	}
	if op, ok := r.Operation.(Operation); ok {
		return a.Results(op)
	}
	return nil
}
