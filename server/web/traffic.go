package web

import (
	"net"
	"net/http"
	"sync/atomic"

	"limitd/server/node"
)

// MinClients is the lowest bound on connections that leaves room for each of their uses.
const MinClients = 4

// traffic counts and bounds what the port serves. Requests that the gate holds may take half of
// the connections, and kept-alive ones three quarters, so neither shuts out a probe or a scrape.
type traffic struct {
	maxConnections    int64
	host              *node.Node
	connections, held atomic.Int64
	refused           atomic.Uint64
	_                 [64]byte // keeps what every request writes apart from what it reads
	requests          [len(endpointNames)][len(outcomes)]atomic.Uint64
}

// track closes a connection past the bound at once, so that its proxy need not wait to fail open.
func (t *traffic) track(conn net.Conn, state http.ConnState) {
	switch _, counted := conn.(returnedConn); {
	case state == http.StateClosed:
		t.connections.Add(-1)
	case state == http.StateNew && !counted && t.connections.Add(1) > t.maxConnections:
		t.refuse(conn, "past --max-http-clients")
	}
}

func (t *traffic) refuse(conn net.Conn, reason string) {
	t.refused.Add(1)
	conn.Close()
	t.host.Complain("refusing HTTP connections "+reason, "max_http_clients", t.maxConnections)
}

func (t *traffic) crowded() bool { return t.connections.Load() > t.maxConnections*3/4 }

func (t *traffic) roomToHold() bool { return t.held.Load() < t.maxConnections/2 }

func (s scrape) http(t *traffic) {
	requests := s.counter("http_requests_total", "Requests to /v1/check and the gate, by how they ended.", "endpoint", "outcome")
	for e, name := range endpointNames {
		for o := range outcomes {
			requests(float64(t.requests[e][o].Load()), name, outcomes[o].name)
		}
	}
	s.gauge("http_connections", "Open HTTP connections.")(float64(t.connections.Load()))
	s.gauge("http_connections_max", "The limit on HTTP connections.")(float64(t.maxConnections))
	s.counter("http_connections_refused_total", "HTTP connections refused at the limit.")(float64(t.refused.Load()))
	s.gauge("http_held_requests", "Requests that the gate holds for their turn in a leaky bucket.")(float64(t.held.Load()))
}
