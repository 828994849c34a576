package budget

import "time"

const (
	// freeBytes is the part of any reservation that its connection has paid for. The rest is taken in units of reservationStep.
	freeBytes       = 2 << 10
	reservationStep = 4 << 10
	// smallReservation is the most that may pass the limit of its pool, so that clients with large needs stop none with small ones.
	smallReservation = 16 << 10
)

// Reservation is what one owner has of one pool. The zero Reservation has nothing.
type Reservation struct {
	budget *Budget
	pool   Pool
	bytes  int
	// onRelease may be nil.
	onRelease func()
}

func roundReservation(size int) int {
	return (max(0, size-freeBytes) + reservationStep - 1) / reservationStep * reservationStep
}

// Resize makes r cover size bytes, unless there is no room to grow it.
func (b *Budget) Resize(pool Pool, r *Reservation, size int) bool {
	bytes := roundReservation(size)
	if bytes == r.bytes {
		return true
	}
	room := (*Budget).room
	if size <= smallReservation {
		room = (*Budget).roomWithoutLimit
	}
	if !b.take(pool, bytes-r.bytes, room) {
		return false
	}
	*r = Reservation{budget: b, pool: pool, bytes: bytes}
	return true
}

// Force makes r cover at least size bytes that cannot be refused.
func (b *Budget) Force(pool Pool, r *Reservation, size int) {
	if bytes := roundReservation(size); bytes > r.bytes {
		b.Add(pool, bytes-r.bytes)
		*r = Reservation{budget: b, pool: pool, bytes: bytes}
	}
}

// Release gives back all that r has.
func (r *Reservation) Release() {
	if r.bytes == 0 {
		return
	}
	r.budget.Add(r.pool, -r.bytes)
	if r.onRelease != nil {
		r.onRelease()
	}
	*r = Reservation{}
}

const (
	// batchBytes covers the input and the replies of a batch, and a copy of each, unless they are large.
	batchBytes = 128 << 10
	// queueSlots is how many batches can run however little memory is left.
	queueSlots = 16
	// slotTimeout is when a slot passes on though its batch has not ended, so that stalled batches stop no others.
	slotTimeout = 500 * time.Millisecond
)

// Queue bounds the batches that hold buffers while they wait, as for another node. Further ones wait without any.
type Queue struct {
	budget *Budget
	slots  chan struct{}
}

// NewQueue returns a queue whose batches take from the Work pool.
func (b *Budget) NewQueue() *Queue { return &Queue{b, make(chan struct{}, queueSlots)} }

// Enter waits until a batch may run, and reserves its buffers.
func (q *Queue) Enter() Reservation {
	b := q.budget
	r := Reservation{budget: b, pool: Work, bytes: batchBytes}
	b.mu.Lock()
	defer b.mu.Unlock()
	// A batch can wait, so it leaves room for work that would be refused.
	if b.room(Work)-b.Allowance()/2 < batchBytes {
		b.mu.Unlock()
		r.onRelease = q.awaitSlot()
		b.mu.Lock()
	}
	// The buffers are used again, so the collector need not hear of them.
	b.add(Work, batchBytes)
	return r
}

func (q *Queue) awaitSlot() (release func()) {
	q.slots <- struct{}{}
	timeout := time.AfterFunc(slotTimeout, func() { <-q.slots })
	return func() {
		if timeout.Stop() {
			<-q.slots
		}
	}
}
