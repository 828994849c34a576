package commands

import (
	"maps"
	"sync"

	"limitd/internal/resp"
	"limitd/internal/wire"
)

// channels is who listens to what.
type channels struct {
	mu        sync.RWMutex
	listeners map[string]map[*Session]bool
	// most is how many channels listeners keeps room for.
	most int
	host *Host
}

// message is a message as RESP2 frames it. RESP3 differs in the first byte. Subscribers share it.
type message struct {
	channel string
	frame   []byte
	// text is the message itself.
	text []byte
}

func newMessage(channel string, text []byte) message {
	const framing = len("*3\r\n$7\r\nmessage\r\n$999\r\n\r\n")
	frame := resp.Writer{Buf: make([]byte, 0, framing+len(channel)+len(text)+resp.StringFraming)}
	frame.Array(3)
	frame.String("message")
	frame.String(channel)
	frame.Bulk(text)
	end := len(frame.Buf) - len("\r\n")
	return message{channel, frame.Buf, frame.Buf[end-len(text) : end]}
}

// reachesOthers says whether a message goes beyond this node.
func (h *Host) reachesOthers() bool { return h.Cluster != nil || h.Hub.HasListeners() }

// publish delivers a message on every node and edge, and counts its receivers on this node.
func (h *Host) publish(m message) (receivers int) {
	if h.reachesOthers() {
		published := append(wire.AppendField(nil, []byte(m.channel)), m.text...)
		if h.Hub.Publish(published); h.Cluster != nil {
			h.Cluster.Publish(published)
		}
	}
	return h.channels.deliver(m)
}

// Deliver hands a message that was published on another node to this one's subscribers and edges.
func (h *Host) Deliver(published []byte) {
	r := wire.NewReader(published)
	if channel := r.Field(); r.OK() {
		h.Hub.Publish(published)
		h.channels.deliver(newMessage(string(channel), r.Rest()))
	}
}

func (s *Session) leave(channel string) {
	if !s.subscribed[channel] {
		return
	}
	all := &s.host.channels
	all.mu.Lock()
	defer all.mu.Unlock()
	if delete(all.listeners[channel], s); len(all.listeners[channel]) == 0 {
		delete(all.listeners, channel)
	}
	if all.most = max(all.most, len(all.listeners)); len(all.listeners) < all.most/8 {
		all.listeners, all.most = maps.Collect(maps.All(all.listeners)), 0
	}
	if delete(s.subscribed, channel); len(s.subscribed) == 0 {
		s.subscribed = nil
	}
	s.subscriptions, s.subscribedSize = s.subscriptions-1, s.subscribedSize-len(channel)-subscriptionOverhead
	s.holdSubscriptions(0)
}

func (s *Session) leaveAll() {
	for channel := range s.subscribed {
		s.leave(channel)
	}
}
