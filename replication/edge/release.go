package edge

import (
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// leaseName names a lease on all the limits of its key.
type leaseName struct {
	db      int
	key, id string
}

func (n leaseName) size() int { return 2*idSize + len(n.key) + len(n.id) }

// release ends a lease as far as the edge knows of it. Unless the upstream has heard of the release, it is told later. The result
// says whether the lease was live. It leaves the estimate out if the upstream has heard, whose own answer is better.
func (e *Edge) release(tx *engine.Tx, r *decide.Request, upstreamHeard bool) (released bool) {
	key := &r.Keys[0]
	id := r.Terms[0].ID
	lease := limiter.NewLeaseID(id)
	sh := &e.shards[key.Shard()]
	now := tx.Clocks()
	var estimated decide.Decision
	_ = e.Decider.DecideIn(tx, r, &estimated) // the store has only limits
	wasUnreported := false
	upstreamKnows := estimated.Allowed
	for _, u := range sh.usage[key.Hash()] {
		u.expire(now)
		if u.isOn(r.DB, key) && u.limit.HoldsLeases() && limiter.Holds(u.state, now, lease) {
			known, noted := u.leases[string(id)]
			wasUnreported = true
			upstreamKnows = upstreamKnows || known || !noted
			u.state = limiter.EndLease(u.state, now, lease, nil)
			u.dropLease(string(id))
			e.recount(u)
		}
	}
	// A lease that began and ended without the upstream needs no word. One that the edge has never seen may be another edge's, or
	// was denied. Those get little room, since a lease ends by itself.
	name := leaseName{r.DB, string(key.Name), string(id)}
	roomForStray := int64(len(sh.releases)*name.size()*engine.ShardCount) < e.Store.MaxMemory()/20
	mustTell := upstreamKnows
	if !wasUnreported {
		mustTell = !upstreamHeard && (upstreamKnows || roomForStray)
	}
	if mustTell {
		e.keepRelease(key.Shard(), name)
	}
	return wasUnreported || estimated.Allowed && !upstreamHeard
}

func (e *Edge) keepRelease(shard int, name leaseName) {
	sh := &e.shards[shard]
	if sh.releases[name] {
		return
	}
	if sh.releases == nil {
		sh.releases = map[leaseName]bool{}
	}
	sh.releases[name] = true
	e.count(name.size())
	e.unreported.Add(1)
	e.startResync(shard)
}
