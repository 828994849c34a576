package respserver

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minCrowd is how many connections the server has for each loop. Fewer are quicker on their own.
	minCrowd = 4
	// A batch that takes slowBatch would hold up the others in a loop. Its connection then stays out for
	// one quick batch for each slowShare that it took, so that the loop's waits are a small part of its time.
	slowBatch = 200 * time.Microsecond
	slowShare = 5 * time.Microsecond
	// A connection joins a loop after minProbation quick batches at least, and maxProbation at most.
	minProbation, maxProbation = 8, 2000
	// maxCredit is how many quick batches count ahead, since on a busy machine any batch can be made to wait.
	maxCredit = 1000
	// stallPause is how long no connection joins after a loop has stalled, since the cause may last.
	stallPause = time.Second
)

// loops is a server's loops, of which there is at most one for each processor.
type loops struct {
	// These are minCrowd, minProbation and stallCheck, except in tests.
	crowd, minProbation int
	stallCheck          time.Duration
	// now is a monotonic clock.
	now         func() time.Duration
	pausedUntil atomic.Int64

	mu  sync.Mutex
	all []*loop
}

func newLoops() *loops {
	start := time.Now()
	return &loops{crowd: minCrowd, minProbation: minProbation, stallCheck: stallCheck, now: func() time.Duration { return time.Since(start) }}
}

func (ls *loops) pause() { ls.pausedUntil.Store(int64(ls.now() + stallPause)) }

// smallest returns the loop for a new member, or nil if there is to be none.
func (ls *loops) smallest(connections int) (smallest *loop) {
	if connections < ls.crowd || int64(ls.now()) < ls.pausedUntil.Load() {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	open := ls.all[:0]
	least := 0
	for _, l := range ls.all {
		if members, isOpen := l.size(); isOpen {
			open = append(open, l)
			if smallest == nil || members < least {
				smallest, least = l, members
			}
		}
	}
	clear(ls.all[len(open):])
	ls.all = open
	if len(open) < min(runtime.GOMAXPROCS(0), connections/ls.crowd) {
		if l, err := startLoop(ls); err == nil {
			ls.all = append(ls.all, l)
			return l
		}
	}
	return smallest
}

// noteBatch counts a batch towards the connection's probation, or against it.
func (c *conn) noteBatch(took time.Duration) {
	if took >= slowBatch {
		c.probation = min(c.probation+int(min(took/slowShare, maxCredit+maxProbation)), maxProbation)
	} else if c.probation > -maxCredit {
		c.probation--
	}
}

func (c *conn) startProbation() { c.probation = max(c.probation, c.server.loops.minProbation) }

// suitsLoop says whether a loop can serve the connection: it is quick, it has no TLS or deadline, and nothing else writes to it.
func (c *conn) suitsLoop() bool {
	return c.probation <= 0 && c.direct != nil && c.secure == nil && len(c.partial) == 0 && c.session.OnlyAnswers() &&
		c.notified.Load() == 0 && !c.out.backedUp.Load() && !c.stopping.Load()
}

// stayInLoop has a loop serve the connection for as long as it will, and finishes what that leaves. The caller keeps the socket open.
func (c *conn) stayInLoop() (joined bool, err error) {
	defer c.startProbation()
	l := c.server.loops.smallest(int(c.server.count.Load()))
	if l == nil {
		return false, nil
	}
	m := l.join(c)
	if m == nil {
		return false, nil
	}
	<-m.left
	if m.err != nil {
		return true, m.err
	}
	w := workspaces.Get().(*workspace)
	w.batch.Out.Buf = append(w.batch.Out.Buf, m.unsent...)
	rest, err := c.answer(w, m.unanswered, false)
	w.release()
	if err != nil {
		return true, err
	}
	return true, c.keepPartial(rest, false)
}

// leaveLoop gets the connection back from its loop, if it is in one. That is rare enough to end the loop for.
func (c *conn) leaveLoop() {
	if l := c.loop.Load(); l != nil {
		l.end()
	}
}
