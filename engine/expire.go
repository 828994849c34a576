package engine

import (
	"context"
	"sync"
	"time"

	"limitd/engine/limiter"
	"limitd/engine/table"
)

// sweepWork bounds how long a sweep holds a shard: some tens of microseconds.
const sweepWork = 8192

// sweeper walks over all tables, a short step at a time, and removes records.
type sweeper struct {
	tx Tx
	// The table that is being swept.
	shard int
	space space
}

func (w *sweeper) Expiry(r table.Record) table.Time {
	return w.tx.expiryIn(formOf(r).left(r.Value(), &w.tx.now))
}

func (w *sweeper) Removing(r table.Record) {
	sh := &w.tx.store.shards[w.shard]
	var slot uint16
	if sh.feed.mark != 0 {
		slot = slotIn(w.space, r.Key())
	}
	sh.removing(w.space, slot, r)
	switch {
	case w.space >= Databases:
	case w.Expiry(r) > w.tx.expiryIn(0):
		sh.evicted++
		if formOf(r) == form(Limiter) {
			// The usage goes before its time, so the receipts for it must go too.
			key := NewKey(r.Key())
			*sh.epochs.of(&key)++
			w.tx.removeGeneration(int(w.space), &key)
		}
	default:
		sh.expired++
	}
}

// step removes some records that have expired, or that expire by horizon. It returns
// true when it has come to the end of the last table.
func (w *sweeper) step(s *Store, horizon table.Time) (done bool) {
	s.Begin(&w.tx, 1<<w.shard, s.Now())
	defer w.tx.End()
	for ; w.space < spaceCount; w.space++ {
		if !s.shards[w.shard].tables[w.space].Sweep(max(horizon, w.tx.expiryIn(0)), sweepWork, w) {
			return false
		}
	}
	w.shard, w.space = (w.shard+1)%ShardCount, 0
	return w.shard == 0
}

// expirer removes expired records. They count as absent before that too.
type expirer struct {
	sync.Mutex
	sweeper
	// skew is the least by which the wall clock has been ahead of the monotonic one since
	// the tables were told their records' expiries.
	skew limiter.Micros
}

// Tend makes one pass that removes expired records and keeps the change feed within its bounds. It
// calls pause after each short step, with no shard locked.
func (s *Store) Tend(pause func()) {
	defer s.feed.Relieve(pause)
	e := &s.expirer
	e.Lock()
	defer e.Unlock()
	now := s.Now()
	e.skew = min(e.skew, now.Wall-now.Mono)
	if now.Wall-now.Mono > e.skew+limiter.Second {
		// The wall clock stepped forward, and aligned windows ended early.
		e.skew = now.Wall - now.Mono
		s.eachTable((*table.Table).Reconsider)
	}
	for !e.step(s, 0) {
		pause()
	}
}

// eachTable calls f for every table, with its shard locked.
func (s *Store) eachTable(f func(*table.Table)) {
	for sh := range s.eachShard {
		for sp := range sh.tables {
			f(&sh.tables[sp])
		}
	}
}

// The pace of Maintain. It rests between passes for twenty times as long as the last one
// worked, within these bounds, and no longer than the lower one when memory is short.
const (
	minRest      = 100 * time.Millisecond
	maxRest      = time.Second
	trimInterval = 2 * time.Second
)

// Maintain removes expired keys and gives their memory back to the system, until ctx ends.
func (s *Store) Maintain(ctx context.Context) {
	trims := time.NewTicker(trimInterval)
	defer trims.Stop()
	for rest := time.NewTimer(minRest); ; {
		select {
		case <-ctx.Done():
			return
		case <-trims.C:
			table.Trim(NewPacer().Pause)
		case <-rest.C:
			pacer := NewPacer()
			s.Tend(pacer.Pause)
			if s.memory.inReserve() {
				rest.Reset(minRest)
			} else {
				rest.Reset(min(max(minRest, 20*pacer.Worked()), maxRest))
			}
		}
	}
}
