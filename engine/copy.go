package engine

import (
	"cmp"
	"iter"
	"slices"

	"limitd/engine/feed"
	"limitd/engine/table"
)

// Copy yields some shards in parts of about that size, after the catalogs if the feed carries them, while calls go on.
// The parts alone are no consistent state. They become one together with the batches that a follower gets from before
// the copy starts until its AfterCopy, if each part is applied before the follower next asks. Patches in those batches
// can be ignored.
func (s *Store) Copy(shards ShardSet, partSize int, pause func()) iter.Seq[feed.Changes] {
	return func(yield func(feed.Changes) bool) {
		var part feed.Changes
		if !s.catalogsApart {
			part = s.CopyCatalogs()
		}
		for sp := range space(spaceCount) {
			for i := range shards.All() {
				for cursor, more := uint64(0), true; more; more = cursor != 0 {
					part, cursor = s.shards[i].copySome(part, partSize, sp, cursor)
					if len(part) >= partSize {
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

// AfterCopy is the follower's Next that completes a Copy of shards, if there are any. Its last batch brings whole each value that has had patches, since those
// fit only what they follow.
func (s *Store) AfterCopy(f *feed.Follower, shards ShardSet, pause func()) (batches []*feed.Batch, lost bool) {
	for i := range shards.All() {
		s.suspendJournals(i)
		defer s.shards[i].resumeJournals()
	}
	return f.Next(pause)
}

func (sh *shard) copySome(part feed.Changes, partSize int, sp space, cursor uint64) (_ feed.Changes, next uint64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	// A batch brings the others.
	scan := func(visit func(table.Record)) uint64 {
		return sh.tables[sp].Scan(cursor, func(r table.Record) {
			if *r.Flags()&unshipped == 0 && sh.feed.journalOf(sp, r.Key()) == nil {
				visit(r)
			}
		})
	}
	add := func(r table.Record) { part = sh.withRecord(part, feed.OpPut, sp, slotIn(sp, r.Key()), r) }
	start, fits := len(part), true
	next = scan(func(r table.Record) {
		fits = len(part)-start < partSize
		if fits {
			add(r)
		}
	})
	if fits {
		return part, next
	}
	// One step of a scan can hold hundreds of large values. A cursor is a hash, so it can be cut short in their order.
	type hashed struct {
		table.Record
		hash uint64
	}
	var records []hashed
	scan(func(r table.Record) { records = append(records, hashed{r, table.Hash(r.Key())}) })
	slices.SortFunc(records, func(a, b hashed) int { return cmp.Compare(a.hash, b.hash) })
	part = part[:start]
	for i, r := range records {
		if len(part)-start >= partSize && r.hash != records[i-1].hash {
			return part, r.hash
		}
		add(r.Record)
	}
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
