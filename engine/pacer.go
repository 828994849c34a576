package engine

import (
	"runtime"
	"time"
)

// The bounds on how long background work runs before requests get their turn.
const (
	minSlice = 500 * time.Microsecond
	maxSlice = 4 * time.Millisecond
)

// Pacer cuts long background work into slices. On one core, work that merely yields is
// resumed before the network is polled, so between slices it has to sleep. And work that
// wakes from sleep jumps the queue, so it then has to yield.
type Pacer struct {
	sliceStart time.Time
	slice      time.Duration
	worked     time.Duration
}

// NewPacer starts the first slice.
func NewPacer() *Pacer { return &Pacer{sliceStart: time.Now(), slice: minSlice} }

// Pause lets requests run if the slice is used up. The longer they take, the longer the
// next slice is, so that the work keeps up with them.
func (p *Pacer) Pause() {
	now := time.Now()
	if now.Sub(p.sliceStart) < p.slice {
		return
	}
	p.worked += now.Sub(p.sliceStart)
	time.Sleep(50 * time.Microsecond)
	runtime.Gosched()
	p.sliceStart = time.Now()
	p.slice = min(max(minSlice, p.sliceStart.Sub(now)), maxSlice)
}

// Worked returns the length of all slices so far.
func (p *Pacer) Worked() time.Duration { return p.worked + time.Since(p.sliceStart) }
