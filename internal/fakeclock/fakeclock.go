// Package fakeclock is a clock for tests that moves only when told to.
package fakeclock

import (
	"sync"
	"time"

	"limitd/engine/limiter"
)

// Start is a usual time to start at: a Monday midnight in UTC, so a boundary of
// every common window.
var Start = time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC)

// Clock is safe for concurrent use.
type Clock struct {
	mu         sync.Mutex
	mono, wall limiter.Micros
}

// New returns a clock that stands at t.
func New(t time.Time) *Clock {
	return &Clock{mono: limiter.Micros(t.UnixMicro()), wall: limiter.Micros(t.UnixMicro())}
}

// Read returns the monotonic and the wall time.
func (c *Clock) Read() (mono, wall limiter.Micros) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mono, c.wall
}

// Advance lets d pass.
func (c *Clock) Advance(d time.Duration) { c.move(d, d) }

// StepWall moves the wall clock alone, either way.
func (c *Clock) StepWall(d time.Duration) { c.move(0, d) }

func (c *Clock) move(mono, wall time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mono += limiter.Micros(mono.Microseconds())
	c.wall += limiter.Micros(wall.Microseconds())
}
