package engine

import (
	"runtime"
	"testing"
)

// A checkpoint holds the lower shards while it queues behind slow commands on a higher one.
func TestAShardIsNotStuckWhileItsHolderQueuesForABusyOne(t *testing.T) {
	s := New(Config{Clock: SystemClock(), MaxMemory: 1 << 20})
	defer s.Close()
	const busy = 5
	var slow Tx
	s.Begin(&slow, 1<<busy, s.Now())
	done := make(chan struct{})
	go s.exclusively(func() { close(done) })
	for s.lockChecks.heldByWaiters.Load() == 0 {
		runtime.Gosched()
	}
	for range 2 * StuckChecks {
		s.shards[busy].handovers.Add(1) // as if the next slow command had got it
		s.CheckLocks()
	}
	if s.Stuck() {
		t.Error("it is stuck while the busy shard is being handed on")
	}
	for range StuckChecks {
		s.CheckLocks()
	}
	if !s.Stuck() {
		t.Error("it is not stuck though the busy shard has stayed with one command")
	}
	slow.End()
	<-done
}
