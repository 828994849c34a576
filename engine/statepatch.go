package engine

import (
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// minPatchedSize is the size from which a limiter key's changes are shipped as patches. Many leases
// make one that large.
const minPatchedSize = 32 << 10

// A limiter key's patch is entries that each have the layout of a state. One for a concurrency limit
// takes, renews or ends one lease: its deadline is the lease's, or 0, and its body is the demand. Any
// other replaces its state.

// willEdit must come before a limiter function changes the state at p in place. It returns the
// journal to describe the change in, or nil if there is no need.
func (tx *Tx) willEdit(p *StateRef) *journal {
	if p.Record == nil || p.form() != form(Limiter) {
		return nil
	}
	tx.willWrite(&p.place)
	if p.shard.feed.mark == 0 {
		return nil
	}
	if size := len(p.Value()); size >= minPatchedSize {
		j := p.markPatched(size)
		p.described = j != nil
		return j
	}
	p.markWhole()
	return nil
}

// ChargeState is l.Charge on the state at p, whose result the caller must save.
func (tx *Tx) ChargeState(p *StateRef, l *limiter.Limit, d *limiter.Demand) limiter.State {
	j := tx.willEdit(p)
	next := l.Charge(p.State(), &tx.now, d, tx.work.spare[:0])
	if j != nil && l.HoldsLeases() {
		j.noteLease(p, d, limiter.MonoDeadline(tx.now.Mono+l.Period))
	} else if j != nil {
		j.pending = appendState(j.pending, next.Deadline, p.Identity, next.Body)
	}
	return next
}

// EndLease ends a lease in the state at p and saves that. It says whether the lease was live.
func (tx *Tx) EndLease(p *StateRef, lease limiter.LeaseID) bool {
	if !limiter.Holds(p.State(), &tx.now, lease) {
		return false
	}
	if j := tx.willEdit(p); j != nil {
		j.noteLease(p, &limiter.Demand{Lease: lease}, 0)
	}
	tx.SaveState(p, limiter.EndLease(p.State(), &tx.now, lease, tx.work.spare[:0]))
	return true
}

func (j *journal) noteLease(p *StateRef, d *limiter.Demand, end limiter.Deadline) {
	var buf [limiter.DemandSize]byte
	j.pending = appendState(j.pending, end, p.Identity, d.Append(buf[:0]))
}

func (tx *Tx) patchStates(db int, key *Key, patch []byte) {
	p := &tx.work.loose
	for entry := range statesIn(patch) {
		l, _, body, _ := limiter.ParseIdentity(entry.contents())
		p.Identity = entry.contents()[:len(entry.contents())-len(body)]
		tx.FindState(p, db, key)
		j := tx.willEdit(p)
		if j != nil {
			j.pending = wire.AppendField(j.pending, entry)
		}
		if !l.HoldsLeases() {
			if len(p.stored) == len(entry) {
				body = p.State().Body
				copy(p.stored.contents(), entry.contents())
			}
			tx.SaveState(p, limiter.State{Deadline: entry.deadline(), Body: body})
			continue
		}
		demand := limiter.ParseDemand(body)
		l.Period = entry.deadline().Left(&tx.now)
		if l.Period > 0 {
			tx.SaveState(p, l.Charge(p.State(), &tx.now, &demand, tx.work.spare[:0]))
		} else if limiter.Holds(p.State(), &tx.now, demand.Lease) {
			tx.SaveState(p, limiter.EndLease(p.State(), &tx.now, demand.Lease, tx.work.spare[:0]))
		}
	}
}
