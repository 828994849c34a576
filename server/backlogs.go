package server

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands"
	"limitd/engine/budget"
)

// stalledAfter is how long a client must have taken none of its replies before it can be closed to make room.
const stalledAfter = 500 * time.Millisecond

// backlogs is the budget for replies that wait. While it is exceeded, every client with such replies waits too. So that this
// does not last, the clients that hold most and read nothing are closed.
type backlogs struct {
	host *commands.Host
	// holders has an **outbox for each that is sending a queue.
	holders   sync.Map
	bytes     atomic.Int64
	relieving atomic.Bool
}

func (b *backlogs) add(bytes int) {
	b.bytes.Add(int64(bytes))
	b.host.Store.Budget().Add(budget.Output, bytes)
}

// excess returns by how much the replies are past their bound. They leave half of the pool to messages, and half of the
// allowance to the making of the next large reply.
func (b *backlogs) excess() int64 {
	memory := b.host.Store.Budget()
	half := min(memory.Limit(), memory.Allowance()) / 2
	return max(b.bytes.Load()-half, -memory.Room(budget.Output))
}

func (b *backlogs) exceeded() bool { return b.excess() > 0 }

// join returns the key to delete from holders.
func (b *backlogs) join(o *outbox) **outbox {
	b.holders.Store(&o, nil)
	return &o
}

// startRelief gets the budget kept, and then wakes those who wait for that.
func (b *backlogs) startRelief() {
	if b.relieving.CompareAndSwap(false, true) {
		go func() {
			for b.exceeded() {
				time.Sleep(stalledAfter / 4)
				b.closeLargest()
			}
			b.relieving.Store(false)
			for key := range b.holders.Range {
				o := *key.(**outbox)
				o.mu.Lock()
				o.progress.Broadcast()
				o.mu.Unlock()
			}
		}()
	}
}

func (b *backlogs) closeLargest() {
	type holder struct {
		*outbox
		bytes int
	}
	var stalled []holder
	count := 0
	for key := range b.holders.Range {
		o := *key.(**outbox)
		o.mu.Lock()
		count++
		if time.Since(o.progressed) >= stalledAfter {
			stalled = append(stalled, holder{o, o.queued})
		}
		o.mu.Unlock()
	}
	slices.SortFunc(stalled, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	// A client that is alone is in nobody's way.
	for excess := b.excess(); excess > 0 && len(stalled) > 0 && count > 1; count-- {
		b.host.Complain("closing clients that leave replies unread", "client", stalled[0].RemoteAddr(), "bytes", stalled[0].bytes)
		go stalled[0].Close()
		excess, stalled = excess-int64(stalled[0].bytes), stalled[1:]
	}
}
