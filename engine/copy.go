package engine

import (
	"iter"

	"limitd/engine/table"
)

// copyPartSize is about how large each part of a copy is.
const copyPartSize = 8 << 20

// Copy yields the whole store in parts, while calls go on. The parts alone are no consistent
// state. They become one together with the rounds that a follower gets from before the copy starts
// until after it ends, if each part is applied before the follower next asks.
func (s *Store) Copy(pause func()) iter.Seq[Changes] {
	return func(yield func(Changes) bool) {
		var part Changes
		for sp, catalog := range s.catalogs {
			if catalog != nil {
				for name, value := range catalog.All {
					part = part.with(OpPut, spaceCount+space(sp), 0, name, value)
				}
			}
		}
		for sp := range space(spaceCount) {
			for i := range s.shards {
				for cursor, more := uint64(0), true; more; more = cursor != 0 {
					if part, cursor = s.shards[i].copySome(part, sp, cursor); len(part) >= copyPartSize {
						if !yield(part) {
							return
						}
						part = nil
					}
					pause()
				}
			}
		}
		if len(part) > 0 {
			yield(part)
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
		switch name := r.Key(); {
		case *r.Flags()&unshipped != 0: // a round brings it
		case sh.feed.journalOf(sp, name) != nil:
			// Its patches fit only the value that they follow, so the next round brings it whole.
			key := NewKey(name)
			(&place{Entry: table.Entry{Record: r}, key: &key, shard: sh, space: sp}).markWhole()
		default:
			part = sh.withRecord(part, OpPut, sp, slotIn(sp, name), r)
		}
	})
	return part, next
}
