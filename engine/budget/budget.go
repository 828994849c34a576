// Package budget bounds the memory that a server needs beside its data, so that no client can make the system end it.
//
// The budget is the allowance, plus what the data leaves free of the cap. Four pools share it. Each has a guaranteed
// part, so that a flood of one kind does not stop work of the other kinds.
//
// Taking memory never waits and never collects garbage, so it is safe under any lock. Only Queue.Enter and
// AwaitCollector wait, and their callers must hold no shard.
package budget

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
)

// Pool is what memory is for.
type Pool uint8

// The pools.
const (
	// Connections is what idle connections take.
	Connections Pool = iota
	// Input is what clients have sent and the server keeps for them: half-sent commands, transactions and subscriptions.
	Input
	// Output is replies and messages that wait for slow clients.
	Output
	// Work is all else: scripts, replies that are being made, and data on its way to the disk or another node.
	Work

	poolCount
)

const (
	// programSize is what an idle server takes.
	programSize  = 16 << 20
	minAllowance = 24 << 20
	// minInput is a command of the largest size. It is guaranteed, since a lack of room for input closes the connection.
	minInput = 9 << 20
	minLimit = 64 << 20
	// collectorStep is how much is taken before AwaitCollector asks the collector again.
	collectorStep = 1 << 20
)

// ErrSpent is wrapped by the error of work for which there is no memory.
var ErrSpent = errors.New("there is no memory to spare just now")

// Budget is safe for concurrent use.
type Budget struct {
	used, cap *atomic.Int64
	available int64

	mu    sync.Mutex
	held  [poolCount]int64
	total int64
	// borrowed changes under mu.
	borrowed atomic.Int64

	// fresh is what has been taken since the collector was last asked, even if it has been given back.
	fresh       atomic.Int64
	collectorMu sync.Mutex
	collector   func(freshBytes int64)
}

// New returns the budget of a process that can have that many bytes, or any number for 0. used and cap are its data's.
func New(used, cap *atomic.Int64, available int64) *Budget {
	return &Budget{used: used, cap: cap, available: cmp.Or(available, math.MaxInt64/2)}
}

// Allowance returns what all pools together can have while the data is at its cap.
func (b *Budget) Allowance() int64 {
	return max(minAllowance, (b.available-b.cap.Load()-programSize)/2)
}

// Limit returns the most that Input and Output can each have, however large the budget is.
func (b *Budget) Limit() int64 { return max(minLimit, b.cap.Load()/8) }

// Held returns what a pool has.
func (b *Budget) Held(pool Pool) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held[pool]
}

// Total returns what all pools have.
func (b *Budget) Total() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// Borrowed returns what the pools have beyond the allowance. It counts as used memory of the data.
func (b *Budget) Borrowed() int64 { return b.borrowed.Load() }

// borrowable is what may still be borrowed. That never brings memory near the point at which keys are refused or evicted.
func (b *Budget) borrowable() int64 {
	return max(0, min(b.cap.Load()/10*8-b.used.Load(), b.cap.Load()/2-b.borrowed.Load()))
}

// Room returns how much more a pool can take. It is negative if Add has given it too much.
func (b *Budget) Room(pool Pool) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room(pool)
}

func (b *Budget) room(pool Pool) int64 {
	if pool == Input || pool == Output {
		return min(b.roomWithoutLimit(pool), b.Limit()-b.held[pool])
	}
	return b.roomWithoutLimit(pool)
}

func (b *Budget) roomWithoutLimit(pool Pool) int64 {
	allowance := b.Allowance()
	guaranteed := allowance / 16
	if pool == Input {
		guaranteed = max(guaranteed, minInput)
	}
	free := allowance + b.borrowed.Load() + b.borrowable() - b.total
	return max(free, guaranteed-b.held[pool])
}

// Take is Add, if there is room.
func (b *Budget) Take(pool Pool, bytes int) bool { return b.take(pool, bytes, (*Budget).room) }

func (b *Budget) take(pool Pool, bytes int, room func(*Budget, Pool) int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 && int64(bytes) > room(b, pool) {
		return false
	}
	b.fresh.Add(max(0, int64(bytes)))
	b.add(pool, int64(bytes))
	return true
}

// Add accounts for memory that cannot be refused, or gives memory back.
func (b *Budget) Add(pool Pool, bytes int) {
	b.take(pool, bytes, func(*Budget, Pool) int64 { return math.MaxInt64 })
}

func (b *Budget) add(pool Pool, bytes int64) {
	b.held[pool] += bytes
	b.total += bytes
	excess := max(0, b.total-b.Allowance())
	if change := min(excess-b.borrowed.Load(), b.borrowable()); change != 0 {
		b.borrowed.Add(change)
		b.used.Add(change)
	}
}

// SetCollector gives AwaitCollector the function that returns once there is memory for that many bytes.
func (b *Budget) SetCollector(collector func(freshBytes int64)) {
	b.collectorMu.Lock()
	defer b.collectorMu.Unlock()
	b.collector = collector
}

// AwaitCollector applies GC backpressure. Memory that was given back to the budget is garbage for a while yet, so whoever
// is about to start new work first lets the collector catch up. The caller must hold no shard.
func (b *Budget) AwaitCollector() {
	if b.fresh.Load() >= collectorStep {
		b.askCollector()
	}
}

func (b *Budget) askCollector() {
	b.collectorMu.Lock()
	defer b.collectorMu.Unlock()
	fresh := b.fresh.Load()
	if fresh < collectorStep {
		return
	}
	if b.collector != nil {
		b.collector(fresh)
	}
	// The count falls only now, so that all other callers have waited too.
	b.fresh.Add(-fresh)
}
