package engine

import "limitd/engine/limiter"

// Release ends the lease named id in each of the key's concurrency limits, its policies'
// too, and says whether any was live.
func (tx *Tx) Release(db int, key *Key, id []byte) (released bool, err error) {
	p, w := &tx.work.loose, &tx.work
	it, err := tx.OpenAs(db, key, Limiter)
	if err != nil || it.Type == None {
		return false, err
	}
	// Saving a state can move the others, so their identities are copied out first.
	ends := make([]int, 0, MaxStates)
	w.identities = w.identities[:0]
	for value := it.Value(); len(value) > 0; {
		var s storedState
		s, value = cutState(value)
		if l, _, body, _ := limiter.ParseIdentity(s.contents()); l.Algorithm == limiter.Concurrency && s.deadline().Left(&tx.now) > 0 {
			w.identities = append(w.identities, s.contents()[:len(s.contents())-len(body)]...)
			ends = append(ends, len(w.identities))
		}
	}
	start, lease := 0, limiter.NewLeaseID(id)
	for _, end := range ends {
		p.identity, start = w.identities[start:end], end
		tx.locateState(p, db, key)
		if !limiter.Holds(p.state(), &tx.now, lease) {
			continue
		}
		if j := tx.willEdit(p); j != nil {
			j.noteLease(p, &limiter.Demand{Lease: lease}, 0)
		}
		tx.saveState(p, limiter.EndLease(p.state(), &tx.now, lease, w.spare[:0]))
		released = true
	}
	return released, nil
}
