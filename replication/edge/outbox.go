package edge

import (
	"encoding/binary"
	"sync"

	"limitd/engine/budget"
	"limitd/replication/link"
)

// fullOutbox is how much may wait to be sent before the upstream stops taking an edge's questions, and drops its messages.
// So it does sooner if the budget is spent.
const fullOutbox = 32 << 20

// outbox sends messages without making anyone wait, and all that have piled up in one write.
type outbox struct {
	conn   *link.Conn
	budget *budget.Budget
	// sent is closed when nothing more will be.
	sent chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	charge  link.Charge
	closed  bool
}

func newOutbox(conn *link.Conn, b *budget.Budget) *outbox {
	o := &outbox{conn: conn, budget: b, sent: make(chan struct{})}
	o.changed.L = &o.mu
	go o.run()
	return o
}

func (o *outbox) add(number uint64, kind byte, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	size := len(o.waiting) + len(body)
	if o.closed || kind == published && (len(o.waiting) >= fullOutbox || !o.charge.Cover(o.budget, size)) {
		return
	}
	o.charge.Force(o.budget, size)
	var head [binary.MaxVarintLen64 + 1]byte
	o.waiting = link.Append(o.waiting, append(binary.AppendUvarint(head[:0], number), kind), body)
	o.changed.Broadcast()
}

func (o *outbox) awaitRoom() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.isFull() && !o.closed {
		o.changed.Wait()
	}
}

func (o *outbox) isFull() bool {
	return len(o.waiting) >= fullOutbox || len(o.waiting) > link.Small && !o.budget.Fits(budget.Relayed, link.Small)
}

// close lets what waits be sent.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.changed.Broadcast()
}

func (o *outbox) run() {
	const maxKept = 256 << 10
	defer close(o.sent)
	for batch := []byte(nil); ; {
		o.mu.Lock()
		for len(o.waiting) == 0 && !o.closed {
			o.changed.Wait()
		}
		charge := o.charge
		batch, o.waiting, o.charge = o.waiting, batch[:0], link.Charge{}
		o.changed.Broadcast()
		o.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		// After a failure, what still waits fails too.
		if _, err := o.conn.Write(batch); err != nil {
			o.conn.Close()
			o.close()
		}
		charge.Release()
		if cap(batch) > maxKept {
			batch = nil
		}
	}
}
