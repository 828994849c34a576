package limiter

// HeldLease is a lease as it stood at some time. The zero HeldLease is none.
type HeldLease struct {
	Cost int64
	Call uint64
	// End is in monotonic time.
	End Micros
}

// FindLease returns the live lease with that id in the state of a Concurrency limit.
func FindLease(s State, now *Now, id LeaseID) HeldLease {
	if s.Body == nil {
		return HeldLease{}
	}
	set, tick := openLeases(s, now)
	own := set.find(id)
	if own == noLease {
		return HeldLease{}
	}
	return HeldLease{set.cost(own), set.call(own), now.Mono + set.end(own) - tick}
}

// Undo takes back the charge of d that was made at an earlier time. Unlike a refund it touches no other call's usage, and
// gives back nothing that time has given back already. The lease that the charge replaced, if any, is put back.
// It treats s.Body and spare as Charge does.
func (l *Limit) Undo(s State, now, charged *Now, d *Demand, replaced HeldLease, spare []byte) State {
	switch l.Algorithm {
	case TokenBucket, LeakyBucket:
		b, _ := l.loadBucket(s, now)
		drained := mul(uint64(max(0, now.Mono-charged.Mono)), b.rate.Units)
		b.grains = b.grains.minus(mul(uint64(d.Cost), l.grainsPerUnit(b.rate)).minus(drained))
		return b.store(s, now, true, spare)
	case FixedWindow:
		if l.windowEnd(charged) != s.Deadline.time() {
			return s
		}
		return l.chargeWindow(s, now, -d.Cost, spare)
	case SlidingLog:
		var r ring
		l.openLog(&r, s, now)
		newest := s.Deadline.time() - l.Period
		newest -= Micros(r.remove(int64(newest-charged.Mono), d.Cost))
		if r.count == 0 {
			return State{}
		}
		return State{MonoDeadline(newest + l.Period), r.close()}
	case SlidingCounter:
		var c counter
		l.openCounter(&c, s, now)
		c.newest -= c.remove(c.newest-int64(charged.WallHigh)*c.buckets/c.period, d.Cost)
		if c.count == 0 {
			return State{}
		}
		return State{WallDeadline(c.timeAtWeight(c.newest, 0)), c.close()}
	}
	return l.undoLease(s, now, charged, d, replaced, spare)
}

func (l *Limit) undoLease(s State, now, charged *Now, d *Demand, replaced HeldLease, spare []byte) State {
	held, end := FindLease(s, now, d.Lease), charged.Mono+l.Period
	untouched := held.Call == d.Call && held.End == end || held.Cost == 0 && end <= now.Mono
	switch {
	case !untouched:
		// A later call has renewed or released the lease, and its word stands.
	case replaced.Cost > 0 && replaced.End > now.Mono:
		rest := Limit{Period: replaced.End - now.Mono}
		return rest.chargeLeases(s, now, &Demand{Cost: replaced.Cost, Lease: d.Lease, Call: replaced.Call}, spare)
	case held.Cost > 0:
		return Release(s, now, d.Lease, spare)
	}
	return s
}

// remove takes units off the entries of that age, if they have as many, and returns what refund does.
func (r *ring) remove(age, units int64) (ticks int64) {
	first := r.search(0, func(i int) bool { return r.age(i) <= age })
	end := r.search(first, func(i int) bool { return r.age(i) < age })
	if r.unitsFrom(first)-r.unitsFrom(end) < units {
		return 0
	}
	// The newer entries are taken off with it, and put back in the room that they leave.
	type entry struct{ age, units int64 }
	var newer []entry
	for j := end; j < r.count; j++ {
		newer = append(newer, entry{r.age(j), r.unitsFrom(j) - r.unitsFrom(j+1)})
	}
	newestTick := r.tick(r.count - 1)
	ticks = r.refund(r.unitsFrom(end) + units)
	for _, e := range newer {
		r.put(newestTick-uint64(e.age), e.units, false)
		ticks = 0
	}
	return ticks
}
