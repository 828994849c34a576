package engine

import (
	"time"

	"limitd/engine/limiter"
)

// Clock tells the time. Monotonic time starts out near Unix time.
type Clock interface {
	Read() (mono, wall limiter.Micros)
}

// Instant is a reading of a store's clock. One reading can serve a batch of calls.
type Instant struct{ Mono, Wall limiter.Micros }

func (at Instant) clocks() limiter.Now {
	return limiter.Now{Mono: at.Mono, Wall: at.Wall, WallHigh: at.Wall}
}

type systemClock struct{ start time.Time }

// SystemClock returns the machine's clock.
func SystemClock() Clock { return systemClock{time.Now()} }

func (c systemClock) Read() (mono, wall limiter.Micros) {
	now := time.Now()
	return limiter.Micros(c.start.UnixMicro() + now.Sub(c.start).Microseconds()), limiter.Micros(now.UnixMicro())
}

// Now reads the clock.
func (s *Store) Now() Instant {
	mono, wall := s.clock.Read()
	return Instant{mono, wall}
}

type resumedClock struct {
	Clock
	offset limiter.Micros
}

// Resume returns a clock whose monotonic time goes on from an instant of an earlier process, so that
// stored times keep their meaning. The time in between is the wall clock's, and never negative.
func Resume(clock Clock, from Instant) Clock {
	mono, wall := clock.Read()
	return resumedClock{clock, from.Mono + max(0, wall-from.Wall) - mono}
}

func (c resumedClock) Read() (mono, wall limiter.Micros) {
	mono, wall = c.Clock.Read()
	return mono + c.offset, wall
}
