package commands

import (
	"maps"
	"slices"
	"sync"

	"limitd/internal/wire"
)

// channels is who listens to what.
type channels struct {
	mu        sync.RWMutex
	audiences map[string]*audience
	// most is how many channels audiences keeps room for.
	most int
	host *Host
}

// audience is the subscriptions to one channel, of which there is at least one.
type audience struct {
	channel string
	members []*subscription
}

type subscription struct {
	session  *Session
	audience *audience
	// place is its index in the members.
	place int
}

// message is what a client publishes.
type message struct{ channel, text []byte }

// reachesOthers says whether a message goes beyond this node.
func (h *Host) reachesOthers() bool { return h.Cluster != nil || h.Hub.HasListeners() }

// publish delivers a message on every node and edge, and counts its receivers on this node.
func (h *Host) publish(m message) (receivers int) {
	if h.reachesOthers() {
		published := append(wire.AppendField(nil, m.channel), m.text...)
		h.Hub.Publish(published)
		if h.Cluster != nil {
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
		h.channels.deliver(message{channel, r.Rest()})
	}
}

func (all *channels) count(channel []byte) (subscribers int) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	if a := all.audiences[string(channel)]; a != nil {
		return len(a.members)
	}
	return 0
}

func (all *channels) add(s *Session, channel []byte) *subscription {
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.audiences[string(channel)]
	if a == nil {
		a = &audience{channel: string(channel)}
		all.audiences[a.channel] = a
	}
	member := &subscription{s, a, len(a.members)}
	a.members = append(a.members, member)
	return member
}

func (all *channels) remove(member *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	a, last := member.audience, len(member.audience.members)-1
	a.members[member.place], a.members[last].place = a.members[last], member.place
	a.members = slices.Delete(a.members, last, last+1)
	if last == 0 {
		delete(all.audiences, a.channel)
	} else if last < cap(a.members)/4 {
		a.members = slices.Clone(a.members)
	}
	all.most = max(all.most, len(all.audiences))
	if all.most > smallMap && len(all.audiences) < all.most/8 {
		all.audiences, all.most = maps.Collect(maps.All(all.audiences)), 0
	}
}

// smallMap is how many entries a map can keep room for when it has few.
const smallMap = 64

func (s *Session) join(channel []byte) {
	if s.subscribed[string(channel)] != nil {
		return
	}
	if s.subscribed == nil {
		s.subscribed = map[string]*subscription{}
	}
	member := s.host.channels.add(s, channel)
	s.subscribed[member.audience.channel] = member
	s.subscriptions, s.subscribedSize = s.subscriptions+1, s.subscribedSize+len(channel)+subscriptionOverhead
}

func (s *Session) leave(channel string) {
	member := s.subscribed[channel]
	if member == nil {
		return
	}
	s.host.channels.remove(member)
	delete(s.subscribed, channel)
	if len(s.subscribed) == 0 {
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
