package backend

import (
	"errors"

	"limitd/engine"
)

// The errors that clients tell apart by their code. A backend wraps them, or gives an Error of their kind.
var (
	// ErrClusterDown and ErrUpstreamDown say that a call has not run, and may be repeated.
	ErrClusterDown  error = engine.Unavailable("no node decides for the key just now")
	ErrUpstreamDown error = engine.Unavailable("this edge has no upstream just now, and the call needs one")
	// ErrUncertain says that a call may have run, and so must not be repeated without an id.
	ErrUncertain error = engine.Unavailable("the call may or may not have taken effect")
)

// ErrCrossSlot is the error of work that needs its keys in one slot.
var ErrCrossSlot = errors.New("Keys in request don't hash to the same slot; give them one hash tag, as in {user:42}:a and {user:42}:b") //nolint:staticcheck // Redis's wording

// Error is an error of one of those kinds, with a text of its own.
type Error struct {
	Kind error
	Text string
}

func (e Error) Error() string { return e.Text }
func (e Error) Unwrap() error { return e.Kind }
