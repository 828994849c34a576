package engine

import (
	"math/rand/v2"
	"sync"

	"limitd/engine/table"
)

// evictor drops the keys that are nearest to new, by expiring them early: it sweeps up to
// the soonest expiry in a random sample of all keys. So only about the soonest thirtieth
// is at risk, whichever shard needs the room.
type evictor struct {
	sync.Mutex
	sweeper
	// horizon is 0 between passes.
	horizon table.Time
}

const (
	evictionSamples = 32
	// maxEvictionSteps bounds the delay of one call, such as after the cap was lowered.
	maxEvictionSteps = 16 * ShardCount
)

// MakeRoom evicts keys if memory is full and the store is set to. Call it, with no shard
// locked, before work that may add a key.
func (s *Store) MakeRoom() {
	if s.memory.evicts() && s.memory.inReserve() {
		s.evict()
	}
}

func (s *Store) evict() {
	e := &s.evictor
	e.Lock()
	defer e.Unlock()
	for range maxEvictionSteps {
		if !s.memory.inReserve() {
			return
		}
		if e.horizon == 0 {
			e.horizon = s.soonestOfSample()
			if e.horizon == 0 {
				return
			}
		}
		if e.step(s, e.horizon) {
			e.horizon = 0
		}
	}
}

// soonestOfSample returns 0 if it finds nothing to evict. A key without an expiry is never evicted.
func (s *Store) soonestOfSample() table.Time {
	total := 0
	s.eachTable(func(t *table.Table) { total += t.Len() })
	soonest := table.Forever
	w := &s.evictor.sweeper
	w.tx.now = s.Now().clocks()
	// Every total/evictionSamples-th key stands for a sample from its table.
	passed := rand.IntN(total + 1)
	s.eachTable(func(t *table.Table) {
		for passed += t.Len() * evictionSamples; passed > total && t.Len() > 0; passed -= total + 1 {
			soonest = min(soonest, w.Expiry(t.Sample(rand.Uint64())))
		}
	})
	if soonest == table.Forever {
		return 0
	}
	return soonest
}
