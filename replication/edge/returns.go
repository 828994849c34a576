package edge

import (
	"sync"
	"time"
)

const (
	returnInterval = 100 * time.Millisecond
	// maxCallsInMessage bounds the returns or reports that are sent together.
	maxCallsInMessage = 256
)

// returns is the calls that take back unused grants and late answers. Each is sent at most once. A lost one only makes a limit
// stricter, while a repeated one could free what others have used.
type returns struct {
	mu      sync.Mutex
	waiting [][]byte
	// sending lets a stop wait for those that are on their way.
	sending turn
}

func (r *returns) add(call []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, call)
}

// take removes the next few.
func (r *returns) take() [][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := min(len(r.waiting), maxCallsInMessage)
	calls := r.waiting[:n:n]
	r.waiting = r.waiting[n:]
	return calls
}

func (e *Edge) returnRegularly() {
	for e.sleep(returnInterval) {
		e.sweepQuotas()
		e.sendReturns()
	}
}

func (e *Edge) sendReturns() {
	e.returns.sending.take()
	defer e.returns.sending.end()
	for s := e.session.Load(); s != nil; s = e.session.Load() {
		calls := e.returns.take()
		if len(calls) > 0 {
			_, _ = e.runAll(s, calls) // nothing is to be done about a failure
		}
		if len(calls) < maxCallsInMessage {
			return
		}
	}
}
