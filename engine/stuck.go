package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

// A shard is stuck once StuckChecks checks in a row, LockCheckInterval apart, have found that nobody has got its lock. No command
// holds one for nearly that long. The checks are counted, and not timed, so that a pause of the whole process does not count.
const (
	LockCheckInterval = 250 * time.Millisecond
	StuckChecks       = 20
)

// lockChecks is what the checks so far have found.
type lockChecks struct {
	stuck atomic.Bool

	mu        sync.Mutex
	handovers [ShardCount]uint32
	failed    [ShardCount]int
}

// Stuck says whether a shard has stayed locked for five seconds, which only a fault in limitd can cause. It takes no lock.
func (s *Store) Stuck() bool { return s.lockChecks.stuck.Load() }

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
		} else if count := sh.handovers.Load(); count != c.handovers[i] {
			c.handovers[i] = count
			c.failed[i] = 0
		}
		stuck = stuck || c.failed[i] >= StuckChecks
	}
	return c.stuck.Swap(stuck) != stuck
}
