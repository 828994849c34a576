package engine

import (
	"encoding/binary"
	"iter"

	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// MaxStates is how many live limits one key can hold.
const MaxStates = 16

// A limiter key's value is its states, one after another, each as
//
//	uvarint  length of the rest
//	7 bytes  deadline, little-endian
//	         identity, then body, as package limiter defines them
//
// A state whose deadline has passed counts as absent, and so does a key with no other.

// storedState is a state without its length.
type storedState []byte

func cutState(value []byte) (state storedState, rest []byte) { return wire.CutField(value) }

// statesIn yields the states of a value, live or not.
func statesIn(value []byte) iter.Seq[storedState] {
	return func(yield func(storedState) bool) {
		for len(value) > 0 {
			var s storedState
			s, value = cutState(value)
			if !yield(s) {
				return
			}
		}
	}
}

func appendState(dst []byte, deadline limiter.Deadline, identity, body []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(limiter.DeadlineSize+len(identity)+len(body)))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(deadline))
	return append(append(dst[:len(dst)-8+limiter.DeadlineSize], identity...), body...)
}

const deadlineMask = 1<<(8*limiter.DeadlineSize) - 1

func (s storedState) deadline() limiter.Deadline {
	return limiter.Deadline(binary.LittleEndian.Uint64(s) & deadlineMask)
}

func (s storedState) setDeadline(d limiter.Deadline) {
	binary.LittleEndian.PutUint64(s, binary.LittleEndian.Uint64(s)&^deadlineMask|uint64(d))
}

// contents returns the identity and the body.
func (s storedState) contents() []byte { return s[limiter.DeadlineSize:] }

func (s storedState) is(identity []byte) bool {
	contents := s.contents()
	// Most identities are one byte long.
	return contents[0] == identity[0] &&
		(len(identity) == 1 || len(contents) >= len(identity) && string(contents[:len(identity)]) == string(identity))
}

// statesLeft returns the time until the last state of value is as new.
func statesLeft(value []byte, now *limiter.Now) (left limiter.Micros) {
	for s := range statesIn(value) {
		left = max(left, s.deadline().Left(now))
	}
	return left
}

// StateRef is where one limit's state is, or would be, on its key. It is valid until records move.
type StateRef struct {
	// Identity names the state. The caller sets it before FindState.
	Identity []byte

	place
	// stored is nil if the state is new.
	stored storedState
	// expired is the state's last incarnation, whose room a new one can take.
	expired storedState
	// liveStates counts all of the key's.
	liveStates int
	// littered says that expired states hold enough memory to be worth a rewrite.
	littered bool
}

// maxLitter is the size of an expired state that a key keeps, in case it comes back.
const maxLitter = 256

// FindState fills p with the place of the state that p.Identity names. It returns false if the key
// has another type.
func (tx *Tx) FindState(p *StateRef, db int, key *Key) (ok bool) {
	tx.locate(&p.place, keySpace(db), key)
	p.stored, p.expired, p.liveStates, p.littered = nil, nil, 0, false
	if p.Record == nil || p.form() != form(Limiter) {
		return tx.timeLeft(&p.place) <= 0
	}
	for s := range statesIn(p.Value()) {
		if s.deadline().Left(&tx.now) <= 0 {
			p.littered = p.littered || len(s) > maxLitter
			if s.is(p.Identity) {
				p.expired = s
			}
			continue
		}
		p.liveStates++
		if s.is(p.Identity) {
			p.stored = s
		}
	}
	return true
}

// Exists says whether the state is live.
func (p *StateRef) Exists() bool { return p.stored != nil }

// LiveStates counts all of the key's.
func (p *StateRef) LiveStates() int { return p.liveStates }

// State returns the state in the store's own memory, which only ChargeState, EditState and EndLease may change.
func (p *StateRef) State() limiter.State {
	if p.stored == nil {
		return limiter.State{}
	}
	return limiter.State{Deadline: p.stored.deadline(), Body: p.stored.contents()[len(p.Identity):]}
}

// SaveState stores what a limiter function made of p.State(). It says whether records
// may have moved, which makes every place stale.
func (tx *Tx) SaveState(p *StateRef, next limiter.State) (moved bool) {
	switch size := limiter.DeadlineSize + len(p.Identity) + len(next.Body); {
	case len(p.stored) == size && !p.littered:
	case len(p.expired) == size && !p.littered:
		p.stored = p.expired
		copy(p.stored[size-len(next.Body):], next.Body)
	default:
		tx.rewriteStates(p, next)
		return true
	}
	if next.Deadline < p.stored.deadline() {
		p.table().Hasten(p.Entry, tx.expiryIn(next.Deadline.Left(&tx.now)))
	}
	p.stored.setDeadline(next.Deadline)
	return false
}

// EditState returns the state at p and spare memory, for a limiter function that changes it in place. The caller must save
// the result.
func (tx *Tx) EditState(p *StateRef) (_ limiter.State, spare []byte) {
	if p.stored != nil {
		tx.willWrite(&p.place)
		p.markWhole()
	}
	return p.State(), tx.work.spare[:0]
}

// ReplaceState saves a state that was made elsewhere. A new one is left out if there is no room for it.
func (tx *Tx) ReplaceState(p *StateRef, next limiter.State) {
	if p.stored == nil && (next.Body == nil || p.liveStates >= MaxStates || tx.AdmitNewState() != nil) {
		return
	}
	if old, _ := tx.EditState(p); len(old.Body) == len(next.Body) {
		copy(old.Body, next.Body)
	}
	tx.SaveState(p, next)
}

// States yields the deadline of each live state of a limiter, with its identity and body in one piece.
func (it *Item) States() iter.Seq2[limiter.Deadline, []byte] {
	return func(yield func(limiter.Deadline, []byte) bool) {
		if it.Type != Limiter {
			return
		}
		for s := range statesIn(it.Value()) {
			if s.deadline().Left(&it.tx.now) > 0 && !yield(s.deadline(), s.contents()) {
				return
			}
		}
	}
}

func (tx *Tx) rewriteStates(p *StateRef, next limiter.State) {
	value := tx.work.value[:0]
	if p.Record != nil && p.form() == form(Limiter) {
		for s := range statesIn(p.Value()) {
			if s.deadline().Left(&tx.now) > 0 && !s.is(p.Identity) {
				value = appendState(value, s.deadline(), s.contents(), nil)
			}
		}
	}
	if next.Deadline.Left(&tx.now) > 0 {
		value = appendState(value, next.Deadline, p.Identity, next.Body)
	}
	tx.put(&p.place, form(Limiter), value)
	tx.work.keepValue(value)
}
