package engine

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"limitd/engine/collection"
	"limitd/engine/limiter"
)

// Item is a key that a Tx has opened. Its changes to a collection take effect at Save, and all others at once.
// It is valid until the Tx opens or changes another key.
type Item struct {
	// Collection is for reading. Change it with Edit.
	collection.Collection
	// Type is None for a key that does not exist.
	Type Type
	// Expiry is rounded up for a limiter.
	Expiry Expiry
	// Text is a string's value.
	Text []byte

	tx *Tx
	place
	edited  bool
	journal *journal
}

// Open looks a key up.
func (tx *Tx) Open(db int, key *Key) *Item {
	it := &tx.work.item
	it.tx, it.edited = tx, false
	it.Type, it.Expiry, it.Text, it.Packed, it.Large = None, NoExpiry, nil, nil, nil
	tx.locate(&it.place, keySpace(db), key)
	left := tx.timeLeft(&it.place)
	if left <= 0 {
		return it
	}
	f := it.form()
	it.Type = f.valueType()
	if it.Type == Limiter {
		it.Expiry = Expiry((tx.now.Wall + left).CeilTo(limiter.Millisecond))
		return it
	}
	var contents []byte
	it.Expiry, contents = f.split(it.Value())
	switch {
	case it.Type == String:
		it.Text = contents
	case f.isBoxed():
		it.Kind, it.Large = it.Type.kind(), it.boxes().at(f, it.Value()).Large
	default:
		it.Kind, it.Packed = it.Type.kind(), contents
	}
	return it
}

// OpenAs is Open for a key that must have that type or not exist.
func (tx *Tx) OpenAs(db int, key *Key, t Type) (*Item, error) {
	it := tx.Open(db, key)
	if it.Type != t && it.Type != None {
		return nil, ErrWrongType
	}
	it.Kind = t.kind()
	return it, nil
}

// TimeLeft returns how long the key still lives, which is exact for a limiter.
func (it *Item) TimeLeft() limiter.Micros { return it.tx.timeLeft(&it.place) }

// Digest sums up the key's value and expiry. It is 0 if there is none.
func (it *Item) Digest() uint64 {
	if it.Type == None {
		return 0
	}
	if it.Large == nil {
		return xxh3.HashSeed(it.Value(), uint64(it.form())) | 1
	}
	// A large hash has no order.
	sum, position := uint64(it.Expiry), uint64(0)
	it.Range(0, it.Len(), func(e collection.Entry) bool {
		if it.Kind != collection.Hash {
			position++
		}
		sum += xxh3.HashStringSeed(e.Name, xxh3.HashStringSeed(e.Value, math.Float64bits(e.Score)+position))
		return true
	})
	return sum | 1
}

// Delete removes the key.
func (it *Item) Delete() {
	it.discardLimits()
	it.tx.remove(&it.place)
}

// discardLimits must come before a key's value is replaced or removed. It voids the receipts for the limits that it holds.
func (it *Item) discardLimits() {
	if it.Type == Limiter {
		*it.shard.epochs.of(it.key)++
		it.tx.removeGeneration(int(it.space), it.key)
	}
}

// SetText makes the key a string, whatever it was. text must not be the item's own.
func (it *Item) SetText(text []byte, expiry Expiry) {
	it.discardLimits()
	if expiry == NoExpiry {
		it.tx.put(&it.place, form(String), text)
	} else {
		it.store(form(String), expiry, text, nil)
	}
}

// store puts contents, or a box for large, with an expiry.
func (it *Item) store(f form, expiry Expiry, contents []byte, large *collection.Large) {
	tx := it.tx
	value, f := startValue(tx.work.value[:0], f, expiry)
	if large != nil {
		value = it.boxes().add(value, large)
	} else {
		value = append(value, contents...)
	}
	tx.put(&it.place, f, value)
	tx.work.keepValue(value)
}

// expiryPatch is the entry of a collection's patch that is no collection.Edit. An Expiry follows it.
const expiryPatch = byte(collection.NumOps)

// SetExpiry changes when a key that exists, and is no limiter, expires.
func (it *Item) SetExpiry(expiry Expiry) {
	tx, f := it.tx, it.form()
	tx.willWrite(&it.place)
	if it.Large == nil {
		it.markWhole()
	} else if j := it.markPatched(it.Large.PackedSize()); j != nil {
		j.pending, it.described = binary.LittleEndian.AppendUint64(append(j.pending, expiryPatch), uint64(expiry)), true
	}
	if f&expires == 0 || expiry == NoExpiry {
		_, contents := f.split(it.Value())
		it.store(f, expiry, contents, it.Large)
		return
	}
	binary.LittleEndian.PutUint64(it.Value(), uint64(expiry))
	if expiry < it.Expiry {
		it.table().Hasten(it.Entry, tx.expiryIn(it.TimeLeft()))
	}
}

// Edit changes a collection that was opened with OpenAs. After AllowRollback it may not, which Overflowed then says.
func (it *Item) Edit(edit *collection.Edit) {
	tx := it.tx
	if !it.edited {
		it.edited, it.journal = true, nil
		if it.Large == nil {
			it.Packed = append(tx.work.packed[:0], it.Packed...)
		} else {
			tx.willWrite(&it.place)
			it.journal = it.markPatched(it.Large.PackedSize())
		}
	}
	if it.journal != nil {
		it.journal.pending = edit.Append(it.journal.pending, it.Kind)
	}
	if it.Large != nil {
		it.shard.feed.weigh(len(edit.Name) + len(edit.Value))
	}
	var undo *collection.Undo
	if tx.undo.active && it.wasLarge() {
		undo = &tx.undo.edits
	}
	it.Apply(edit, undo)
}

func (it *Item) wasLarge() bool { return it.Type != None && it.form().isBoxed() }

// Save stores the edits. A collection that has become empty is removed.
func (it *Item) Save() {
	if !it.edited {
		return
	}
	switch f := form(Hash) + form(it.Kind); {
	case it.Len() == 0:
		it.Delete()
	case it.wasLarge():
		it.boxes().recharge(it.boxes().at(it.form(), it.Value()))
	case it.Large != nil:
		it.store(f+boxed, it.Expiry, nil, it.Large)
	default:
		it.store(f, it.Expiry, it.Packed, nil)
	}
	if it.Packed != nil && cap(it.Packed) <= maxKeptBuffer {
		it.tx.work.packed = it.Packed
	}
}
