package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

// A shard is stuck once StuckChecks checks in a row, LockCheckInterval apart, have found that nobody has got its lock. A shard
// whose holder waits for another does not count, since that other is either being handed on or is found stuck itself. The checks
// are counted, and not timed, so that a pause of the whole process does not count.
const (
	LockCheckInterval = 250 * time.Millisecond
	StuckChecks       = 20
)

// lockChecks is what the checks so far have found.
type lockChecks struct {
	stuck atomic.Bool
	// heldByWaiters has the shards whose holders wait for a further one.
	heldByWaiters atomic.Uint64

	mu        sync.Mutex
	handovers [ShardCount]uint32
	failed    [ShardCount]int
}

// Stuck says whether a shard has stayed locked for five seconds. It takes no lock.
func (s *Store) Stuck() bool { return s.lockChecks.stuck.Load() }

// awaitLock takes a shard that is locked, for a Tx that holds some others already.
func (s *Store) awaitLock(sh *shard, held ShardSet) {
	if held != 0 {
		s.lockChecks.heldByWaiters.Or(uint64(held))
		defer s.lockChecks.heldByWaiters.And(^uint64(held))
	}
	sh.mu.Lock()
	sh.handovers.Add(1)
}

// CheckLocks makes one check, without waiting for any shard, and says whether Stuck has changed.
func (s *Store) CheckLocks() (changed bool) {
	c := &s.lockChecks
	c.mu.Lock()
	defer c.mu.Unlock()
	stuck := false
	for i := range s.shards {
		sh := &s.shards[i]
		c.failed[i]++
		if sh.mu.TryLock() {
			sh.mu.Unlock()
			c.failed[i] = 0
		} else if count := sh.handovers.Load(); count != c.handovers[i] || c.heldByWaiters.Load()>>i&1 != 0 {
			c.handovers[i] = count
			c.failed[i] = 0
		}
		stuck = stuck || c.failed[i] >= StuckChecks
	}
	return c.stuck.Swap(stuck) != stuck
}
