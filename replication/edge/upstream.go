package edge

import "limitd/replication/backend"

// Upstream is the backend of a single server or of a cluster's node, together with the hub that serves its edges.
type Upstream struct {
	backend.Backend
	Hub *Hub
}

// Start has the messages from other nodes reach the edges too.
func (u Upstream) Start(host backend.Host, ready func()) error {
	return u.Backend.Start(hostWithEdges{host, u}, ready)
}

type hostWithEdges struct {
	backend.Host
	upstream Upstream
}

func (h hostWithEdges) Deliver(channel, text []byte) {
	h.upstream.publishToEdges(channel, text)
	h.Host.Deliver(channel, text)
}

// Stop drains the edges along with the clients.
func (u Upstream) Stop(drain func()) error {
	return u.Backend.Stop(func() {
		u.Hub.Close()
		drain()
	})
}

// Publish passes a message on to the edges too.
func (u Upstream) Publish(channel, text []byte) {
	u.publishToEdges(channel, text)
	u.Backend.Publish(channel, text)
}

func (u Upstream) publishToEdges(channel, text []byte) {
	if u.Hub.HasListeners() {
		u.Hub.Publish(backend.EncodeMessage(channel, text))
	}
}

// EdgeServer is the hub.
func (u Upstream) EdgeServer() (backend.EdgeServer, error) { return u.Hub, nil }

// Status counts the edges too.
func (u Upstream) Status() backend.Status {
	s := u.Backend.Status()
	s.AddInfo("Edge", "connected_edges", u.Hub.Edges())
	s.AddMetric("connected_edges", "Edges that are connected to this node.", float64(u.Hub.Edges()))
	return s
}
