package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneCollector keeps garbage to a quarter of the live heap, or a few megabytes, until ctx ends. Go's default lets
// the heap double, which would put resident memory far above the cap when large values fill it. GOGC overrides this.
func tuneCollector(ctx context.Context) {
	const (
		minGarbage             = 8 << 20
		minPercent, maxPercent = 25, 200
	)
	if os.Getenv("GOGC") != "" {
		return
	}
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	for ticks := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-ticks {
		metrics.Read(live)
		// Each change stops the world, so small ones are not made.
		if next := min(max(minPercent, int(100*minGarbage/(live[0].Value.Uint64()+1))/minPercent*minPercent), maxPercent); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}
