package edge

import (
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

// backlog is what a shard has to tell the upstream.
type backlog struct {
	usage index[*unreported]
	// listed has the usage that has changed since its last report.
	listed   []*unreported
	releases map[leaseName]bool
	// refunds has those by id, which the upstream is to apply to its own charges.
	refunds []report
	serial  uint64
	// unconfirmed is the reports that are made, in the order of their serials. Only the shard's resync uses it.
	unconfirmed []report
}

// report is a call that is sent until the upstream has answered it, and takes effect once.
type report struct {
	call []byte
	// staleAt is the monotonic time after which what it is about has run out, or 0.
	staleAt limiter.Micros
}

func (b *backlog) isEmpty() bool { return len(b.usage)+len(b.releases)+len(b.refunds) == 0 }

// keep lists usage that has changed, for the next report.
func (e *Edge) keep(u *unreported) {
	sh := &e.shards[u.Key.Shard()]
	if u.size == 0 {
		u.subject, _ = copySubject(&u.StateName, &u.limit, nil)
		sh.usage.add(u)
	}
	e.recount(u)
	if !u.listed {
		u.listed = true
		sh.listed = append(sh.listed, u)
		e.unreported.Add(1)
		e.startResync(u.Key.Shard())
	}
}

// passOnRefund keeps the rest of a refund by id for the upstream. The edge can cancel only what it has charged itself. The upstream
// has the receipts for earlier charges, and knows how much of them other refunds have left.
func (e *Edge) passOnRefund(r *decide.Request) {
	if !e.takesUnder(tenthsForGrowth) {
		return
	}
	shard := r.Keys[0].Shard()
	refund := report{remote.AppendRequest(nil, r, false), r.At.Mono + decide.IDLifetime}
	e.shards[shard].refunds = append(e.shards[shard].refunds, refund)
	e.count(refund.size())
	e.unreported.Add(1)
	e.startResync(shard)
}

func (r report) size() int { return idSize + cap(r.call) }

// addReport gives a report the shard's next serial.
func (e *Edge) addReport(sh *shard, db int, action limiter.Action, term limiter.Term, op remote.Report, staleAt limiter.Micros) {
	sh.serial++
	op.Edge = e.id
	op.Serial = sh.serial
	sh.unconfirmed = append(sh.unconfirmed, report{remote.AppendOperation(nil, db, action, term, &op), staleAt})
}

// draftReports turns some of the backlog into reports, when none is unconfirmed. It returns how many of its entries that took.
func (e *Edge) draftReports(sh *shard, now *limiter.Now) (taken int) {
	for ; taken < maxCallsInMessage && len(sh.refunds) > 0; taken++ {
		sh.unconfirmed = append(sh.unconfirmed, sh.refunds[0])
		e.count(-sh.refunds[0].size())
		sh.refunds = sh.refunds[1:]
	}
	// Releases go before usage, since an id may have been taken again.
	for name := range sh.releases {
		if taken == maxCallsInMessage {
			break
		}
		e.addReport(sh, name.db, limiter.Release, limiter.Term{Key: []byte(name.key), ID: []byte(name.id)}, remote.Report{}, 0)
		delete(sh.releases, name)
		e.count(-name.size())
		taken++
	}
	for ; taken < maxCallsInMessage && len(sh.listed) > 0; taken++ {
		u := sh.listed[0]
		sh.listed = sh.listed[1:]
		u.listed = false
		u.expire(now)
		if u.limit.HoldsLeases() {
			e.draftLeases(sh, u, now)
		} else {
			e.draftUsage(sh, u, now)
		}
		e.recount(u)
	}
	e.unreported.Add(int64(len(sh.unconfirmed) - taken))
	return taken
}

func (e *Edge) draftLeases(sh *shard, u *unreported, now *limiter.Now) {
	for id := range u.leases {
		if lease := limiter.FindLease(u.state, now, limiter.NewLeaseID([]byte(id))); lease.Cost > 0 {
			term := u.term(0)
			term.ID = []byte(id)
			// It must not end at the very time of a lease that the upstream has granted late, whose cancel would take it for that one.
			term.Limit.Period = max(lease.End-now.Mono-1, limiter.Millisecond)
			e.addReport(sh, u.DB, limiter.Force, term, remote.Report{Policy: u.Policy, Units: lease.Cost, Call: lease.Call}, lease.End)
		}
	}
	u.leases = nil
	u.idText = 0
}

func (e *Edge) draftUsage(sh *shard, u *unreported, now *limiter.Now) {
	left := u.state.Deadline.Left(now)
	staleAt := now.Mono + max(left, u.baseline.Deadline.Left(now), u.refundedUntil.Left(now))
	switch units := u.units(now); {
	case units > 0:
		age := max(0, u.limit.Period-max(0, left))
		e.addReport(sh, u.DB, limiter.Force, u.term(0), remote.Report{Policy: u.Policy, Units: units, Age: age}, staleAt)
	case units < 0:
		e.addReport(sh, u.DB, limiter.Refund, u.term(0), remote.Report{Policy: u.Policy, Units: -units}, staleAt)
	}
	u.baseline = clone(u.state)
	u.reportedAt = now.Mono
	u.cleared = false
	u.refunded = 0
}

// reportBacklog tells the upstream the backlog that the shard has when it is called, and says whether the upstream has taken it all.
func (e *Edge) reportBacklog(tx *engine.Tx, shard int, s *session) bool {
	sh := &e.shards[shard]
	var left int
	e.locked(tx, 1<<shard, func() { left = len(sh.listed) + len(sh.releases) + len(sh.refunds) })
	for {
		sh.unconfirmed = e.dropStale(sh.unconfirmed, e.Store.Now().Mono, func(report) {})
		switch {
		case len(sh.unconfirmed) > 0:
			if !e.confirm(sh, s) {
				return false
			}
		case left <= 0:
			sh.unconfirmed = nil
			return true
		default:
			e.locked(tx, 1<<shard, func() { left -= max(1, e.draftReports(sh, tx.Clocks())) })
		}
	}
}

func (e *Edge) dropStale(reports []report, now limiter.Micros, dropped func(report)) []report {
	return slices.DeleteFunc(reports, func(r report) bool {
		stale := r.staleAt != 0 && r.staleAt <= now
		if stale {
			e.unreported.Add(-1)
			dropped(r)
		}
		return stale
	})
}

// confirm sends the first unconfirmed reports, and says whether the upstream has answered them all.
func (e *Edge) confirm(sh *shard, s *session) bool {
	var calls [][]byte
	for _, r := range sh.unconfirmed[:min(len(sh.unconfirmed), maxCallsInMessage)] {
		calls = append(calls, r.call)
	}
	results, err := e.runAll(s, calls)
	for _, result := range results {
		if errors.Is(result, engine.ErrUnavailable) {
			return false
		}
		if result != nil {
			e.refusedReports.Add(1)
		}
		sh.unconfirmed = sh.unconfirmed[1:]
		e.unreported.Add(-1)
	}
	return err == nil
}

// prune forgets the usage that has run out, or all that is reported too. The estimates keep how it has left its limits.
func (e *Edge) prune(tx *engine.Tx, sh *shard, reportedToo bool) {
	now := tx.Clocks()
	sh.refunds = e.dropStale(sh.refunds, now.Mono, func(r report) { e.count(-r.size()) })
	sh.usage.removeIf(func(u *unreported) bool {
		u.expire(now)
		for id := range u.leases {
			if !limiter.Holds(u.state, now, limiter.NewLeaseID([]byte(id))) {
				u.dropLease(id)
			}
		}
		ranOut := u.state.Body == nil && u.baseline.Body == nil && u.refunded == 0
		if !ranOut && (u.listed || !reportedToo) {
			e.recount(u)
			return false
		}
		setEstimate(tx, &u.StateName, withOthers(u.state, now, u.others))
		e.count(-u.size)
		if u.listed {
			e.unreported.Add(-1)
		}
		u.listed = false
		return true
	})
	sh.listed = slices.DeleteFunc(sh.listed, func(u *unreported) bool { return !u.listed })
	if sh.isEmpty() {
		sh.listed = nil
		sh.releases = nil
		sh.refunds = nil
	}
}
