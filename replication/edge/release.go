package edge

import (
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

// leaseName names a lease on all the limits of its key.
type leaseName struct {
	db      int
	key, id string
}

func (n leaseName) size() int { return 2*idSize + len(n.key) + len(n.id) }

// anyLeases stands in the term of a Release, which is about all of a key's concurrency limits.
var anyLeases = limiter.Limit{Algorithm: limiter.Concurrency, Period: limiter.Second}

// AskRelease makes r stand for the command RELEASE. It needs its keys located.
func AskRelease(r *engine.Request, key, id []byte) {
	r.Terms, r.Action = append(r.Terms[:0], limiter.Term{Key: key, ID: id, Limit: anyLeases}), limiter.Take
	r.Errand = &engine.Errand{Task: engine.Release}
}

func (n leaseName) errand(e *engine.Errand) []byte {
	e.Task = engine.Release
	return remote.AppendErrand(nil, n.db, limiter.Term{Key: []byte(n.key), ID: []byte(n.id), Limit: anyLeases}, e)
}

// release ends a lease as far as the edge knows of it, and says whether it was live. If the upstream is not being told now, it
// is later.
func (e *Edge) release(tx *engine.Tx, r *engine.Request, alone bool) (released bool) {
	key, id, now := &r.Keys[0], r.Terms[0].ID, tx.Clocks()
	sh, lease := &e.shards[key.Shard()], limiter.NewLeaseID(id)
	released, _ = tx.Release(r.DB, key, id) // the store has only limits
	inDebt, known := false, released
	for _, d := range sh.debts[key.Hash()] {
		d.expire(now)
		if d.isOn(r.DB, key) && d.isLeases() && limiter.Holds(d.state, now, lease) {
			reported, noted := d.taken[string(id)]
			inDebt, known = true, known || reported || !noted
			d.state = limiter.EndLease(d.state, now, lease, nil)
			d.dropLease(string(id))
			e.recount(d)
		}
	}
	// A lease that began and ended without the upstream needs no word. One that the edge has never seen may be another edge's, or
	// was denied. Those get little room, since a lease ends by itself.
	name := leaseName{r.DB, string(key.Name), string(id)}
	roomForStray := int64(len(sh.releases)*name.size()*engine.ShardCount) < e.Store.MaxMemory()/20
	if inDebt && known || alone && !inDebt && (known || roomForStray) {
		e.oweRelease(key.Shard(), name)
	}
	return released || inDebt
}

func (e *Edge) oweRelease(shard int, name leaseName) {
	sh := &e.shards[shard]
	if sh.releases[name] {
		return
	}
	if sh.releases == nil {
		sh.releases = map[leaseName]bool{}
	}
	sh.releases[name] = true
	e.count(name.size())
	e.debts.Add(1)
	e.startMending(shard)
}

// takeLateLease deals with a lease that the upstream has granted after the edge decided. Unless its caller holds it by the edge's
// word, nobody would release it.
func (e *Edge) takeLateLease(tx *engine.Tx, k *stake) {
	state, now := tx.State(&k.StateName), tx.Clocks()
	d := e.shards[k.Key.Shard()].debts.find(&k.StateName)
	if d != nil {
		d.expire(now)
		state = d.state
	}
	if !limiter.Holds(state, now, k.demand.Lease) {
		e.oweRelease(k.Key.Shard(), leaseName{k.DB, string(k.Key.Name), k.id})
	} else if d != nil {
		if _, noted := d.taken[k.id]; noted {
			d.taken[k.id] = true
		}
	}
}
