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
