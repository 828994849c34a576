package commands

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine/limiter"
)

const (
	defaultSlowThreshold = 10 * time.Millisecond
	defaultSlowLogLength = 128
	// An entry keeps this many arguments, and maxEcho bytes of each.
	maxSlowArgs = 32
)

// SlowLog is safe for concurrent use.
type SlowLog struct {
	// Threshold is in microseconds. A negative one turns the log off.
	Threshold, MaxLength atomic.Int64

	mu sync.Mutex
	// entries are as SLOWLOG GET replies them.
	entries []any
	nextID  int64
}

// wantsFastCommands says whether an operator has asked for detail that is worth two clock readings on every command.
func (l *SlowLog) wantsFastCommands() bool {
	threshold := l.Threshold.Load()
	return threshold >= 0 && threshold < defaultSlowThreshold.Microseconds()
}

func (l *SlowLog) consider(c *Call, elapsed time.Duration) {
	if threshold := l.Threshold.Load(); threshold < 0 || elapsed.Microseconds() < threshold {
		return
	}
	var args []string
	for i, arg := range c.Args[:min(len(c.Args), maxSlowArgs)] {
		text := string(arg[:min(len(arg), maxEcho)])
		switch {
		case i == maxSlowArgs-1 && len(c.Args) > maxSlowArgs:
			text = fmt.Sprintf("... (%d more arguments)", len(c.Args)-i)
		case i > 0 && c.Command.Has(Secret):
			text = "(redacted)"
		case len(arg) > maxEcho:
			text += fmt.Sprintf("... (%d more bytes)", len(arg)-maxEcho)
		}
		args = append(args, text)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := []any{l.nextID, int64(c.At.Wall / limiter.Second), elapsed.Microseconds(), args, c.Peer.Addr, c.Name}
	l.nextID++
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(0, len(l.entries)-int(l.MaxLength.Load())):]
}

// Entries returns the entries, oldest first.
func (l *SlowLog) Entries() []any {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// Reset empties the log.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}
