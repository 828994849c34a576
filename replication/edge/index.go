package edge

import (
	"bytes"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// subject names the state that a local quota, unreported usage or a snapshot is about. It has the limit as it was last called.
type subject struct {
	decide.StateName
	limit limiter.Limit
}

// copySubject returns a subject whose text is appended to buf.
func copySubject(name *decide.StateName, limit *limiter.Limit, buf []byte) (_ subject, text []byte) {
	s := subject{*name, *limit}
	text = slices.Grow(buf, len(name.Key.Name)+len(name.Policy)+len(name.Identity))
	for _, field := range [...]*[]byte{&s.Key.Name, &s.Policy, &s.Identity} {
		text = append(text, *field...)
		*field = text[len(text)-len(*field):]
	}
	return s, text
}

func (s *subject) about() *subject { return s }

func (s *subject) textSize() int { return len(s.Key.Name) + len(s.Policy) + len(s.Identity) }

func (s *subject) isOn(db int, key *engine.Key) bool {
	return s.DB == db && bytes.Equal(s.Key.Name, key.Name)
}

// term returns the term of an operation on the state. The operation itself names the policy.
func (s *subject) term(cost int64) limiter.Term {
	return limiter.Term{Key: s.Key.Name, Limit: s.limit, Cost: cost}
}

// index finds entries by the hash of their key, so that all of one key's are together.
type index[E interface {
	comparable
	about() *subject
}] map[uint64][]E

func (all index[E]) find(name *decide.StateName) (none E) {
	for _, e := range all[name.Key.Hash()] {
		if s := e.about(); s.isOn(name.DB, &name.Key) && bytes.Equal(s.Identity, name.Identity) {
			return e
		}
	}
	return none
}

func (all *index[E]) add(e E) {
	if *all == nil {
		*all = index[E]{}
	}
	hash := e.about().Key.Hash()
	(*all)[hash] = append((*all)[hash], e)
}

// removeIf removes the entries for which goes is true.
func (all *index[E]) removeIf(goes func(E) bool) {
	for hash, entries := range *all {
		if kept := slices.DeleteFunc(entries, goes); len(kept) == 0 {
			delete(*all, hash)
		} else if len(kept) < len(entries) {
			(*all)[hash] = kept
		}
	}
	if len(*all) == 0 {
		*all = nil // a map never shrinks
	}
}
