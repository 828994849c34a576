package engine

import (
	"slices"
	"sync"

	"limitd/engine/budget"
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// feed turns the shards' marks into rounds, and queues them for each follower.
//
// A cut locks all shards just long enough to start a new epoch. The old epoch's records are then
// collected a few at a time, while calls go on. A write to one that is not collected yet ships it
// first. So a round holds no chain by halves, and a hot key is in it once.
type feed struct {
	// mu is held from a cut until its round is queued. Take it before any shard.
	mu        sync.Mutex
	followers []*Follower
	// spare keeps each shard's last list of marks for reuse.
	spare [ShardCount][]byte
	// lastSize predicts how much each shard ships.
	lastSize [ShardCount]int
	lastCut  limiter.Micros
	load     feedLoad

	// notes is the present epoch's changes to catalogs.
	notesMu sync.Mutex
	notes   Changes
	// followed says that there has ever been a follower. It changes under both mutexes.
	followed bool
}

// minBacklog is the least that may wait for a follower, however low the memory cap.
const minBacklog = 16 << 20

// largePart is about the most that a shard ships in one buffer, and keeps for its next marks. One hash tag can bring a whole round
// to one shard, and a buffer that large takes several times its size to grow.
const largePart = 512 << 10

// maxBacklog is small beside the memory cap, and stops where a copy of everything would be cheaper.
func (s *Store) maxBacklog() int {
	return int(max(minBacklog, min(s.MaxMemory()/16, 2*s.UsedMemory())))
}

// note adds a change that belongs to no shard to the present epoch.
func (f *feed) note(op Op, sp space, key, value []byte) {
	f.notesMu.Lock()
	defer f.notesMu.Unlock()
	if f.followed {
		f.notes = f.notes.with(op, sp, 0, key, value)
	}
}

// Follower is one consumer's place in the change feed. One goroutine may use it.
type Follower struct {
	store *Store
	// These are guarded by the feed's mutex.
	rounds  []*Round
	backlog int
	lost    bool
	askedAt limiter.Micros
}

// Follow returns a follower of all changes from now on.
func (s *Store) Follow() *Follower {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if !s.feed.followed {
		s.exclusively(func() {
			for i := range s.shards {
				s.shards[i].feed.mark, s.shards[i].feed.newRecord = evenMark, unshipped
			}
			s.feed.notesMu.Lock()
			defer s.feed.notesMu.Unlock()
			s.feed.followed = true
		})
	}
	f := &Follower{store: s, askedAt: s.Now().Mono}
	s.feed.followers = append(s.feed.followers, f)
	return f
}

// Next makes a cut, and returns the rounds that are not yet Done, up to that one.
//
// If too much has piled up, earlier rounds are dropped and lost is true, once. The follower then
// has to start afresh with a Copy.
func (f *Follower) Next(pause func()) (rounds []*Round, lost bool) {
	f.store.feed.mu.Lock()
	defer f.store.feed.mu.Unlock()
	f.askedAt = f.store.Now().Mono
	f.store.cut(pause)
	lost, f.lost = f.lost, false
	return slices.Clone(f.rounds), lost
}

// Close ends the following.
func (f *Follower) Close() {
	all := &f.store.feed
	all.mu.Lock()
	defer all.mu.Unlock()
	all.followers = slices.DeleteFunc(all.followers, func(other *Follower) bool { return other == f })
	all.weighRounds()
}

// Done drops the rounds that Next returned.
func (f *Follower) Done(rounds []*Round) {
	f.store.feed.mu.Lock()
	defer f.store.feed.mu.Unlock()
	for _, r := range rounds {
		if len(f.rounds) > 0 && f.rounds[0] == r {
			f.rounds[0], f.rounds, f.backlog = nil, f.rounds[1:], f.backlog-r.Size()
		}
	}
	f.store.feed.weighRounds()
}

// isInTheWay says whether f has stalled with a backlog that is about to take the memory that new keys need.
func (f *Follower) isInTheWay(now limiter.Micros) bool {
	const stalledAfter = 500 * limiter.Millisecond
	all := &f.store.feed
	return now-f.askedAt >= stalledAfter && all.load.isHeavy(2*int64(f.backlog)) && all.isShortOfMemory()
}

func (f *feed) isShortOfMemory() bool { return !f.load.isHeavy(f.load.budget.Room(budget.Work)) }

func (f *Follower) dropBacklog() { f.rounds, f.backlog, f.lost = nil, 0, true }

func (f *Follower) queue(r *Round) {
	if f.backlog > f.store.maxBacklog() {
		f.dropBacklog()
	}
	// An empty round says only that time has passed, which the next one says too.
	if last := len(f.rounds) - 1; last >= 0 && len(f.rounds[last].Parts) == 0 {
		f.rounds = f.rounds[:last]
	}
	f.rounds, f.backlog = append(f.rounds, r), f.backlog+r.Size()
}

// cut ends the epoch and queues its round. The caller holds the feed's mutex.
func (s *Store) cut(pause func()) {
	var (
		tx     Tx
		ended  [ShardCount]epoch
		f      = &s.feed
		round  = &Round{}
		buffer [ShardCount]Changes
	)
	for i, size := range f.lastSize {
		buffer[i] = make(Changes, 0, size+size/8)
	}
	s.Begin(&tx, AllShards, s.Now())
	round.At, f.lastCut = tx.Now(), tx.now.Mono
	weight := f.load.open.Swap(0)
	for i := range s.shards {
		sf := &s.shards[i].feed
		sf.uncollected = sf.open.marked
		ended[i], sf.open, sf.mark, sf.shipped = sf.open, epoch{marked: f.spare[i]}, sf.mark^bothMarks, buffer[i]
	}
	f.notesMu.Lock()
	round.add(f.notes)
	f.notes = nil
	f.notesMu.Unlock()
	tx.End()

	var ahead table.Lookahead
	for i := range s.shards {
		sh, marked := &s.shards[i], ended[i].marked
		round.add(ended[i].removals)
		for rest := marked; len(rest) > 0; pause() {
			rest = sh.collect(rest, &ahead, round)
		}
		sh.mu.Lock()
		round.add(sh.feed.shipped)
		f.lastSize[i], sh.feed.shipped, sh.feed.uncollected = min(len(sh.feed.shipped), largePart), nil, nil
		sh.mu.Unlock()
		f.spare[i] = nil
		if len(marked) >= cap(marked)/4 && cap(marked) <= largePart {
			f.spare[i] = marked[:0]
		}
	}
	for _, follower := range f.followers {
		follower.queue(round)
	}
	f.weighRounds()
	f.load.charge(-int(weight))
}

// collect ships the first few of the marked records, unless a write has, and returns the others.
func (sh *shard) collect(marked []byte, ahead *table.Lookahead, round *Round) (rest []byte) {
	var batch [64]markedKey
	n := 0
	for ; n < len(batch) && len(marked) > 0; n++ {
		marked = batch[n].cutFrom(marked)
		ahead.Add(sh.tables[batch[n].space].Load(), batch[n].hash)
	}
	ahead.Load()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for i := range n {
		if len(sh.feed.shipped) >= largePart {
			round.add(sh.feed.shipped)
			sh.feed.shipped = make(Changes, 0, largePart+largePart/8)
		}
		sh.collectOne(&batch[i])
	}
	return marked
}

func (sh *shard) collectOne(m *markedKey) {
	if e := sh.tables[m.space].Load().Find(m.hash, m.Name); e.Record != nil {
		sh.shipIfCut(m.space, m.slot, e.Record)
	}
}

// clearSpace removes all records of a space from shards that tx holds.
func (tx *Tx) clearSpace(sp space, shards ShardSet) {
	tx.wrote = true
	tx.store.startEpochs(shards)
	for i := range shards.All() {
		sh := &tx.store.shards[i]
		if sh.tables[sp].Load() == nil {
			continue
		}
		// A round that is being collected still needs its records.
		for len(sh.feed.uncollected) > 0 {
			var m markedKey
			sh.feed.uncollected = m.cutFrom(sh.feed.uncollected)
			sh.collectOne(&m)
		}
		sh.clear(sp, &tx.store.memory)
		if sh.feed.mark != 0 {
			sh.feed.open.removals = sh.feed.open.removals.with(OpClear, sp, uint16(i*SlotsPerShard), nil)
		}
	}
}

// relieve makes a cut if marks have piled up because no follower asks for one, and drops the backlogs that are in the way.
func (s *Store) relieve(pause func()) {
	if !s.feed.mu.TryLock() {
		return
	}
	defer s.feed.mu.Unlock()
	waiting := 0
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		waiting += len(sh.feed.open.marked) + len(sh.feed.open.removals)
		sh.mu.Unlock()
	}
	now := s.Now().Mono
	neglected := now-s.feed.lastCut > 2*limiter.Second || s.feed.isShortOfMemory()
	if waiting > s.maxBacklog() || neglected && s.feed.load.isHeavy(s.feed.load.open.Load()) {
		s.cut(pause)
	}
	for _, follower := range s.feed.followers {
		if follower.isInTheWay(now) {
			follower.dropBacklog()
		}
	}
	s.feed.weighRounds() // other uses may have made room too
}
