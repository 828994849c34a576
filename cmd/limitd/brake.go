package main

import "sync"

// brake holds up those who take memory while Go is past its limit. Go itself lets the heap grow on once collecting takes half
// of the time, as it does under a flood on a busy machine.
type brake struct {
	mu sync.Mutex
	// limit is 0 until it is known. Go may be past it by slack.
	limit, slack int64
	// kept is the least that Go has had since the brake last collected.
	kept int64
}

func (b *brake) set(limit, slack int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit, b.slack = limit, slack
}

func (b *brake) apply() {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := takenByGo()
	if b.kept = min(b.kept, taken); b.limit > 0 && taken > max(b.limit, b.kept)+b.slack {
		releaseGarbage()
		b.kept = takenByGo()
	}
}
