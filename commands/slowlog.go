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
	maxSlowLogLength     = 10_000
	// An entry keeps this many arguments, and maxEcho bytes of each.
	maxSlowArgs = 32
)

var slowLogCommand = command{
	name: "slowlog", arity: -2, summary: "Keeps the commands that took long.",
	subcommands: []*command{
		{name: "get", syntax: "[count]", arity: -2, flags: whileLoading, run: slowLogGet,
			summary: "Gives the newest slow commands.",
			notes:   "Commands that take constant time are timed only as a sample, unless `slowlog-log-slower-than` is below its default of 10000."},
		{name: "len", arity: 2, flags: whileLoading, run: slowLogLen, summary: "Counts the entries."},
		{name: "reset", arity: 2, flags: adminOnly | whileLoading, run: slowLogReset, summary: "Empties the log."},
	},
}

type slowEntry struct {
	id, unixSeconds, micros int64
	args                    []string
	addr, clientName        string
}

type slowLog struct {
	// threshold is in microseconds. A negative one turns the log off.
	threshold, maxLength atomic.Int64

	mu      sync.Mutex
	entries []slowEntry // oldest first
	nextID  int64
}

// wantsFastCommands says whether an operator has asked for detail that is worth two clock
// readings on every command.
func (l *slowLog) wantsFastCommands() bool {
	threshold := l.threshold.Load()
	return threshold >= 0 && threshold < defaultSlowThreshold.Microseconds()
}

func (l *slowLog) consider(c *call, elapsed time.Duration) {
	if threshold := l.threshold.Load(); threshold < 0 || elapsed.Microseconds() < threshold {
		return
	}
	entry := slowEntry{unixSeconds: int64(c.at.Wall / limiter.Second), micros: elapsed.Microseconds(), addr: c.peer.Addr, clientName: c.name}
	for i, arg := range c.args[:min(len(c.args), maxSlowArgs)] {
		text := string(arg[:min(len(arg), maxEcho)])
		switch {
		case i == maxSlowArgs-1 && len(c.args) > maxSlowArgs:
			text = fmt.Sprintf("... (%d more arguments)", len(c.args)-i)
		case i > 0 && c.command.flags&secret != 0:
			text = "(redacted)"
		case len(arg) > maxEcho:
			text += fmt.Sprintf("... (%d more bytes)", len(arg)-maxEcho)
		}
		entry.args = append(entry.args, text)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id = l.nextID
	l.nextID++
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(0, len(l.entries)-int(l.maxLength.Load())):]
}

func (l *slowLog) snapshot() []slowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

func slowLogGet(c *call) (err error) {
	count := int64(10)
	if len(c.args) > 3 {
		return wrongUse(c)
	}
	if len(c.args) == 3 {
		count, err = parseInt(c.args[2])
		if err != nil || count < -1 {
			return replyError("ERR count should be greater than or equal to -1")
		}
	}
	entries := c.host.slowLog.snapshot()
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[len(entries)-int(count):]
	}
	c.out.Array(len(entries))
	for _, e := range slices.Backward(entries) {
		c.out.Array(6)
		c.out.Int(e.id)
		c.out.Int(e.unixSeconds)
		c.out.Int(e.micros)
		c.out.Strings(e.args...)
		c.out.String(e.addr)
		c.out.String(e.clientName)
	}
	return nil
}

func slowLogLen(c *call) error {
	c.out.Int(int64(len(c.host.slowLog.snapshot())))
	return nil
}

func slowLogReset(c *call) error {
	l := &c.host.slowLog
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
	return c.okUnless(nil)
}
