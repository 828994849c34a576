package engine

import (
	"encoding/binary"
	"errors"
	"fmt"

	"limitd/engine/collection"
	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// The store trusts its records. This file vets changes that come from a disk or another node, before they become records.

// ErrMalformed is wrapped by the error for bytes that no store can have written.
var ErrMalformed = errors.New("a record is malformed")

func malformed(c *feed.Change) error {
	return fmt.Errorf("%w, at the key %s", ErrMalformed, limiter.Quote(c.Key))
}

// accept vets all of a change but a collection's patch, which makes sense only beside its collection. It moves the monotonic
// deadlines in the change by shift.
func accept(c *feed.Change, shift limiter.Micros, now *limiter.Now) bool {
	sp := c.Space
	switch {
	case sp >= spaceCount:
		return sp-spaceCount < catalogCount && c.Op <= feed.OpDelete
	case c.Op == feed.OpClear:
		return true
	case sp >= Databases && (len(c.Key) != hiddenNameSize || c.Op > feed.OpDelete), c.Slot >= Slots, c.Slot != slotIn(sp, c.Key):
		return false
	case c.Op == feed.OpPatchStates:
		return acceptStates(c.Value, shift, now, acceptStatePatch)
	case c.Op != feed.OpPut:
		return c.Op < feed.OpPatchStates
	case len(c.Value) < 1:
		return false
	}
	f, value := form(c.Value[0]), c.Value[1:]
	switch {
	case sp >= Databases:
		return f == form(Limiter) && acceptStates(value, shift, now, acceptHidden)
	case f == form(Limiter):
		return acceptStates(value, shift, now, acceptState)
	}
	r, t := wire.NewReader(value), Type(f&^expires)
	if f&expires != 0 {
		readExpiry(&r)
	}
	return r.OK() && (t == String || Hash <= t && t <= List && collection.Packed(r.Rest()).IsSound(t.kind()))
}

func readExpiry(r *wire.Reader) Expiry {
	expiry := Expiry(r.Word(binary.LittleEndian))
	r.Require(expiry >= 0)
	return expiry
}

func acceptStates(value []byte, shift limiter.Micros, now *limiter.Now, acceptOne func(storedState, limiter.Now) bool) bool {
	r := wire.NewReader(value)
	for r.More() {
		s := storedState(r.Field())
		if len(s) <= limiter.DeadlineSize {
			return false
		}
		s.setDeadline(s.deadline().Shifted(shift))
		r.Require(acceptOne(s, *now))
	}
	return r.OK()
}

// A time zone that this build does not know is no damage. No call can reach its state, which just expires.
func acceptState(s storedState, now limiter.Now) bool {
	l, _, body, err := limiter.ParseIdentity(s.contents())
	return !errors.Is(err, limiter.ErrMalformed) && l.Accept(limiter.State{Deadline: s.deadline(), Body: body}, &now)
}

func acceptStatePatch(s storedState, now limiter.Now) bool {
	switch l, _, body, err := limiter.ParseIdentity(s.contents()); {
	case errors.Is(err, limiter.ErrMalformed):
		return false
	case l.HoldsLeases():
		return len(body) == limiter.DemandSize
	case len(body) == 0:
		return s.deadline() == 0
	}
	return acceptState(s, now)
}

func acceptHidden(s storedState, _ limiter.Now) bool { return len(s.contents()) >= MinHiddenSize }
