package engine

import (
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
)

const (
	// heavyWrite is the size from which a write is refused if there is no memory to ship it.
	heavyWrite = 1 << 10
	// markWeight is what a changed record costs on its way, beyond its key and value.
	markWeight = 64
	// weightStep is how much a shard gathers before it tells the budget.
	weightStep = 16 << 10
	// A value that is shipped whole exists shippedCopies times more for a moment. That matters from bulkyValue on.
	shippedCopies, bulkyValue = 5, 256 << 10
)

// shortage is an ErrOutOfMemory that does not come from the cap.
type shortage string

func (s shortage) Error() string { return budget.ErrSpent.Error() + string(s) }
func (shortage) Unwrap() error   { return ErrOutOfMemory }

const (
	errChangesPileUp  shortage = ", while earlier writes wait for the disk or a replica"
	errTooLargeToShip shortage = " to let so large a value grow, since it has to be copied whole at times"
)

// feedLoad charges the budget for changes from when they are made until every follower has them, since a round is a
// second copy of their values.
type feedLoad struct {
	budget    *budget.Budget
	congested *atomic.Bool
	// charging guards charged, which is all that changes have of the budget.
	charging sync.Mutex
	charged  int64
	// open is the charge for the present epoch.
	open atomic.Int64
	// queued is the charge for the rounds that wait. The feed's mutex guards it.
	queued int
	piling chan struct{}
}

func (s *Store) startWeighing() {
	s.feed.load.budget, s.feed.load.congested, s.feed.load.piling = s.budget, &s.memory.congested, make(chan struct{}, 1)
	for i := range s.shards {
		s.shards[i].feed.load = &s.feed.load
	}
}

// Piling tells one follower that changes take so much memory that it should fetch them now.
func (s *Store) Piling() <-chan struct{} { return s.feed.load.piling }

// isHeavy says whether a charge is worth a round before its time.
func (l *feedLoad) isHeavy(charge int64) bool { return charge > l.budget.Allowance()/4 }

// charge changes what the budget holds for changes, and says whether that is heavy.
func (l *feedLoad) charge(bytes int) (heavy bool) {
	l.charging.Lock()
	defer l.charging.Unlock()
	l.budget.Add(budget.Work, bytes)
	l.charged += int64(bytes)
	heavy = l.isHeavy(l.charged)
	if congested := heavy && l.budget.Room(budget.Work) < 0; congested != l.congested.Load() {
		l.congested.Store(congested)
	}
	return heavy
}

// canCopy says whether there is memory for that many copies of a value.
func (s *Store) canCopy(size, copies int) bool {
	return size < bulkyValue || int64(copies*size) <= s.budget.Room(budget.Work)
}

// canShip says whether the large collections among keys could be shipped whole.
func (tx *Tx) canShip(db int, keys []Key) bool {
	for i := range keys {
		if sh := &tx.store.shards[keys[i].shard()]; sh.feed.mark != 0 && len(sh.boxes[db].slots) > 0 {
			if it := tx.Open(db, &keys[i]); it.Large != nil && !tx.store.canCopy(it.Large.PackedSize(), shippedCopies) {
				return false
			}
		}
	}
	return true
}

// canRebuild says whether a state can be rebuilt at twice that size, and then shipped.
func (tx *Tx) canRebuild(sh *shard, size int) bool {
	copies := 2
	if sh.feed.mark != 0 {
		copies = shippedCopies
	}
	return tx.store.canCopy(2*size, copies)
}

// hasRoomForOverride says whether overrides of that size can gain one. They are copied whole for a new replica, and when their
// policy is deleted.
func (s *Store) hasRoomForOverride(size int) bool {
	s.feed.notesMu.Lock()
	followed := s.feed.followed
	s.feed.notesMu.Unlock()
	return s.memory.roomForNewKey() && (!followed || s.canCopy(size, shippedCopies))
}

// weigh notes bytes that the next round will carry.
func (f *shardFeed) weigh(bytes int) {
	f.weight += 2 * bytes
	if f.weight >= weightStep {
		f.passWeightOn()
	}
}

func (f *shardFeed) passWeightOn() {
	l := f.load
	if f.mark != 0 {
		l.open.Add(int64(f.weight))
		if l.charge(f.weight) {
			select {
			case l.piling <- struct{}{}:
			default:
			}
		}
	}
	f.weight = 0
}

// weighRounds brings the charge for the rounds that wait up to date. Followers share them.
func (f *feed) weighRounds() {
	most := 0
	for _, follower := range f.followers {
		most = max(most, 2*follower.backlog)
	}
	f.load.charge(most - f.load.queued)
	f.load.queued = most
}
