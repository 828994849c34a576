// Package collector steers Go's garbage collector, which knows neither the cap nor the tables that lie outside its heap.
package collector

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"limitd/engine"
	"limitd/engine/table"
)

// Run steers until ctx ends. available is the process's memory, or 0 if that is not known. GOGC and GOMEMLIMIT each
// override their part of the steering.
func Run(ctx context.Context, store *engine.Store, available int64) {
	limit := heapLimit{available: available}
	limited := available > 0 && os.Getenv("GOMEMLIMIT") == ""
	if limited {
		store.Budget().SetCollector(limit.enforce)
	}
	var idle idleRelease
	percent := 0
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		// Each change stops the world.
		if next := garbagePercent(readMetric("/gc/heap/live:bytes")); next != percent && os.Getenv("GOGC") == "" {
			percent = next
			debug.SetGCPercent(percent)
		}
		if limited {
			limit.trimTables()
			limit.enforce(0)
		}
		idle.check(store.UsedMemory() + store.Budget().Total())
	}
}

// garbagePercent keeps garbage to a quarter of the live heap, or a few megabytes, in coarse steps. Go's default lets the
// heap double, which would put resident memory far above the cap when large values fill it.
func garbagePercent(live int64) int {
	const minGarbage, step, most = 8 << 20, 25, 200
	percent := int(100*minGarbage/(live+1)) / step * step
	return min(max(step, percent), most)
}

// heapLimit keeps Go within what the tables leave of the process's memory. Go's own limit is soft: the heap grows on once
// collecting takes half of the time, as it does under a flood on a busy machine.
type heapLimit struct {
	available int64

	mu sync.Mutex
	// limit follows the tables, which take a while to measure.
	limit    int64
	measured time.Time
	// kept is the least that Go has had since enforce last collected.
	kept int64
}

// step is the unit of the limit, and how far Go may pass it.
func (h *heapLimit) step() int64 { return h.available / 64 }

// measure leaves an eighth for the kernel's share, the program's code, and what comes between two measurements.
func (h *heapLimit) measure() int64 {
	steps := (h.available/8*7 - table.Resident()) / h.step()
	return max(steps, 4) * h.step()
}

// enforce collects if Go would pass its limit by taking that many more bytes.
func (h *heapLimit) enforce(bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.measured) >= 10*time.Millisecond {
		h.measured = time.Now()
		if limit := h.measure(); limit != h.limit {
			h.limit = limit
			debug.SetMemoryLimit(limit)
		}
	}
	taken := takenByGo()
	h.kept = min(h.kept, taken)
	if taken+bytes > max(h.limit, h.kept)+h.step() {
		releaseGarbage()
		h.kept = takenByGo()
	}
}

// trimTables has the tables give back their spare pages if Go is near its limit.
func (h *heapLimit) trimTables() {
	if takenByGo() > h.measure()-h.step() {
		// The first call finds which pages are spare, and the second gives them back.
		table.Trim(func() {})
		table.Trim(func() {})
	}
}

// idleRelease collects once much has probably become garbage. A quiet program would otherwise keep it for minutes.
type idleRelease struct {
	// peak is the most that has been accounted for since the last release, and least the least that Go has had.
	peak, least int64
	// cycles counts the collections, of which the last was seen at lastCycle.
	cycles    int64
	lastCycle time.Time
}

// check takes the memory that the data and the budget account for.
func (r *idleRelease) check(accounted int64) {
	const quiet, worthwhile = time.Second, 8 << 20
	if cycles := readMetric("/gc/cycles/total:gc-cycles"); cycles != r.cycles {
		r.cycles = cycles
		r.lastCycle = time.Now()
	}
	taken := takenByGo()
	r.peak = max(r.peak, accounted)
	r.least = min(r.least, taken)
	garbage := r.peak - accounted + taken - r.least
	if garbage >= max(worthwhile, taken/2) && time.Since(r.lastCycle) >= quiet {
		releaseGarbage()
		r.peak = accounted
		r.least = takenByGo()
	}
}

func releaseGarbage() {
	runtime.GC() // a sync.Pool takes two to empty
	debug.FreeOSMemory()
}

func readMetric(name string) int64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}

// takenByGo returns all that Go has from the system.
func takenByGo() int64 {
	return readMetric("/memory/classes/total:bytes") - readMetric("/memory/classes/heap/released:bytes")
}
