package limiter

// Micros is a time or a duration in microseconds.
type Micros int64

// Common durations.
const (
	Millisecond Micros = 1000
	Second             = 1000 * Millisecond
	Minute             = 60 * Second
	Hour               = 60 * Minute
	Day                = 24 * Hour
	Week               = 7 * Day
)

// Never is the wait of a call that can never pass.
const Never Micros = -1

// CeilTo returns m in whole units, rounded up. Never stays -1.
func (m Micros) CeilTo(unit Micros) int64 {
	if m < 0 {
		return -1
	}
	return int64((uint64(m) + uint64(unit) - 1) / uint64(unit))
}

// Now is one instant on each clock that a limit can follow.
type Now struct {
	// Mono never steps. Refills, logs and leases run on it.
	Mono Micros
	// Wall is Unix time, which can step either way.
	Wall Micros
	// WallHigh is the latest Wall seen. It picks the current aligned window, so
	// a closed window stays closed when the wall clock is set back.
	WallHigh Micros
}

// Advance moves n to other, unless n is already later. So a reading that was
// taken before waiting for a lock cannot turn time back.
func (n *Now) Advance(other *Now) {
	if other.Mono > n.Mono {
		n.Mono, n.Wall = other.Mono, other.Wall
	}
	n.WallHigh = max(n.WallHigh, other.WallHigh)
}

// Deadline is a time on the monotonic or the wall clock. It fits in
// DeadlineSize bytes, and its zero value has always passed.
type Deadline uint64

// DeadlineSize is the stored size of a Deadline.
const DeadlineSize = 7

// MonoDeadline returns the deadline at t on the monotonic clock.
func MonoDeadline(t Micros) Deadline { return Deadline(t) << 1 }

// WallDeadline returns the deadline at Unix time t.
func WallDeadline(t Micros) Deadline { return Deadline(t)<<1 | 1 }

// Time returns d on its own clock.
func (d Deadline) Time() Micros { return Micros(d >> 1) }

func (d Deadline) onWallClock() bool { return d&1 != 0 }

// Shifted returns d on a monotonic clock that is ahead by that much.
func (d Deadline) Shifted(by Micros) Deadline {
	const latest = 1<<(8*DeadlineSize-1) - 1
	if d.onWallClock() || d == 0 {
		return d
	}
	return MonoDeadline(min(max(0, d.Time()+by), latest))
}

// Left returns the time until d: zero or less once it has passed.
func (d Deadline) Left(now *Now) Micros {
	if d.onWallClock() {
		return d.Time() - now.Wall
	}
	return d.Time() - now.Mono
}
