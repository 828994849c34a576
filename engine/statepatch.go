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
func (tx *Tx) willEdit(p *statePlace) *journal {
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

// charge is l.Charge on the state at p, whose result the caller must save.
func (tx *Tx) charge(p *statePlace, l *limiter.Limit, d *limiter.Demand) limiter.State {
	j := tx.willEdit(p)
	next := l.Charge(p.state(), &tx.now, d, tx.work.spare[:0])
	if j != nil && l.Algorithm == limiter.Concurrency {
		j.noteLease(p, d, limiter.MonoDeadline(tx.now.Mono+l.Period))
	} else if j != nil {
		j.pending = appendState(j.pending, next.Deadline, p.identity, next.Body)
	}
	return next
}

func (j *journal) noteLease(p *statePlace, d *limiter.Demand, end limiter.Deadline) {
	var buf [limiter.DemandSize]byte
	j.pending = appendState(j.pending, end, p.identity, d.Append(buf[:0]))
}

func (tx *Tx) patchStates(db int, key *Key, patch []byte) {
	p := &tx.work.loose
	for len(patch) > 0 {
		var entry storedState
		entry, patch = cutState(patch)
		l, _, body, _ := limiter.ParseIdentity(entry.contents())
		p.identity = entry.contents()[:len(entry.contents())-len(body)]
		tx.locateState(p, db, key)
		j := tx.willEdit(p)
		if j != nil {
			j.pending = wire.AppendField(j.pending, entry)
		}
		if l.Algorithm != limiter.Concurrency {
			if len(p.stored) == len(entry) {
				body = p.state().Body
				copy(p.stored.contents(), entry.contents())
			}
			tx.saveState(p, limiter.State{Deadline: entry.deadline(), Body: body})
			continue
		}
		demand := limiter.ParseDemand(body)
		l.Period = entry.deadline().Left(&tx.now)
		if l.Period > 0 {
			tx.saveState(p, l.Charge(p.state(), &tx.now, &demand, tx.work.spare[:0]))
		} else if limiter.Holds(p.state(), &tx.now, demand.Lease) {
			tx.saveState(p, limiter.EndLease(p.state(), &tx.now, demand.Lease, tx.work.spare[:0]))
		}
	}
}
