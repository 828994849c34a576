// Package budget bounds the memory that a server needs beside its data, so that no client can make the system end it.
//
// All uses share an allowance: half of the memory that lies beyond the cap and the program. Past that they borrow what the data leaves free of
// the cap, and count against it meanwhile. Most have a limit of their own too.
package budget

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
)

// Use is what memory is for.
type Use uint8

// The uses.
const (
	Connections Use = iota
	// Input is commands and requests that have not come whole.
	Input
	// Unread is replies that wait for slow clients.
	Unread
	// LargeReplies is the buffers in which those are made. It is apart, since Unread's limit stops a client's pipeline.
	LargeReplies
	Transactions
	Subscriptions
	Messages
	KeptScripts
	RunningScripts
	// Changes wait for the disk or a replica.
	Changes
	// Relayed is large commands, replies and messages on their way between nodes.
	Relayed
	// Waiting is the buffers of work that may have to wait.
	Waiting

	useCount
)

// floors has the limit of each use that has one. A sixteenth of the cap takes its place if that is more.
var floors = [useCount]int64{Input: 32 << 20, Unread: 32 << 20, Transactions: 64 << 20, Subscriptions: 64 << 20, Messages: 64 << 20}

const (
	// programSize is what an idle server takes.
	programSize  = 16 << 20
	minAllowance = 24 << 20
	// A use can always have this part of the allowance, whatever the others hold.
	ownPart = 16
	// Input can always have minOwnInput, which is a command of the largest size. Without room it could only close the connection.
	minOwnInput = 9 << 20
	// smallHold is the most that escapes the limit of its use, so that clients with large needs stop none with small ones.
	smallHold = 16 << 10
	// freeHold is the part of any Hold that the price of a connection covers, and holdStep the unit in which the rest is taken.
	freeHold, holdStep = 2 << 10, 4 << 10
	// paceStep is how much is taken from one call of pace to the next.
	paceStep = 1 << 20
)

// ErrSpent is wrapped by the error of work for which there is no memory.
var ErrSpent = errors.New("there is no memory to spare just now")

// Budget is safe for concurrent use.
type Budget struct {
	used, cap *atomic.Int64
	available int64

	mu    sync.Mutex
	held  [useCount]int64
	total int64
	// borrowed changes under mu.
	borrowed atomic.Int64
	// unpaced is what has been taken since pace was last called.
	unpaced int64
	pace    func(bytes int64)
}

// New returns the budget of a process that can have that many bytes, or any number for 0. used and cap are its data's.
func New(used, cap *atomic.Int64, available int64) *Budget {
	return &Budget{used: used, cap: cap, available: cmp.Or(available, math.MaxInt64/2)}
}

// Allowance returns what all uses together can have while the data is at its cap.
func (b *Budget) Allowance() int64 {
	return max(minAllowance, (b.available-b.cap.Load()-programSize)/2)
}

// Held returns what a use has.
func (b *Budget) Held(use Use) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held[use]
}

// Total returns what all uses have.
func (b *Budget) Total() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// Borrowed returns the part of the data's used memory that is a loan to the uses.
func (b *Budget) Borrowed() int64 { return b.borrowed.Load() }

// credit is what may still be borrowed. A loan never brings memory near the point at which keys are refused or evicted.
func (b *Budget) credit() int64 {
	return max(0, min(b.cap.Load()/10*8-b.used.Load(), b.cap.Load()/2-b.borrowed.Load()))
}

func (b *Budget) room(use Use, unlimited bool) int64 {
	allowance := b.Allowance()
	own := allowance / ownPart
	if use == Input {
		own = max(own, minOwnInput)
	}
	room := max(allowance+b.borrowed.Load()+b.credit()-b.total, own-b.held[use])
	// It is held back and never refused, so it leaves room for what would be.
	if use == Waiting {
		return room - allowance/2
	}
	if floors[use] == 0 || unlimited {
		return room
	}
	limit := max(floors[use], b.cap.Load()/16)
	// Its limit holds clients back and refuses none, so it can leave room for the next large reply.
	if use == Unread {
		limit = min(limit, allowance/2)
	}
	return min(room, limit-b.held[use])
}

// Room returns how much more a use can take. It is negative if Add has given it too much.
func (b *Budget) Room(use Use) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room(use, false)
}

// Fits says whether there is memory for that many bytes more, whatever the limit of their use.
func (b *Budget) Fits(use Use, bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(bytes) <= b.room(use, true)
}

// Add accounts for memory that cannot be refused, or gives memory back.
func (b *Budget) Add(use Use, bytes int) {
	b.mu.Lock()
	defer b.unlockAndPace()
	b.add(use, int64(bytes))
}

func (b *Budget) add(use Use, bytes int64) {
	b.held[use] += bytes
	// The buffers of waiting work are used again.
	b.total += bytes
	if bytes > 0 && use != Waiting {
		b.unpaced += bytes
	}
	if loan := min(max(0, b.total-b.Allowance())-b.borrowed.Load(), b.credit()); loan != 0 {
		b.borrowed.Add(loan)
		b.used.Add(loan)
	}
}

// Take is Add, if there is room.
func (b *Budget) Take(use Use, bytes int) bool { return b.take(use, bytes, false) }

func (b *Budget) take(use Use, bytes int, unlimited bool) bool {
	b.mu.Lock()
	defer b.unlockAndPace()
	if bytes > 0 && int64(bytes) > b.room(use, unlimited) {
		return false
	}
	b.add(use, int64(bytes))
	return true
}

func (b *Budget) unlockAndPace() {
	pace, bytes := b.pace, b.unpaced
	if bytes < paceStep {
		b.mu.Unlock()
		return
	}
	b.unpaced = 0
	b.mu.Unlock()
	if pace != nil {
		pace(bytes)
	}
}

// PaceBy has whoever takes much memory call pace with its size, before using it. Memory that was given back is garbage for a while yet, and pace
// can wait until that is gone.
func (b *Budget) PaceBy(pace func(bytes int64)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pace = pace
}

// Hold is what one client has for one use. The zero Hold has nothing.
type Hold struct{ bytes int }

// Resize makes a hold cover size bytes, unless there is no room to grow it. A size of 0 releases it.
func (b *Budget) Resize(use Use, h *Hold, size int) bool {
	bytes := (max(0, size-freeHold) + holdStep - 1) / holdStep * holdStep
	if bytes != h.bytes && !b.take(use, bytes-h.bytes, size <= smallHold) {
		return false
	}
	h.bytes = bytes
	return true
}
