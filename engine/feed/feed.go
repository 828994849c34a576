// Package feed is the change feed, by which snapshots, replicas and moving slots follow a store, each at its own pace.
//
// A write marks its record. When a follower asks for news, the store makes a checkpoint and collects the marked records into
// a Batch, which is queued for every follower. So a hot key is in a batch once. Changes count against the memory budget from
// when they are made until the last follower has them, and a follower that falls too far behind has to start from a new copy.
package feed

import (
	"slices"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/engine/limiter"
)

// Source is the store that a feed follows.
type Source interface {
	// StartMarking has writes mark their records from now on.
	StartMarking()
	// Checkpoint adds the marked records to a batch, and calls pause between its steps. It calls frozen first, with all shards
	// locked and the batch's time set.
	Checkpoint(batch *Batch, frozen, pause func())
	// MarkedBytes returns the memory that the marks take.
	MarkedBytes() int
	// MaxBacklog returns how many bytes may wait for one follower.
	MaxBacklog() int
	Mono() limiter.Micros
}

// Feed is safe for concurrent use.
type Feed struct {
	source Source
	load

	// mu is held from a checkpoint until its batch is queued. It comes before any shard's lock.
	mu             sync.Mutex
	followers      []*Follower
	lastCheckpoint limiter.Micros

	// notesMu may be taken under any lock. It guards the changes to catalogs since the last checkpoint.
	notesMu sync.Mutex
	notes   Changes
	// followed says that there has ever been a follower.
	followed atomic.Bool
}

// New returns a feed without followers. It sets congested while changes take all memory that can be spared.
func New(source Source, b *budget.Budget, congested *atomic.Bool) *Feed {
	return &Feed{source: source, load: load{budget: b, congested: congested, piling: make(chan struct{}, 1)}}
}

// Followed says whether there has ever been a follower.
func (f *Feed) Followed() bool { return f.followed.Load() }

// Note adds a change that belongs to no shard to the next batch.
func (f *Feed) Note(op Op, space uint8, key, value []byte) {
	f.notesMu.Lock()
	defer f.notesMu.Unlock()
	if f.Followed() {
		f.notes = f.notes.With(op, space, 0, key, value)
	}
}

// Follow returns a follower of all changes from now on.
func (f *Feed) Follow() *Follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.followed.Swap(true) {
		f.source.StartMarking()
	}
	follower := &Follower{feed: f, askedAt: f.source.Mono()}
	f.followers = append(f.followers, follower)
	return follower
}

// checkpoint queues a new batch for every follower. The caller holds mu.
func (f *Feed) checkpoint(pause func()) {
	batch := new(Batch)
	var weight int64
	f.source.Checkpoint(batch, func() {
		weight = f.unbatched.Swap(0)
		f.notesMu.Lock()
		defer f.notesMu.Unlock()
		batch.Add(f.notes)
		f.notes = nil
	}, pause)
	f.lastCheckpoint = batch.Mono
	for _, follower := range f.followers {
		follower.queue(batch)
	}
	f.weighBacklogs()
	f.charge(-int(weight))
}

// Relieve makes a checkpoint if marks have piled up because no follower asks for one. It drops the backlogs of stalled
// followers that are about to take the memory which new keys need.
func (f *Feed) Relieve(pause func()) {
	const neglectedAfter, stalledAfter = 2 * limiter.Second, 500 * limiter.Millisecond
	if !f.mu.TryLock() {
		return
	}
	defer f.mu.Unlock()
	now := f.source.Mono()
	neglected := now-f.lastCheckpoint > neglectedAfter || f.isShortOfMemory()
	if f.source.MarkedBytes() > f.source.MaxBacklog() || neglected && f.isHeavy(f.unbatched.Load()) {
		f.checkpoint(pause)
	}
	for _, follower := range f.followers {
		if now-follower.askedAt >= stalledAfter && f.isHeavy(2*int64(follower.backlog)) && f.isShortOfMemory() {
			follower.dropBacklog()
		}
	}
	f.weighBacklogs() // other uses may have made room too
}

// weighBacklogs brings the charge for the batches that wait up to date. Followers share them. The caller holds mu.
func (f *Feed) weighBacklogs() {
	most := 0
	for _, follower := range f.followers {
		most = max(most, 2*follower.backlog)
	}
	f.charge(most - f.queued)
	f.queued = most
}

// Follower is one consumer's place in the feed. One goroutine may use it.
type Follower struct {
	feed *Feed
	// These are guarded by the feed's mutex.
	batches []*Batch
	backlog int
	lost    bool
	askedAt limiter.Micros
}

// Next makes a checkpoint, and returns the batches that are not yet Done, up to that one.
//
// If too much has piled up, earlier batches are dropped and lost is true, once. The follower then has to start from a new copy.
func (f *Follower) Next(pause func()) (batches []*Batch, lost bool) {
	f.feed.mu.Lock()
	defer f.feed.mu.Unlock()
	f.askedAt = f.feed.source.Mono()
	f.feed.checkpoint(pause)
	lost = f.lost
	f.lost = false
	return slices.Clone(f.batches), lost
}

// Done drops the batches that Next returned.
func (f *Follower) Done(batches []*Batch) {
	f.feed.mu.Lock()
	defer f.feed.mu.Unlock()
	for _, b := range batches {
		if len(f.batches) > 0 && f.batches[0] == b {
			f.batches[0] = nil
			f.batches = f.batches[1:]
			f.backlog -= b.Size()
		}
	}
	f.feed.weighBacklogs()
}

// Close ends the following.
func (f *Follower) Close() {
	f.feed.mu.Lock()
	defer f.feed.mu.Unlock()
	f.feed.followers = slices.DeleteFunc(f.feed.followers, func(other *Follower) bool { return other == f })
	f.feed.weighBacklogs()
}

func (f *Follower) dropBacklog() {
	f.batches = nil
	f.backlog = 0
	f.lost = true
}

func (f *Follower) queue(b *Batch) {
	if f.backlog > f.feed.source.MaxBacklog() {
		f.dropBacklog()
	}
	// An empty batch says only that time has passed, which the next one says too.
	if last := len(f.batches) - 1; last >= 0 && len(f.batches[last].Parts) == 0 {
		f.batches = f.batches[:last]
	}
	f.batches = append(f.batches, b)
	f.backlog += b.Size()
}
