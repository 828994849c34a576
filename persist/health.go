package persist

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
)

// Status is how snapshots are going.
type Status struct {
	// Age is the time since the disk was last known to have everything.
	Age time.Duration
	// Exposure is how old an acknowledged change can be and still be lost in a crash: the greater of Age
	// and what Age had reached when the last snapshot ended.
	Exposure time.Duration
	// Duration is how long the last successful snapshot took.
	Duration time.Duration
	// LastSave is the wall time at which the disk was last known to have everything.
	LastSave        time.Time
	Saves, Failures uint64
	InProgress      bool
	// Err is the last attempt's.
	Err error
}

// reminderInterval is how often the log repeats that snapshots fail.
const reminderInterval = 10 * limiter.Second

// health keeps the Status.
type health struct {
	// attempts counts the snapshots begun.
	attempts atomic.Uint64

	mu     sync.Mutex
	clock  engine.Clock
	status Status
	// current is the monotonic time up to which the disk has everything.
	current, reminded limiter.Micros
}

func duration(m limiter.Micros) time.Duration { return time.Duration(m) * time.Microsecond }

func (h *health) start(clock engine.Clock, lastSave limiter.Micros) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock = clock
	h.status.LastSave = time.UnixMicro(int64(lastSave))
	h.current, _ = clock.Read()
}

func (h *health) begin() (at engine.Instant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attempts.Add(1)
	h.status.InProgress = true
	at.Mono, at.Wall = h.clock.Read()
	return at
}

func (h *health) end(began engine.Instant, err error, log *slog.Logger) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, _ := h.clock.Read()
	s := &h.status
	wasFailing := h.status.Err != nil
	s.InProgress = false
	s.Err = err
	if err != nil {
		s.Failures++
		if !wasFailing || now-h.reminded >= reminderInterval {
			h.reminded = now
			log.Error("snapshots are failing; limits go on, but a restart would lose recent usage",
				"cause", err, "unsaved", duration(now-h.current).Round(time.Millisecond))
		}
		return
	}
	if wasFailing {
		log.Info("snapshots work again")
	}
	s.Saves++
	s.Duration = duration(now - began.Mono)
	s.Exposure = duration(now - h.current)
	s.LastSave = time.UnixMicro(int64(began.Wall))
	h.current = began.Mono
}

// Status is safe to call at any time. It is zero until the data is loaded.
func (d *Dir) Status() Status {
	h := &d.health
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.status
	if h.clock != nil {
		now, _ := h.clock.Read()
		s.Age = duration(now - h.current)
		s.Exposure = max(s.Exposure, s.Age)
	}
	return s
}
