package edge

import (
	"slices"
	"sync"
	"time"

	"limitd/engine"
	"limitd/replication/remote"
)

const (
	tendInterval = 100 * time.Millisecond
	// maxErrands bounds the returns or reports in one message.
	maxErrands = 256
)

// returns is the errands that give unused units back. Each is sent at most once, since a lost one only makes a limit stricter.
type returns struct {
	mu      sync.Mutex
	waiting [][]byte
	// turn lets a stop wait for those that are on their way.
	turn turn
}

func (r *returns) add(errand []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, errand)
}

func (s *subject) errand(e *engine.Errand) []byte {
	return remote.AppendErrand(nil, s.DB, s.term(0), e)
}

// takeHeld empties the account, and returns the errand that gives its units back.
func (a *account) takeHeld() []byte {
	errand := a.errand(&engine.Errand{Task: engine.GiveBack, Units: a.held, ChargedAt: a.chargedAt, Tenure: a.tenure})
	a.used, a.held = a.used-a.held, 0
	return errand
}

func (e *Edge) giveBack(a *account) {
	if a.held > 0 {
		e.returns.add(a.takeHeld())
	}
}

func (e *Edge) tend() {
	for e.sleep(tendInterval) {
		e.sweepAccounts()
		e.sendReturns()
	}
}

func (e *Edge) sendReturns() {
	r := &e.returns
	r.turn.take()
	defer r.turn.end()
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	r.mu.Unlock()
	for len(waiting) > 0 {
		s, n := e.session.Load(), min(len(waiting), maxErrands)
		if s == nil {
			break
		}
		_, _ = e.runErrands(s, waiting[:n]) // nothing is to be done about a failure
		waiting = waiting[n:]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = slices.Concat(waiting, r.waiting)
}
