package simnet

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Simulate runs a test on simulated time. It keeps to one thread, because the race detector of Go 1.26 crashes when two run a
// bubble's timers at once. It finds races just the same.
func Simulate(t *testing.T, test func(*testing.T)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}
