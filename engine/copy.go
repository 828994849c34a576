package engine

import (
	"iter"

	"limitd/engine/table"
)

// Copy yields some shards in parts of about that size, after the catalogs if the feed carries them, while calls go on.
// The parts alone are no consistent state. They become one together with the rounds that a follower gets from before
// the copy starts until after it ends, if each part is applied before the follower next asks. Patches in those rounds
// can be ignored.
func (s *Store) Copy(shards ShardSet, partSize int, pause func()) iter.Seq[Changes] {
	return func(yield func(Changes) bool) {
		var part Changes
		if !s.catalogsApart {
			part = s.CopyCatalogs()
		}
		for sp := range space(spaceCount) {
			for i := range shards.All() {
				for cursor, more := uint64(0), true; more; more = cursor != 0 {
					if part, cursor = s.shards[i].copySome(part, sp, cursor); len(part) >= partSize {
						if !yield(part) {
							return
						}
						part = nil
					}
					pause()
				}
			}
		}
		if yield(part) {
			for i := range shards.All() {
				s.voidJournals(i)
			}
		}
	}
}

func (sh *shard) copySome(part Changes, sp space, cursor uint64) (_ Changes, next uint64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	t := sh.tables[sp].Load()
	if t == nil {
		return part, 0
	}
	next = t.Scan(cursor, func(r table.Record) {
		// A round brings the others.
		if *r.Flags()&unshipped == 0 && sh.feed.journalOf(sp, r.Key()) == nil {
			part = sh.withRecord(part, OpPut, sp, slotIn(sp, r.Key()), r)
		}
	})
	return part, next
}

// voidJournals has the next round bring whole each value that has had patches, since those fit only what they follow.
func (s *Store) voidJournals(shard int) {
	var tx Tx
	s.Begin(&tx, 1<<shard, s.Now())
	defer tx.End()
	for db, journals := range s.shards[shard].feed.journals {
		for name := range journals {
			var p place
			key := NewKey([]byte(name))
			tx.locate(&p, keySpace(db), &key)
			p.markWhole()
		}
	}
}
