package edge

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

const (
	mendInterval = 50 * time.Millisecond
	// pruneInterval is how often an outage's debts are gone through for those that time has paid.
	pruneInterval = 2 * time.Second
	// maxGrace bounds the time that an edge keeps to its shares after the upstream's return. Until the other edges have reported
	// too, the upstream would give out again what they have used.
	maxGrace = 1500 * limiter.Millisecond
)

// suspect darkens shards that the upstream has not served. In a cluster it takes all of their nodes' with them, so that no caller has
// to wait for each in turn.
func (e *Edge) suspect(shards engine.ShardSet) {
	if owners := e.owners.Load(); owners != nil && shards != 0 {
		var failing [256]bool
		for i := range shards.All() {
			failing[owners[i]] = true
		}
		for i, owner := range owners {
			if failing[owner] {
				shards |= 1 << i
			}
		}
		e.unserved.Or(uint64(shards))
	}
	e.darken(shards)
}

// IsUnserved says whether any of those shards belongs to a node of the upstream cluster that does not answer.
func (e *Edge) IsUnserved(shards engine.ShardSet) bool {
	return engine.ShardSet(e.unserved.Load()&e.dark.Load())&shards != 0
}

// darken makes shards go without the upstream until it answers for them again.
func (e *Edge) darken(shards engine.ShardSet) {
	shards &^= engine.ShardSet(e.dark.Load())
	if shards == 0 {
		return
	}
	tx := new(engine.Tx)
	for i := range shards.All() {
		e.locked(tx, 1<<i, func() {
			if e.dark.Or(1<<i)&(1<<i) == 0 {
				e.shards[i].darkSince = tx.Clocks().Mono
			}
			e.startMending(i)
		})
	}
}

// startMending needs the shard's lock.
func (e *Edge) startMending(shard int) {
	if e.mending.Or(1<<shard)&(1<<shard) == 0 {
		go e.mend(shard)
	}
}

// mend runs until the shard has the upstream, and nothing to report.
func (e *Edge) mend(shard int) {
	tx, sh := new(engine.Tx), &e.shards[shard]
	var graceEnd limiter.Micros
	var pruned time.Time
	for done, wait := false, time.Duration(0); !done && e.sleep(wait); {
		s := e.awaitSession(pruneInterval)
		now := e.Store.Now().Mono
		wait = mendInterval
		if s == nil || !e.answersFor(shard, s) || !e.report(tx, shard, s) {
			graceEnd = 0
			if time.Since(pruned) >= pruneInterval {
				e.locked(tx, 1<<shard, func() { e.dropDebts(tx, sh, false) })
				pruned = time.Now()
			}
			continue
		}
		e.locked(tx, 1<<shard, func() {
			if !e.IsDark(1 << shard) {
				e.dropDebts(tx, sh, true)
				done = len(sh.debts)+len(sh.releases) == 0
				if done {
					sh.releases, sh.unconfirmed = nil, nil
					e.mending.And(^(1 << shard))
				}
				return
			}
			if graceEnd == 0 {
				graceEnd = now + min(now-sh.darkSince, maxGrace)
			}
			e.unserved.And(^(1 << shard))
			wait = min(wait, time.Duration(graceEnd-now)*time.Microsecond)
			if tx.Clocks().Mono >= graceEnd || e.Fallback != Local || e.stopping.Load() {
				e.dark.And(^(1 << shard))
				graceEnd, wait = 0, 0
			}
		})
	}
	e.changed.Raise()
}

// probes has, for each shard, an errand that changes nothing.
var probes = sync.OnceValue(func() (errands [engine.ShardCount][]byte) {
	for i, missing := 0, engine.AllShards; missing != 0; i++ {
		key := engine.NewKey([]byte(strconv.Itoa(i)))
		errands[key.Shard()] = remote.AppendErrand(nil, 0, limiter.Term{Key: key.Name, Limit: anyLeases}, &engine.Errand{Task: engine.Borrow})
		missing &^= key.Shards()
	}
	return errands
})

// answersFor says whether the upstream decides for a shard in good time. In a cluster, that differs from shard to shard.
func (e *Edge) answersFor(shard int, s *session) bool {
	start := time.Now()
	results, err := e.runErrands(s, [][]byte{probes()[shard]})
	return err == nil && !errors.Is(results[0], engine.ErrUnavailable) && time.Since(start) < patience
}
