package replication

import "sync"

// Tasks is a sync.WaitGroup that refuses new work once it is closed. Its zero value is ready.
type Tasks struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Enter counts the caller as a task until it calls Leave. It returns false after Close.
func (t *Tasks) Enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.running.Add(1)
	}
	return !t.closed
}

// Leave ends what Enter began.
func (t *Tasks) Leave() { t.running.Done() }

// Go runs f in a new goroutine, or returns false after Close.
func (t *Tasks) Go(f func()) bool {
	if !t.Enter() {
		return false
	}
	go func() {
		defer t.Leave()
		f()
	}()
	return true
}

// Close waits for the tasks to end.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.running.Wait()
}
