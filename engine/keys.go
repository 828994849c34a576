package engine

import (
	"bytes"
	"errors"

	"limitd/engine/limiter"
	"limitd/engine/table"
)

// ErrNoSuchKey is the error of renaming a key that does not exist.
var ErrNoSuchKey = errors.New("no such key")

// TimeToLive returns how long key still lives, or 0 if it does not exist.
func (tx *Tx) TimeToLive(db int, key *Key) limiter.Micros {
	var p place
	tx.locate(&p, keySpace(db), key)
	return tx.timeLeft(&p)
}

// Delete removes key, forgets its ids, and says whether it existed.
func (tx *Tx) Delete(db int, key *Key) bool {
	var p place
	tx.locate(&p, keySpace(db), key)
	existed := tx.timeLeft(&p) > 0
	tx.remove(&p)
	tx.forgetIDs(db, key)
	return existed
}

// Rename moves the value of from to the key to, in place of what was there.
func (tx *Tx) Rename(db int, from, to *Key) error {
	var p place
	if tx.locate(&p, keySpace(db), from); tx.timeLeft(&p) <= 0 {
		return ErrNoSuchKey
	}
	if longer := len(to.Name) - len(from.Name); longer > 0 && !tx.store.memory.roomToGrow(longer) {
		return ErrOutOfMemory
	}
	value := bytes.Clone(p.Value())
	tx.remove(&p)
	tx.locate(&p, keySpace(db), to)
	tx.put(&p, value)
	return nil
}

// Flush removes the keys and ids of a database. tx must hold all shards.
func (tx *Tx) Flush(db int) {
	tx.clearSpace(keySpace(db))
	tx.clearSpace(idSpace(db))
}

// Size counts a database's keys, with those that expired too recently to have been
// removed. tx must hold all shards.
func (tx *Tx) Size(db int) (keys int) {
	for i := range tx.store.shards {
		keys += tx.store.shards[i].size(keySpace(db))
	}
	return keys
}

func (sh *shard) size(sp space) int {
	if t := sh.tables[sp].Load(); t != nil {
		return t.Len()
	}
	return 0
}

// Cursor is a position in a scan: a shard, then the top 32 bits of a hash. A scan
// starts and ends at 0.
type Cursor uint64

// Shards returns the shard that the next step of the scan needs.
func (c Cursor) Shards() ShardSet { return 1 << (c >> 32 % shardCount) }

// Scan takes a short step of a scan. It visits live keys, whose names are valid only
// during the visit, and returns how many keys it looked at. A key that exists throughout
// a scan is visited exactly once.
func (tx *Tx) Scan(db int, at Cursor, visit func(name []byte)) (next Cursor, seen int) {
	index, position := at>>32%shardCount, uint64(0)
	if t := tx.store.shards[index].tables[keySpace(db)].Load(); t != nil {
		position = t.Scan(uint64(at)<<32, func(r table.Record) {
			if seen++; statesLeft(r.Value(), &tx.now) > 0 {
				visit(r.Key())
			}
		})
	}
	if position == 0 {
		index = (index + 1) % shardCount
	}
	return index<<32 | Cursor(position>>32), seen
}
