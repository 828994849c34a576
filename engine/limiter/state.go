package limiter

// State is the usage of one limit on one key. The zero State is a new one.
//
// Callers pass the zero State in place of one whose Deadline has passed, and
// never pass a time earlier than they passed before.
type State struct {
	// Deadline is when the state equals a new one. Every time in Body is
	// relative to it.
	Deadline Deadline
	Body     []byte
}

// Demand is what a call asks of one limit.
type Demand struct {
	Cost int64
	// Lease names the lease of a Concurrency limit.
	Lease LeaseID
	// Call is a digest of the whole call. A lease keeps it, to tell a repeat
	// from another call with the same id.
	Call uint64
}

// Standing is how a state stands before a demand is charged.
type Standing struct {
	// Used is the usage in whole units, rounded up.
	Used int64
	// Wait is 0 if the demand passes now. Otherwise it is the shortest time
	// after which it passes, or Never.
	Wait Micros
	// Reset is the time until the state is as new.
	Reset Micros
	// Held is the part of Used that belongs to the demand's own lease.
	Held int64
	// Growth is about how many bytes a charge would add to a log or lease set.
	Growth int
	// Repeat says that the same call took the lease, and that it still lives.
	Repeat bool
	// Stale says that the state records other numbers than the limit's.
	// Charging a cost of 0 records the new ones.
	Stale bool
}

// Assess fills out with how s stands against d. It changes no usage.
func (l *Limit) Assess(s State, now *Now, d *Demand, out *Standing) {
	*out = Standing{}
	switch {
	case s.Body == nil:
	case l.Algorithm == TokenBucket:
		l.assessBucket(s, now, d.Cost, out) // see Charge
	default:
		*out = l.Algorithm.operations().assess(*l, s, *now, *d)
	}
	if d.Cost > l.Max {
		out.Wait = Never
	}
}

// mustWait says whether cost fits the limit only once some of used is gone.
func (l *Limit) mustWait(used, cost int64) bool {
	return cost > 0 && cost <= l.Max && used+cost > l.Max
}

// Charge adds d.Cost to s, also past the limit. A negative cost is a refund.
//
// The result's Body is s.Body, changed in place, when its length stays the same.
// Otherwise it is built in spare, or on the heap if spare is too small.
func (l *Limit) Charge(s State, now *Now, d *Demand, spare []byte) State {
	if l.Algorithm == TokenBucket {
		// Most calls come here, and copying the arguments would add a fifth to the algorithm's time.
		return l.chargeBucket(s, now, d.Cost, spare)
	}
	return l.Algorithm.operations().charge(*l, s, *now, *d, spare)
}

// ChargeEarlier is Charge for units that were used some time ago. An algorithm that cannot place them in the past counts
// them as used now. It is not for leases.
func (l *Limit) ChargeEarlier(s State, now *Now, age Micros, units int64, spare []byte) State {
	then := l.Algorithm.operations().backdate(*l, s, *now, age)
	return l.Charge(s, &then, &Demand{Cost: units}, spare)
}

// Usage returns the units in use, rounded up, by the numbers that s records.
// It needs only the part of l that ParseIdentity gives.
func (l *Limit) Usage(s State, now *Now) int64 {
	if s.Body == nil {
		return 0
	}
	return l.Algorithm.operations().usage(*l, s, *now)
}

// Estimate returns a state with that usage, for a node that has only been told how another's stands. What it cannot know it
// takes to be recent, so the usage lasts at least as long as the original's.
func (l *Limit) Estimate(used int64, reset Micros, now *Now, spare []byte) State {
	if used <= 0 || reset <= 0 {
		return State{}
	}
	return l.Algorithm.operations().estimate(*l, used, reset, *now, spare)
}

// replace puts a rebuilt body in the place of the old one if it fits exactly.
func replace(old, rebuilt []byte) []byte {
	if len(old) != len(rebuilt) {
		return rebuilt
	}
	copy(old, rebuilt)
	return old
}

// zeroed returns size zero bytes, in spare if it has the room.
func zeroed(spare []byte, size int) []byte {
	if cap(spare) < size {
		return make([]byte, size)
	}
	clear(spare[:size])
	return spare[:size]
}
