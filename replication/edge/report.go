package edge

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

// backlog is what a shard has to tell the upstream.
type backlog struct {
	debts index[*debt]
	// listed has the debts that have changed since their last report.
	listed   []*debt
	releases map[leaseName]bool
	serial   uint64
	// darkSince is when the shard last lost the upstream, and lastFallback when it last decided without it.
	darkSince, lastFallback limiter.Micros
	// unconfirmed is the reports that are made, in the order of their serials. Only the shard's mend uses it.
	unconfirmed []report
}

// report is an errand that is sent until the upstream has answered it, which takes it once.
type report struct {
	errand []byte
	// staleAt is the monotonic time after which it would charge usage that has run out, or 0.
	staleAt limiter.Micros
}

// owe keeps a debt that has changed, for the next report.
func (e *Edge) owe(d *debt) {
	shard := d.Key.Shard()
	sh := &e.shards[shard]
	if d.size == 0 {
		d.subject, _ = copySubject(&d.StateName, &d.limit, nil)
		sh.debts.add(d)
	}
	e.recount(d)
	if !d.listed {
		d.listed, sh.listed = true, append(sh.listed, d)
		e.debts.Add(1)
		e.startMending(shard)
	}
}

func (e *Edge) nextErrand(sh *shard, task engine.Task, units int64) *engine.Errand {
	sh.serial++
	return &engine.Errand{Task: task, Units: units, Edge: e.id, Serial: sh.serial}
}

// draftReports turns some of the backlog into reports, when none is unconfirmed. It returns how many releases and debts that took.
func (e *Edge) draftReports(sh *shard, now *limiter.Now) (taken int) {
	// Releases go first, since an id may have been taken again.
	for name := range sh.releases {
		if taken == maxErrands {
			break
		}
		sh.unconfirmed = append(sh.unconfirmed, report{errand: name.errand(e.nextErrand(sh, engine.Release, 0))})
		delete(sh.releases, name)
		e.count(-name.size())
		taken++
	}
	for ; taken < maxErrands && len(sh.listed) > 0; taken++ {
		d := sh.listed[0]
		sh.listed, d.listed = sh.listed[1:], false
		e.draft(sh, d, now)
		e.recount(d)
	}
	e.debts.Add(int64(len(sh.unconfirmed) - taken))
	return taken
}

func (e *Edge) draft(sh *shard, d *debt, now *limiter.Now) {
	d.expire(now)
	for id := range d.taken {
		if lease := limiter.FindLease(d.state, now, limiter.NewLeaseID([]byte(id))); lease.Cost > 0 {
			term, errand := d.term(0), e.nextErrand(sh, engine.Report, lease.Cost)
			term.ID, term.Limit.Period, errand.Call = []byte(id), max(lease.End-now.Mono, limiter.Millisecond), lease.Call
			sh.unconfirmed = append(sh.unconfirmed, report{remote.AppendErrand(nil, d.DB, term, errand), lease.End})
		}
	}
	if !d.isLeases() {
		if units := d.owed(now); units != 0 {
			errand, left := e.nextErrand(sh, engine.Report, units), d.state.Deadline.Left(now)
			if d.limit.Algorithm == limiter.SlidingLog && units > 0 {
				errand.Age = max(0, d.limit.Period-left)
			}
			staleAt := now.Mono + max(left, d.twin.Deadline.Left(now), d.refundedUntil.Left(now))
			sh.unconfirmed = append(sh.unconfirmed, report{d.errand(errand), staleAt})
		}
		d.twin = clone(d.state)
	}
	d.cleared, d.refunded, d.taken, d.idText = false, 0, nil, 0
}

// report tells the upstream what the shard owed when it was called, and says whether the upstream has taken it all.
func (e *Edge) report(tx *engine.Tx, shard int, s *session) bool {
	sh, left := &e.shards[shard], 0
	e.locked(tx, 1<<shard, func() { left = len(sh.listed) + len(sh.releases) })
	for {
		now, before := e.Store.Now().Mono, len(sh.unconfirmed)
		sh.unconfirmed = slices.DeleteFunc(sh.unconfirmed, func(r report) bool { return r.staleAt != 0 && r.staleAt <= now })
		e.debts.Add(int64(len(sh.unconfirmed) - before))
		switch {
		case len(sh.unconfirmed) > 0:
			if !e.confirm(sh, s) {
				return false
			}
		case left <= 0:
			return true
		default:
			e.locked(tx, 1<<shard, func() { left -= max(1, e.draftReports(sh, tx.Clocks())) })
		}
	}
}

func (e *Edge) confirm(sh *shard, s *session) bool {
	var errands [][]byte
	for _, r := range sh.unconfirmed[:min(len(sh.unconfirmed), maxErrands)] {
		errands = append(errands, r.errand)
	}
	results, err := e.runErrands(s, errands)
	for _, result := range results {
		if errors.Is(result, engine.ErrUnavailable) {
			return false
		} else if sh.unconfirmed = sh.unconfirmed[1:]; result != nil {
			e.refusedReports.Add(1)
		}
		e.debts.Add(-1)
	}
	return err == nil
}

// dropDebts forgets the debts that time has paid, or all that are reported too. The store keeps how they left their limits.
func (e *Edge) dropDebts(tx *engine.Tx, sh *shard, reportedToo bool) {
	now := tx.Clocks()
	sh.debts.removeIf(func(d *debt) bool {
		d.expire(now)
		for id := range d.taken {
			if !limiter.Holds(d.state, now, limiter.NewLeaseID([]byte(id))) {
				d.dropLease(id)
			}
		}
		if paid := d.state.Body == nil && d.twin.Body == nil && d.refunded == 0; !paid && (d.listed || !reportedToo) {
			e.recount(d)
			return false
		}
		tx.SetState(&d.StateName, withOthers(d.state, now, d.others))
		e.count(-d.size)
		if d.listed {
			e.debts.Add(-1)
		}
		d.listed = false
		return true
	})
	sh.listed = slices.DeleteFunc(sh.listed, func(d *debt) bool { return !d.listed })
	if len(sh.listed) == 0 {
		sh.listed = nil
	}
}
