package replication

import (
	"context"
	"sync"
)

// Signal lets goroutines wait for a condition. Its zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Raise has the waiters look again.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Next returns a channel that the next Raise closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Await waits until holds is true, and returns false if ctx ends first.
func (s *Signal) Await(ctx context.Context, holds func() bool) bool {
	for {
		next := s.Next()
		if holds() {
			return true
		}
		select {
		case <-next:
		case <-ctx.Done():
			return false
		}
	}
}
