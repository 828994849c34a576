package edge

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"limitd/replication/rpc"
)

// roster is the edges that are connected to this node.
type roster struct {
	mu sync.Mutex
	// connections has how many each edge has, by its id.
	connections map[uint64]int
	// listeners are the connections that get published messages.
	listeners []*rpc.Conn
	listening atomic.Bool

	// elsewhere is the count of other nodes' edges as of countedAt.
	elsewhere int
	countedAt time.Time
	counting  bool
}

func (r *roster) listen(conn *rpc.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, conn)
	r.listening.Store(true)
}

func (r *roster) leave(c *edgeConn, conn *rpc.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = slices.DeleteFunc(r.listeners, func(other *rpc.Conn) bool { return other == conn })
	r.listening.Store(len(r.listeners) > 0)
	if c.counted {
		r.connections[c.edge]--
		if r.connections[c.edge] == 0 {
			delete(r.connections, c.edge)
		}
	}
}

// countEdges notes whose connection c is, and returns the number of all edges.
func (h *Hub) countEdges(c *edgeConn, id uint64) uint64 {
	r := &h.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.counted {
		c.counted, c.edge = true, id
		r.connections[id]++
	}
	if h.Cluster != nil && !r.counting && time.Since(r.countedAt) >= heartbeatTicks*tick/2 {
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
	for _, conn := range h.roster.listeners {
		conn.Send(methodPublish, message)
	}
}
