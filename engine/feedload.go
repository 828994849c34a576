package engine

import (
	"fmt"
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
)

var errChangesPileUp = fmt.Errorf("%w, while earlier writes wait for the disk or a replica", budget.ErrSpent)

// feedLoad charges the budget for changes from when they are made until every follower has them, since a round is a
// second copy of their values.
type feedLoad struct {
	budget *budget.Budget
	// open is the charge for the present epoch.
	open atomic.Int64
	// queued is the charge for the rounds that wait. The feed's mutex guards it.
	queued int
	piling chan struct{}
}

func (s *Store) startWeighing() {
	s.feed.load.budget, s.feed.load.piling = s.budget, make(chan struct{}, 1)
	for i := range s.shards {
		s.shards[i].feed.load = &s.feed.load
	}
}

// Piling tells one follower that changes take so much memory that it should fetch them now.
func (s *Store) Piling() <-chan struct{} { return s.feed.load.piling }

// isHeavy says whether a charge is worth a round before its time.
func (l *feedLoad) isHeavy(charge int64) bool { return charge > l.budget.Allowance()/4 }

func (l *feedLoad) isTooHigh(bytes int) bool {
	held := l.budget.Held(budget.Changes)
	return l.isHeavy(held) && !l.budget.Fits(budget.Changes, 2*bytes)
}

// weigh notes bytes that the next round will carry.
func (f *shardFeed) weigh(bytes int) {
	if f.weight += 2 * bytes; f.weight >= weightStep {
		f.passWeightOn()
	}
}

func (f *shardFeed) passWeightOn() {
	l := f.load
	if f.mark != 0 {
		l.open.Add(int64(f.weight))
		if l.budget.Add(budget.Changes, f.weight); l.isHeavy(l.budget.Held(budget.Changes)) {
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
	f.load.budget.Add(budget.Changes, most-f.load.queued)
	f.load.queued = most
}
