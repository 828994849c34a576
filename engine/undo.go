package engine

import (
	"bytes"
	"sync/atomic"

	"limitd/engine/collection"
)

// undoLog has what takes a transaction's writes back.
type undoLog struct {
	// used says that the log has been active since it was last reset.
	active, used bool
	// edits are those of large collections. They are taken back first, since they do not depend on records.
	edits   collection.Undo
	records []savedRecord
	// counts and sharedCounts are those that went up.
	counts       []*uint64
	sharedCounts []*atomic.Uint64
	// text holds the records' names and values.
	text []byte
}

// savedRecord is a record as it was before a write.
type savedRecord struct {
	key     Key
	space   space
	existed bool
	form    form
	value   []byte
	large   *collection.Large
}

func (u *undoLog) keep(b []byte) []byte {
	u.text = append(u.text, b...)
	return u.text[len(u.text)-len(b):]
}

func (u *undoLog) save(p *place) {
	if !u.active {
		return
	}
	// Only the first saving of a record counts. Looking at the last few avoids most others.
	const recent = 8
	for i := max(0, len(u.records)-recent); i < len(u.records); i++ {
		if r := &u.records[i]; r.key.hash == p.key.hash && r.space == p.space && bytes.Equal(r.key.Name, p.key.Name) {
			return
		}
	}
	u.records = append(u.records, savedRecord{key: Key{u.keep(p.key.Name), p.key.hash, p.key.slot}, space: p.space})
	if r := &u.records[len(u.records)-1]; p.Record != nil {
		r.existed, r.form, r.value = true, p.form(), u.keep(p.Value())
		if r.form.isBoxed() {
			r.large = p.boxes().at(r.form, r.value).Large
		}
	}
}

func (u *undoLog) reset() {
	if cap(u.text) > maxKeptBuffer || cap(u.counts) > maxKeptBuffer/8 {
		*u = undoLog{}
	}
	u.edits.Reset()
	clear(u.records)
	u.counts = u.counts[:0]
	u.sharedCounts = u.sharedCounts[:0]
	u.active, u.used, u.records, u.text = false, false, u.records[:0], u.text[:0]
}

// maxUndo bounds what a transaction saves of records. Beyond it, the transaction is to start again with all shards, when it
// needs to save nothing.
const maxUndo = 1 << 20

// AllowRollback makes the writes from now on ones that Rollback can take back.
func (tx *Tx) AllowRollback() { tx.undo.active, tx.undo.used = tx.shards != AllShards, true }

// Count adds 1 to a count that one of the shards of tx guards. Rollback takes it off again.
func (tx *Tx) Count(count *uint64) {
	*count++
	if tx.undo.active {
		tx.undo.counts = append(tx.undo.counts, count)
	}
}

// CountShared is Count for a count that is read without a lock.
func (tx *Tx) CountShared(count *atomic.Uint64) {
	count.Add(1)
	if tx.undo.active {
		tx.undo.sharedCounts = append(tx.undo.sharedCounts, count)
	}
}

// Extend tries to add shards to those that tx holds. It never waits, so it cannot deadlock. It fails if one is busy
// or has seen a later time, or if the writes so far are too many to keep track of. The caller then has to Rollback
// and start again with the shards that it returns.
func (tx *Tx) Extend(shards ShardSet) (needed ShardSet, ok bool) {
	if tx.undo.active && len(tx.undo.text) > maxUndo {
		return AllShards, false
	}
	for rest := shards &^ tx.shards; rest != 0; rest &= rest - 1 {
		sh := tx.store.lowest(rest)
		if !sh.mu.TryLock() {
			return tx.shards | shards, false
		}
		if sh.now.Mono > tx.now.Mono || sh.now.WallHigh > tx.now.WallHigh {
			sh.mu.Unlock()
			return tx.shards | shards, false
		}
		tx.shards |= rest & -rest
	}
	// With all shards nothing can make it start again, and it may flush, which cannot be taken back.
	tx.undo.active = tx.undo.active && tx.shards != AllShards
	return tx.shards, true
}

// Overflowed says that edits of a large collection were left out, as they were too much to keep track of. The caller
// then has to Rollback and start again with all shards.
func (tx *Tx) Overflowed() bool { return tx.undo.edits.Full() }

// Rollback takes back every write since AllowRollback.
func (tx *Tx) Rollback() {
	u := &tx.undo
	u.active = false
	u.edits.TakeBack()
	for _, count := range u.counts {
		*count--
	}
	for _, count := range u.sharedCounts {
		count.Add(^uint64(0))
	}
	it := &tx.work.item
	it.tx = tx
	for i := len(u.records) - 1; i >= 0; i-- {
		r := &u.records[i]
		tx.locate(&it.place, r.space, &r.key)
		switch {
		case !r.existed:
			tx.remove(&it.place)
		case r.large != nil:
			expiry, _ := r.form.split(r.value)
			it.store(r.form, expiry, nil, r.large)
		default:
			tx.put(&it.place, r.form, r.value)
		}
	}
}
