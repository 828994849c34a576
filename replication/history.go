package replication

import (
	"sync"
)

// history names the data set. It is made when a primary first gets a replica, and is stored and copied with the data. So a
// primary that has lost its data has another.
type history struct {
	mu   sync.Mutex
	name string
}

const historyKey = "history"

func (h *history) get() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.name
}

// Restore is for the store.
func (h *history) Restore(_, value []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.name = string(value)
	return nil
}

// All is for the store.
func (h *history) All(yield func(name, value []byte) bool) {
	if name := h.get(); name != "" {
		yield([]byte(historyKey), []byte(name))
	}
}
