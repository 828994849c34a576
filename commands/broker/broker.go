// Package broker hands published messages to the subscribers on one node.
//
// A message is framed once, and waits in the inbox of each of its receivers until that has sent it. So it counts against the
// memory budget once, until the slowest is done. If the budget runs out, the subscriber with the most unread bytes is closed.
package broker

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"limitd/engine/budget"
	"limitd/server/node"
)

// Broker is safe for concurrent use.
type Broker struct {
	node *node.Node

	mu       sync.RWMutex
	channels map[string]*channel
	// most is how many channels the map keeps room for.
	most int
}

// channel has at least one subscription.
type channel struct {
	name          string
	subscriptions []*subscription
}

type subscription struct {
	subscriber *Subscriber
	channel    *channel
	// index is its place among the channel's.
	index int
}

// New returns a broker without subscribers.
func New(n *node.Node) *Broker { return &Broker{node: n, channels: map[string]*channel{}} }

// Count returns the number of a channel's subscribers.
func (b *Broker) Count(name []byte) int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if c := b.channels[string(name)]; c != nil {
		return len(c.subscriptions)
	}
	return 0
}

func (b *Broker) add(s *Subscriber, name []byte) *subscription {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.channels[string(name)]
	if c == nil {
		c = &channel{name: string(name)}
		b.channels[c.name] = c
	}
	added := &subscription{s, c, len(c.subscriptions)}
	c.subscriptions = append(c.subscriptions, added)
	return added
}

func (b *Broker) remove(s *subscription) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := s.channel
	last := len(c.subscriptions) - 1
	c.subscriptions[s.index] = c.subscriptions[last]
	c.subscriptions[s.index].index = s.index
	c.subscriptions = slices.Delete(c.subscriptions, last, last+1)
	if last == 0 {
		delete(b.channels, c.name)
	} else if last < cap(c.subscriptions)/4 {
		c.subscriptions = slices.Clone(c.subscriptions)
	}
	// A map keeps the room that it once needed.
	const smallMap = 64
	b.most = max(b.most, len(b.channels))
	if b.most > smallMap && len(b.channels) < b.most/8 {
		b.channels = maps.Collect(maps.All(b.channels))
		b.most = 0
	}
}

// Deliver puts a message into the inboxes of a channel's subscribers, and counts them.
func (b *Broker) Deliver(name, text []byte) (receivers int) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	c := b.channels[string(name)]
	if c == nil {
		return 0
	}
	memory := b.node.Store.Budget()
	f := newFrame(name, text, len(c.subscriptions))
	for !memory.Take(budget.Output, f.size) {
		if !b.closeSlowest() {
			memory.Add(budget.Output, f.size)
			break
		}
	}
	for _, to := range c.subscriptions {
		if s := to.subscriber; s.inbox.add(f) {
			s.client.Notify()
		} else {
			s.kill()
		}
	}
	if freed := f.release(); freed > 0 {
		memory.Add(budget.Output, -freed)
	}
	return len(c.subscriptions)
}

// closeSlowest returns false if no message waits for any subscriber. The caller holds mu.
func (b *Broker) closeSlowest() bool {
	var slowest *Subscriber
	most := 0
	for _, c := range b.channels {
		for _, to := range c.subscriptions {
			if unread := to.subscriber.inbox.unreadBytes(); unread > most {
				slowest, most = to.subscriber, unread
			}
		}
	}
	if slowest == nil {
		return false
	}
	b.node.Complain("closing subscribers that leave messages unread", "client", slowest.client.Addr, "bytes", most)
	slowest.kill()
	return true
}

// Outbox holds messages back, such as those of a script that may have to start again.
type Outbox struct {
	// Messages has a channel and a text for each.
	Messages [][2][]byte
	size     int
}

// Add copies a message, unless that would be more than one subscriber can take.
func (o *Outbox) Add(channel, text []byte) (fits bool) {
	o.size += frameSize(channel, text)
	if o.size > maxUnread {
		return false
	}
	o.Messages = append(o.Messages, [2][]byte{bytes.Clone(channel), bytes.Clone(text)})
	return true
}
