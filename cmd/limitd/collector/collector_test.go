package collector

import (
	"runtime/debug"
	"testing"
)

func TestGarbageIsAQuarterOfALargeHeap(t *testing.T) {
	for live, want := range map[int64]int{0: 200, 7 << 20: 100, 1 << 30: 25} {
		if got := garbagePercent(live); got != want {
			t.Errorf("beside %d bytes: %d%%, want %d%%", live, got, want)
		}
	}
}

func TestOnlyMemoryPastTheLimitForcesACollection(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	limit := heapLimit{available: 1 << 30}
	for bytes, want := range map[int64]bool{512 << 20: false, 1 << 30: true} {
		before := readMetric("/gc/cycles/forced:gc-cycles")
		limit.enforce(bytes)
		if got := readMetric("/gc/cycles/forced:gc-cycles") > before; got != want {
			t.Errorf("for %d bytes, collected is %v", bytes, got)
		}
	}
}
