package simnet

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Simulate runs a test on simulated time. It keeps to one thread, so that goroutines run in a repeatable order. The race
// detector finds races just the same.
func Simulate(t *testing.T, test func(*testing.T)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// Pebble keeps channels in a sync.Pool, and no other test may use one that was made here. Two collections empty all pools.
	defer runtime.GC()
	defer runtime.GC()
	synctest.Test(t, test)
}
