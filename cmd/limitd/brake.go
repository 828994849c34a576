package main

import (
	"sync"
	"time"
)

// brake holds up those who take memory while Go is past its limit. Go itself lets the heap grow on once collecting takes half
// of the time, as it does under a flood on a busy machine.
type brake struct {
	available int64

	mu sync.Mutex
	// Go may be past limit by slack. They follow the tables, which take a while to measure.
	limit, slack int64
	measured     time.Time
	// kept is the least that Go has had since the brake last collected.
	kept int64
}

// apply is for one who is about to take that many bytes.
func (b *brake) apply(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.measured) >= 10*time.Millisecond {
		b.limit, b.slack = goLimit(b.available)
		b.measured = time.Now()
	}
	taken := takenByGo()
	b.kept = min(b.kept, taken)
	if taken+bytes > max(b.limit, b.kept)+b.slack {
		releaseGarbage()
		b.kept = takenByGo()
	}
}
