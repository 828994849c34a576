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
	brake   brake
	// peak is the most that has been accounted for since memory was last given back.
	peak int64
	// lastCycle is when a collection was last seen, and released what Go had after memory was last given back.
	lastCycle time.Time
	released  int64
}

// tuneCollector runs until ctx ends. available is 0 if it is not known. GOGC and GOMEMLIMIT override their parts of it.
func tuneCollector(ctx context.Context, store *engine.Store, available int64) {
	c := collector{store: store, available: available, brake: brake{available: available}}
	limited := available > 0 && os.Getenv("GOMEMLIMIT") == ""
	if limited {
		store.Budget().PaceBy(c.brake.apply)
	}
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		c.measure()
		if os.Getenv("GOGC") == "" {
			c.boundGarbage()
		}
		if limited {
			c.stayWithinMemory()
		}
		c.giveBack()
	}
}

func (c *collector) measure() {
	live, cycles := readMetrics("/gc/heap/live:bytes", "/gc/cycles/total:gc-cycles")
	c.live, c.taken = live, takenByGo()
	if cycles != c.cycles {
		c.cycles, c.lastCycle = cycles, time.Now()
	}
}

func readMetrics(first, second string) (int64, int64) {
	samples := []metrics.Sample{{Name: first}, {Name: second}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
}

func takenByGo() int64 {
	total, released := readMetrics("/memory/classes/total:bytes", "/memory/classes/heap/released:bytes")
	return total - released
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

// goLimit returns what Go may have of the process's memory, in steps. An eighth is left for the kernel's share, the program's
// code, and what comes between two looks.
func goLimit(available int64) (limit, step int64) {
	step = available / 64
	return max((available/8*7-table.Resident())/step, 4) * step, step
}

// stayWithinMemory has Go collect harder as the process nears the end of its memory.
func (c *collector) stayWithinMemory() {
	limit, step := goLimit(c.available)
	if c.taken > limit-step {
		// The first finds which pages are spare, and the second gives them back.
		table.Trim(func() {})
		table.Trim(func() {})
	}
	if limit != c.limit {
		c.limit = limit
		debug.SetMemoryLimit(limit)
	}
	c.brake.apply(0)
}

// giveBack collects once much has probably become garbage. A quiet program would otherwise keep it for minutes.
func (c *collector) giveBack() {
	const quiet, worthwhile = time.Second, 8 << 20
	accounted := c.store.UsedMemory() + c.store.Budget().Total()
	c.peak, c.released = max(c.peak, accounted), min(c.released, c.taken)
	if garbage := c.peak - accounted + c.taken - c.released; garbage < max(worthwhile, c.taken/2) || time.Since(c.lastCycle) < quiet {
		return
	}
	releaseGarbage()
	c.measure()
	c.peak, c.released = accounted, c.taken
}

func releaseGarbage() {
	runtime.GC() // a sync.Pool takes two to empty
	debug.FreeOSMemory()
}
