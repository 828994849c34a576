package edge

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

// An outage goes like this:
//
//  1. A batch gets no answer in time (exchange), which disconnects its shards. Or the whole session is lost (lose), which
//     disconnects them all. Each such shard gets a goroutine that runs resync.
//  2. The calls that were waiting, and all later ones, go to fallBack.
//  3. keepInTouch dials until it has a session again. resync probes its shard until the upstream answers for it.
//  4. resync sends the shard's reports, waits out the grace period, and connects the shard. It reports what was used meanwhile.
//
// The batch of step 1 may still be answered at any time. What the upstream has charged for it is then taken back (awaitLateAnswers).

// State is how a shard stands with the upstream. In a cluster, that differs from shard to shard.
//
//	Connected ── disconnect ──> Disconnected ── beginResync ──> Resyncing ── finishResync ──> Connected
//	                                 ^────────── disconnect ────────┘
type State uint32

// The states.
const (
	// Connected has the upstream decide.
	Connected State = iota
	// Disconnected follows the fallback, and probes the upstream.
	Disconnected
	// Resyncing still follows the fallback while it reports, and then for a grace period. Until the other edges have reported too,
	// the upstream would give out again what they have used.
	Resyncing
)

const (
	resyncInterval = 50 * time.Millisecond
	// pruneInterval is how often unreported usage that has run out is dropped.
	pruneInterval = 2 * time.Second
	// maxGrace bounds the grace period, which is otherwise as long as the outage was.
	maxGrace = 1500 * limiter.Millisecond
)

// connection is a shard's State. It changes under the shard's lock, and can be read without.
type connection struct {
	current        atomic.Uint32
	disconnectedAt limiter.Micros
	// graceEnd is 0 until the shard has reported.
	graceEnd limiter.Micros
	// resyncRuns says that a goroutine looks after the shard.
	resyncRuns bool
}

func (c *connection) state() State { return State(c.current.Load()) }

// disconnect is for a shard that the upstream has not served.
func (c *connection) disconnect(now limiter.Micros) {
	if c.state() == Connected {
		c.disconnectedAt = now
	}
	c.graceEnd = 0
	c.current.Store(uint32(Disconnected))
}

// beginResync is for a shard that the upstream has answered a probe for.
func (c *connection) beginResync() {
	if c.state() == Disconnected {
		c.current.Store(uint32(Resyncing))
	}
}

// finishResync is for a shard that has reported all its usage so far. It returns how much of the grace period is left.
func (c *connection) finishResync(now limiter.Micros, needsGrace bool) (left limiter.Micros) {
	if c.state() != Resyncing {
		return 0
	}
	if c.graceEnd == 0 {
		c.graceEnd = now + min(now-c.disconnectedAt, maxGrace)
	}
	if needsGrace && now < c.graceEnd {
		return c.graceEnd - now
	}
	c.current.Store(uint32(Connected))
	return 0
}

// IsConnected says whether the upstream decides for all of those shards.
func (e *Edge) IsConnected(shards engine.ShardSet) bool {
	for i := range shards.All() {
		if e.shards[i].state() != Connected {
			return false
		}
	}
	return true
}

// IsUnserved says whether any of those shards belongs to a node of the upstream cluster that does not answer.
func (e *Edge) IsUnserved(shards engine.ShardSet) bool {
	for i := range shards.All() {
		if e.shards[i].state() == Disconnected && e.owners.Load() != nil {
			return true
		}
	}
	return false
}

// disconnectOwners disconnects shards that the upstream has not served. In a cluster it takes all of their nodes' shards with them,
// so that no caller has to wait for each in turn.
func (e *Edge) disconnectOwners(shards engine.ShardSet) {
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
	}
	e.disconnect(shards)
}

// disconnect makes shards go without the upstream until it answers for them again.
func (e *Edge) disconnect(shards engine.ShardSet) {
	for i := range shards.All() {
		if sh := &e.shards[i]; sh.state() != Disconnected {
			tx := new(engine.Tx)
			e.locked(tx, 1<<i, func() {
				sh.disconnect(tx.Now().Mono)
				e.startResync(i)
			})
		}
	}
}

// startResync needs the shard's lock.
func (e *Edge) startResync(shard int) {
	if sh := &e.shards[shard]; !sh.resyncRuns {
		sh.resyncRuns = true
		e.resyncs.Add(1)
		go e.resync(shard)
	}
}

// resync runs until the shard is connected, and has nothing to report.
func (e *Edge) resync(shard int) {
	defer e.changed.Raise()
	defer e.resyncs.Add(-1)
	tx := new(engine.Tx)
	sh := &e.shards[shard]
	var pruned time.Time
	var wait time.Duration
	for done := false; !done && e.sleep(wait); {
		wait = resyncInterval
		s := e.awaitSession(pruneInterval)
		answers := s != nil && e.probe(shard, s)
		if answers {
			e.locked(tx, 1<<shard, sh.beginResync)
			// Late answers go back first. A turn in a queue could not be freed once the report of the same call is behind it.
			e.sendReturns()
		}
		reported := answers && e.reportBacklog(tx, shard, s)
		e.locked(tx, 1<<shard, func() {
			switch {
			case !reported: // the outage goes on
				if sh.state() == Resyncing {
					sh.disconnect(tx.Now().Mono)
				}
				if time.Since(pruned) >= pruneInterval {
					e.prune(tx, sh, false)
					pruned = time.Now()
				}
			case sh.state() != Connected: // all is reported, and the grace period may not be over
				grace := sh.finishResync(tx.Now().Mono, e.Fallback == Local && !e.stopping.Load())
				wait = min(wait, time.Duration(grace)*time.Microsecond)
			default: // calls go to the upstream again, and the last reports have followed
				e.prune(tx, sh, true)
				done = sh.isEmpty()
				sh.resyncRuns = !done
			}
		})
	}
}

// probes has, for each shard, a call that changes nothing: it cancels an empty receipt on a key of that shard.
var probes = sync.OnceValue(func() (calls [engine.ShardCount][]byte) {
	for i, missing := 0, engine.AllShards; missing != 0; i++ {
		key := engine.NewKey([]byte(strconv.Itoa(i)))
		calls[key.Shard()] = remote.AppendOperation(nil, 0, limiter.Peek, limiter.Term{Key: key.Name}, &remote.Cancel{})
		missing &^= key.Shards()
	}
	return calls
})

// probe says whether the upstream decides for a shard in good time.
func (e *Edge) probe(shard int, s *session) bool {
	start := time.Now()
	results, err := e.runAll(s, [][]byte{probes()[shard]})
	return err == nil && !errors.Is(results[0], engine.ErrUnavailable) && time.Since(start) < answerTimeout
}
