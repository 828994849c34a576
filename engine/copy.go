package engine

import (
	"iter"

	"limitd/engine/table"
)

// Copy yields some shards in parts of about that size, after the catalogs if the feed carries them, while calls go on.
// The parts alone are no consistent state. They become one together with the rounds that a follower gets from before
// the copy starts until its AfterCopy, if each part is applied before the follower next asks. Patches in those rounds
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
		yield(part)
	}
}

// AfterCopy is the Next that completes a Copy of shards, if there are any. Its last round brings whole each value that has had patches, since those
// fit only what they follow.
func (f *Follower) AfterCopy(shards ShardSet, pause func()) (rounds []*Round, lost bool) {
	for i := range shards.All() {
		f.store.suspendJournals(i)
		defer f.store.shards[i].resumeJournals()
	}
	return f.Next(pause)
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

func (sh *shard) resumeJournals() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.feed.suspensions--
}

// suspendJournals voids a shard's journals, and lets none start until resumeJournals.
func (s *Store) suspendJournals(shard int) {
	var tx Tx
	s.Begin(&tx, 1<<shard, s.Now())
	defer tx.End()
	s.shards[shard].feed.suspensions++
	for db, journals := range s.shards[shard].feed.journals {
		for name := range journals {
			var p place
			key := NewKey([]byte(name))
			tx.locate(&p, keySpace(db), &key)
			p.markWhole()
		}
	}
}
