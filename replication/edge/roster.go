package edge

import (
	"sync"
	"sync/atomic"
	"time"
)

// roster is the edges that are connected to this node.
type roster struct {
	mu sync.Mutex
	// ids has the edge of each connection, and connections how many of those each edge has.
	ids         map[*edgeConn]uint64
	connections map[uint64]int
	listeners   map[*outbox]bool
	listening   atomic.Bool

	// elsewhere is the count of other nodes' edges as of countedAt.
	elsewhere int
	countedAt time.Time
	counting  bool
}

func (r *roster) listen(o *outbox) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners == nil {
		r.listeners = map[*outbox]bool{}
	}
	r.listeners[o] = true
	r.listening.Store(true)
}

func (r *roster) leave(c *edgeConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.listeners, c.outbox)
	r.listening.Store(len(r.listeners) > 0)
	if id, known := r.ids[c]; known {
		delete(r.ids, c)
		r.connections[id]--
		if r.connections[id] == 0 {
			delete(r.connections, id)
		}
	}
}

// countEdges notes whose connection c is, and returns the number of all edges.
func (h *Hub) countEdges(c *edgeConn, id uint64) uint64 {
	r := &h.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ids == nil {
		r.ids, r.connections = map[*edgeConn]uint64{}, map[uint64]int{}
	}
	if _, known := r.ids[c]; !known {
		r.ids[c] = id
		r.connections[id]++
	}
	if h.Cluster != nil && !r.counting && time.Since(r.countedAt) >= pulseTicks*tick/2 {
		r.counting = true
		go func() {
			elsewhere := h.Cluster.OtherNodesEdges()
			r.mu.Lock()
			defer r.mu.Unlock()
			r.elsewhere, r.countedAt, r.counting = elsewhere, time.Now(), false
		}()
	}
	return uint64(len(r.connections) + r.elsewhere)
}

// Edges counts those that are connected to this node.
func (h *Hub) Edges() int {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	return len(h.roster.connections)
}

// HasListeners says whether Publish would send anything. It takes no lock.
func (h *Hub) HasListeners() bool { return h.roster.listening.Load() }

// Publish sends a message to each edge of this node, without waiting.
func (h *Hub) Publish(message []byte) {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	for o := range h.roster.listeners {
		o.add(0, published, message)
	}
}
