package engine

import (
	"encoding/binary"

	"limitd/engine/limiter"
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

func cutState(value []byte) (state storedState, rest []byte) { return cutBytes(value) }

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
	for len(value) > 0 {
		var s storedState
		s, value = cutState(value)
		left = max(left, s.deadline().Left(now))
	}
	return left
}

// statePlace is where one limit's state is, or would be, on its key.
type statePlace struct {
	place
	identity []byte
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

// locateState fills p with the place of the state that p.identity names. It returns false if the key
// has another type.
func (tx *Tx) locateState(p *statePlace, db int, key *Key) (ok bool) {
	tx.locate(&p.place, keySpace(db), key)
	p.stored, p.expired, p.liveStates, p.littered = nil, nil, 0, false
	if p.Record == nil || p.form() != form(Limiter) {
		return tx.timeLeft(&p.place) <= 0
	}
	for value := p.Value(); len(value) > 0; {
		var s storedState
		s, value = cutState(value)
		if s.deadline().Left(&tx.now) <= 0 {
			p.littered = p.littered || len(s) > maxLitter
			if s.is(p.identity) {
				p.expired = s
			}
			continue
		}
		p.liveStates++
		if s.is(p.identity) {
			p.stored = s
		}
	}
	return true
}

func (p *statePlace) state() limiter.State {
	if p.stored == nil {
		return limiter.State{}
	}
	return limiter.State{Deadline: p.stored.deadline(), Body: p.stored.contents()[len(p.identity):]}
}

// saveState stores what a limiter function made of p.state(). It says whether records
// may have moved, which makes every place stale.
func (tx *Tx) saveState(p *statePlace, next limiter.State) (moved bool) {
	switch size := limiter.DeadlineSize + len(p.identity) + len(next.Body); {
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

func (tx *Tx) rewriteStates(p *statePlace, next limiter.State) {
	value := tx.work.value[:0]
	if p.Record != nil && p.form() == form(Limiter) {
		for old := p.Value(); len(old) > 0; {
			var s storedState
			s, old = cutState(old)
			if s.deadline().Left(&tx.now) > 0 && !s.is(p.identity) {
				value = appendState(value, s.deadline(), s.contents(), nil)
			}
		}
	}
	if next.Deadline.Left(&tx.now) > 0 {
		value = appendState(value, next.Deadline, p.identity, next.Body)
	}
	tx.put(&p.place, form(Limiter), value)
	tx.work.keepValue(value)
}
