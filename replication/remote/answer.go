package remote

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
)

// ErrMalformedAnswer is the error of a request whose outcome is unknown.
var ErrMalformedAnswer error = engine.Unavailable("an answer from another node is malformed")

// knownErrors are those that callers tell apart. An answer names the first that fits by its position from 1.
// errors.ErrUnsupported stands for any other.
var knownErrors = []error{
	engine.ErrNotServed, engine.ErrOutOfMemory, engine.ErrWrongType, policy.ErrUnknown, limiter.ErrNoLeaseID, errors.ErrUnsupported, engine.ErrUnavailable,
}

// remoteError is another node's error.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// Form says which parts an answer has.
type Form struct{ Quota, Part, Errand bool }

// FormOf returns the form of a request's answer.
func FormOf(r *engine.Request) Form { return Form{r.Quota != nil, r.Part != nil, r.Errand != nil} }

// Answer is what deciding a request gave.
type Answer struct {
	Err      error
	Decision engine.Decision
	Quota    engine.Quota
	Part     engine.Part
	Errand   engine.Errand
}

func (a *Answer) append(dst []byte, form Form) []byte {
	if a.Err == nil {
		t := transfer{bytes: append(dst, 0)}
		t.answer(a, form)
		return t.bytes
	}
	kind := slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(a.Err, known) })
	if kind < 0 {
		kind = slices.Index(knownErrors, errors.ErrUnsupported)
	}
	return append(append(dst, byte(kind+1)), a.Err.Error()...)
}

// Read fills a from what a Server appended.
func (a *Answer) Read(answer []byte, form Form) {
	from := wire.NewReader(answer)
	if kind := int(from.Byte()); kind == 0 {
		(&transfer{from: &from}).answer(a, form)
		from.Require(!from.More())
	} else if from.Require(kind <= len(knownErrors)); from.OK() {
		a.Err = remoteError{string(from.Rest()), knownErrors[kind-1]}
	}
	if !from.OK() {
		a.Err = ErrMalformedAnswer
	}
}

// Fill does to r and d what deciding r here would have.
func (a *Answer) Fill(r *engine.Request, d *engine.Decision) error {
	switch {
	case a.Err != nil:
		return a.Err
	case uint(a.Quota.Term) >= uint(len(r.Terms)):
		return ErrMalformedAnswer
	case r.Part != nil:
		a.Part.Call = r.Part.Call
		*r.Part = a.Part
	case r.Errand != nil:
		*r.Errand = a.Errand
	}
	*d = a.Decision
	if r.Quota != nil {
		*r.Quota = a.Quota
	}
	return nil
}
