package feed

import (
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
)

// load charges the budget for changes until every follower has them, since a batch is a second copy of their values.
type load struct {
	budget    *budget.Budget
	congested *atomic.Bool
	// charging guards charged, which is all that the budget holds for changes.
	charging sync.Mutex
	charged  int64
	// unbatched is the charge for the changes since the last checkpoint.
	unbatched atomic.Int64
	// queued is the charge for the batches that wait. The feed's mutex guards it.
	queued int
	piling chan struct{}
}

// Piling tells one follower that changes take so much memory that it should fetch them now.
func (l *load) Piling() <-chan struct{} { return l.piling }

// Weigh notes bytes that the next batch will take. The caller may hold shards.
func (l *load) Weigh(bytes int) {
	l.unbatched.Add(int64(bytes))
	if l.charge(bytes) {
		select {
		case l.piling <- struct{}{}:
		default:
		}
	}
}

func (l *load) isShortOfMemory() bool { return !l.isHeavy(l.budget.Room(budget.Work)) }

// isHeavy says whether a charge is worth a checkpoint before its time.
func (l *load) isHeavy(charge int64) bool { return charge > l.budget.Allowance()/4 }

// charge changes what the budget holds for changes, and says whether that is heavy.
func (l *load) charge(bytes int) (heavy bool) {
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
