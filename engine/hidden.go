package engine

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"limitd/engine/limiter"
	"limitd/engine/table"
)

// A hidden record is one that no command sees, such as a remembered call. It lies in a table of its own beside the keys of its
// slot, so it is saved and replicated in the same change batch as they are. Its name is the slot and a digest, and its value
// has the layout of a limiter's: entries that each have a deadline.

const (
	hiddenNameSize = 2 + 16
	// MinHiddenSize is the least Data of an entry.
	MinHiddenSize = 8
)

// Hidden is a copy of a hidden record, which the caller may change and save.
type Hidden struct {
	Entries []HiddenEntry

	name [hiddenNameSize]byte
	key  Key
	db   int
	text []byte
	// place is where LoadHidden found the record, if located. It holds while the Tx's count of hiddenMoves is moves.
	place   place
	located bool
	moves   uint64
}

// HiddenEntry is a part of a hidden record.
type HiddenEntry struct {
	// End is the monotonic time at which it expires.
	End  limiter.Micros
	Data []byte
}

// GenerationName names the hidden record that is removed when key is deleted or its limits are overwritten. Other hidden
// records about the key can depend on it, and so be forgotten all at once.
func GenerationName(key *Key) xxh3.Uint128 { return xxh3.Hash128(key.Name) }

func hiddenName(slot int, digest xxh3.Uint128) (name [hiddenNameSize]byte) {
	binary.BigEndian.PutUint16(name[:], uint16(slot))
	binary.BigEndian.PutUint64(name[2:], digest.Hi)
	binary.BigEndian.PutUint64(name[10:], digest.Lo)
	return name
}

// Name makes h a record without entries.
func (h *Hidden) Name(db, slot int, name xxh3.Uint128) {
	h.name = hiddenName(slot, name)
	h.key = Key{h.name[:], table.Hash(h.name[:]), uint16(slot)}
	h.db = db
	h.located = false
	h.Entries = h.Entries[:0]
}

// ExpectGeneration adds a key's generation to a look-ahead. It takes no lock.
func (s *Store) ExpectGeneration(ahead *Lookahead, db int, key *Key) {
	if t := &s.shards[key.Shard()].tables[idSpace(db)]; t.HasIndex() {
		name := hiddenName(key.Slot(), GenerationName(key))
		ahead.Add(t, table.Hash(name[:]))
	}
}

// LoadHidden reads the live entries of a record that has just been named. The record may be saved within the same decision.
func (tx *Tx) LoadHidden(h *Hidden) {
	p := &h.place
	tx.locate(p, idSpace(h.db), &h.key)
	h.located = true
	h.moves = tx.work.hiddenMoves
	if p.Record == nil {
		return
	}
	h.text = append(h.text[:0], p.Value()...)
	for value := h.text; len(value) > 0; {
		var s storedState
		s, value = cutState(value)
		if left := s.deadline().Left(&tx.now); left > 0 {
			data := s.contents()
			h.Entries = append(h.Entries, HiddenEntry{tx.now.Mono + left, data[:len(data):len(data)]})
		}
	}
}

// SaveHidden stores h, or removes it if it has no entries.
func (tx *Tx) SaveHidden(h *Hidden) {
	value := tx.work.value[:0]
	for _, entry := range h.Entries {
		value = appendState(value, limiter.MonoDeadline(entry.End), entry.Data, nil)
	}
	p := &h.place
	if !h.located || h.moves != tx.work.hiddenMoves {
		tx.locate(p, idSpace(h.db), &h.key)
	}
	h.located = false
	before := p.Record
	tx.put(p, form(Limiter), value)
	if before == nil || p.Record == nil || &before[0] != &p.Record[0] {
		tx.work.hiddenMoves++
	}
	tx.work.keepValue(value)
}

func (tx *Tx) removeGeneration(db int, key *Key) {
	h := &tx.work.hidden
	h.Name(db, key.Slot(), GenerationName(key))
	tx.SaveHidden(h)
}
