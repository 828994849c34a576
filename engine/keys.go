package engine

import (
	"bytes"
	"errors"

	"limitd/engine/table"
)

// ErrNoSuchKey is the error of renaming a key that does not exist.
var ErrNoSuchKey = errors.New("no such key")

// Delete removes key, forgets its ids, and says whether it existed.
func (tx *Tx) Delete(db int, key *Key) bool {
	it := tx.Open(db, key)
	if it.Type != None {
		it.Delete()
	}
	tx.removeGeneration(db, key)
	return it.Type != None
}

// Rename moves the value of from to the key to, in place of what was there.
func (tx *Tx) Rename(db int, from, to *Key) error {
	it := tx.Open(db, from)
	switch longer := len(to.Name) - len(from.Name); {
	case it.Type == None:
		return ErrNoSuchKey
	case bytes.Equal(from.Name, to.Name):
		return nil
	case longer > 0 && !tx.admitted && !tx.store.memory.roomToGrow(longer):
		return ErrOutOfMemory
	}
	f, value, expiry, large := it.form(), bytes.Clone(it.Value()), it.Expiry, it.Large
	it.Delete()
	it = tx.Open(db, to)
	it.discardLimits()
	if large != nil {
		it.store(f, expiry, nil, large)
	} else {
		tx.put(&it.place, f, value)
	}
	return nil
}

// Flush removes the keys and ids of a database from the shards that the store serves. tx must hold all shards.
func (tx *Tx) Flush(db int) {
	tx.clearSpace(keySpace(db), tx.store.Served())
	tx.clearSpace(idSpace(db), tx.store.Served())
}

// Size counts a database's keys in some shards, with those that expired too recently to have been
// removed. tx must hold all shards.
func (tx *Tx) Size(db int, shards ShardSet) (keys int) {
	for i := range shards.All() {
		keys += tx.store.shards[i].tables[keySpace(db)].Len()
	}
	return keys
}

// Cursor is a position in a scan: a shard, then the top 32 bits of a hash. A scan
// starts and ends at 0.
type Cursor uint64

// Shards returns the shard that the next step of the scan needs.
func (c Cursor) Shards() ShardSet { return 1 << (c >> 32 % ShardCount) }

// Scan takes a short step of a scan. It visits live keys, whose names are valid only
// during the visit, and returns how many keys it looked at. A key that exists throughout
// a scan is visited exactly once.
func (tx *Tx) Scan(db int, at Cursor, visit func(name []byte, t Type)) (next Cursor, seen int) {
	index := at >> 32 % ShardCount
	position := tx.store.shards[index].tables[keySpace(db)].Scan(uint64(at)<<32, func(r table.Record) {
		seen++
		if formOf(r).left(r.Value(), &tx.now) > 0 {
			visit(r.Key(), formOf(r).valueType())
		}
	})
	if position == 0 {
		index = (index + 1) % ShardCount
	}
	return index<<32 | Cursor(position>>32), seen
}
