package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"limitd/engine"
	"limitd/engine/table"
)

// collector steers Go's garbage collector, which knows neither the cap nor the tables that lie outside its heap.
type collector struct {
	store     *engine.Store
	available int64
	// live is the heap that the last collection kept, and taken all that Go has from the system.
	live, taken, cycles int64

	percent int
	limit   int64
	// peak is the most that has been accounted for since memory was last given back.
	peak int64
	// lastCycle is when a collection was last seen, and released what Go had after memory was last given back.
	lastCycle time.Time
	released  int64
}

// tuneCollector runs until ctx ends. available is 0 if it is not known. GOGC and GOMEMLIMIT override their parts of it.
func tuneCollector(ctx context.Context, store *engine.Store, available int64) {
	c := collector{store: store, available: available}
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		if c.measure(); os.Getenv("GOGC") == "" {
			c.boundGarbage()
		}
		if available > 0 && os.Getenv("GOMEMLIMIT") == "" {
			c.stayWithinMemory()
		}
		c.giveBack()
	}
}

func (c *collector) measure() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	if c.live, c.taken = value(0), value(1)-value(2); value(3) != c.cycles {
		c.cycles, c.lastCycle = value(3), time.Now()
	}
}

// boundGarbage keeps garbage to a quarter of the live heap, or a few megabytes. Go's default lets the heap double, which would
// put resident memory far above the cap when large values fill it.
func (c *collector) boundGarbage() {
	const (
		minGarbage             = 8 << 20
		minPercent, maxPercent = 25, 200
	)
	// Each change stops the world, so small ones are not made.
	if next := min(max(minPercent, int(100*minGarbage/(c.live+1))/minPercent*minPercent), maxPercent); next != c.percent {
		c.percent = next
		debug.SetGCPercent(next)
	}
}

// stayWithinMemory has Go collect harder as the process nears the end of its memory. An eighth is left for the kernel's
// share, the program's code, and what comes between two looks.
func (c *collector) stayWithinMemory() {
	step := c.available / 64
	limit := max((c.available/8*7-table.Resident())/step, 4) * step
	if c.taken > limit-step {
		// The first finds which pages are spare, and the second gives them back.
		table.Trim(func() {})
		table.Trim(func() {})
	}
	if limit != c.limit {
		c.limit = limit
		debug.SetMemoryLimit(limit)
	}
}

// giveBack collects once much has probably become garbage. A quiet program would otherwise keep it for minutes.
func (c *collector) giveBack() {
	const quiet, worthwhile = time.Second, 8 << 20
	accounted := c.store.UsedMemory() + c.store.Budget().Total()
	c.peak, c.released = max(c.peak, accounted), min(c.released, c.taken)
	if garbage := c.peak - accounted + c.taken - c.released; garbage < max(worthwhile, c.taken/2) || time.Since(c.lastCycle) < quiet {
		return
	}
	runtime.GC() // a sync.Pool takes two to empty
	debug.FreeOSMemory()
	c.measure()
	c.peak, c.released = accounted, c.taken
}
