package respserver

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands"
	"limitd/engine/budget"
)

// stalledAfter is how long a client must have taken none of its replies before it can be closed to make room.
const stalledAfter = 500 * time.Millisecond

// backlogs bounds the replies that wait in all outboxes. While the bound is exceeded, every client with such replies
// waits too. So that this does not last, the clients that hold most and read nothing are closed.
type backlogs struct {
	host   *commands.Host
	budget *budget.Budget
	bytes  atomic.Int64
	// outboxes has as its keys those that have a queue.
	outboxes sync.Map
	shedding atomic.Bool
}

func (b *backlogs) add(bytes int) {
	b.bytes.Add(int64(bytes))
	b.budget.Add(budget.Output, bytes)
}

// excess returns by how much the replies are past their bound. They leave half of their pool to messages, and half of
// the allowance to the making of the next large reply.
func (b *backlogs) excess() int64 {
	half := min(b.budget.Limit(), b.budget.Allowance()) / 2
	return max(b.bytes.Load()-half, -b.budget.Room(budget.Output))
}

func (b *backlogs) exceeded() bool { return b.excess() > 0 }

// shed closes clients until the bound is kept, and then wakes those who wait for that. The caller has set shedding.
func (b *backlogs) shed() {
	for b.exceeded() {
		time.Sleep(stalledAfter / 4)
		b.closeLargest()
	}
	b.shedding.Store(false)
	b.each(func(o *outbox) { o.progress.Broadcast() })
}

// each visits the outboxes that have a queue, each under its lock.
func (b *backlogs) each(visit func(*outbox)) {
	for key := range b.outboxes.Range {
		o := key.(*outbox)
		o.mu.Lock()
		visit(o)
		o.mu.Unlock()
	}
}

func (b *backlogs) closeLargest() {
	type client struct {
		net.Conn
		bytes int
	}
	var stalled []client
	count := 0
	b.each(func(o *outbox) {
		count++
		if time.Since(o.progressed) >= stalledAfter {
			stalled = append(stalled, client{o, o.queued})
		}
	})
	slices.SortFunc(stalled, func(a, b client) int { return cmp.Compare(b.bytes, a.bytes) })
	excess := b.excess()
	for closed, c := range stalled {
		// A client that is alone is in nobody's way.
		if excess <= 0 || count-closed == 1 {
			return
		}
		b.host.Complain("closing clients that leave replies unread", "client", c.RemoteAddr(), "bytes", c.bytes)
		go c.Close()
		excess -= int64(c.bytes)
	}
}
