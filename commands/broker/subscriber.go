package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"limitd/engine/budget"
	"limitd/internal/resp"
)

const (
	// maxSubscribed bounds the memory of one connection's subscriptions.
	maxSubscribed = 8 << 20
	// What a subscription costs beyond its channel's name, and what the channel may cost on top of that.
	subscriptionOverhead, channelOverhead = 128, 384
)

// Client is a subscriber's connection. Both functions may be called from any goroutine, and must not wait.
type Client struct {
	Addr string
	// Notify says that Take has something, and Kill closes the connection.
	Notify, Kill func()
}

// Subscriber is one client's subscriptions and messages. One goroutine at a time may call its methods.
type Subscriber struct {
	broker   *Broker
	client   Client
	channels map[string]*subscription
	// size is the memory that counts against maxSubscribed.
	size   int
	memory budget.Reservation
	inbox  inbox
}

// Init comes before any other use.
func (s *Subscriber) Init(b *Broker, client Client) { s.broker, s.client = b, client }

// Count returns the number of subscriptions.
func (s *Subscriber) Count() int { return len(s.channels) }

// Channels returns their names in order.
func (s *Subscriber) Channels() []string { return slices.Sorted(maps.Keys(s.channels)) }

func (s *Subscriber) budget() *budget.Budget { return s.broker.node.Store.Budget() }

// reserve has the budget cover the subscriptions, and that many bytes more.
func (s *Subscriber) reserve(more int) bool {
	return s.budget().Resize(budget.Input, &s.memory, s.size+channelOverhead*s.Count()+more)
}

// Subscribe subscribes to all of the channels or to none, and calls confirm after each.
func (s *Subscriber) Subscribe(channels [][]byte, confirm func(channel []byte)) error {
	size := 0
	for _, name := range channels {
		size += len(name) + subscriptionOverhead
	}
	if s.size+size > maxSubscribed {
		return errors.New("a connection's subscriptions may take at most 8 MiB")
	}
	if !s.reserve(size + channelOverhead*len(channels)) {
		return fmt.Errorf("%w for more subscriptions", budget.ErrSpent)
	}
	defer s.reserve(0)
	if s.channels == nil {
		s.channels = map[string]*subscription{}
	}
	for _, name := range channels {
		if s.channels[string(name)] == nil {
			added := s.broker.add(s, name)
			s.channels[added.channel.name] = added
			s.size += len(name) + subscriptionOverhead
		}
		confirm(name)
	}
	return nil
}

// Unsubscribe ends a subscription, if there is one.
func (s *Subscriber) Unsubscribe(channel string) {
	if s.channels[channel] == nil {
		return
	}
	s.broker.remove(s.channels[channel])
	delete(s.channels, channel)
	if len(s.channels) == 0 {
		s.channels = nil
	}
	s.size -= len(channel) + subscriptionOverhead
	s.reserve(0)
}

// UnsubscribeAll ends all subscriptions.
func (s *Subscriber) UnsubscribeAll() {
	for channel := range s.channels {
		s.Unsubscribe(channel)
	}
}

// Close ends all subscriptions, and drops the messages.
func (s *Subscriber) Close() {
	s.UnsubscribeAll()
	s.inbox.close(s.budget())
}

func (s *Subscriber) kill() {
	s.inbox.close(s.budget())
	s.client.Kill()
}

// Take appends some waiting messages to out, and returns the rest of the last one if that is long. Once they are sent, the
// caller calls Sent.
func (s *Subscriber) Take(out *resp.Writer, resp3 bool) (taken bool, rest []byte) {
	const enough = 32 << 10
	in := &s.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for size := 0; in.taken < len(in.frames) && size < enough; in.taken++ {
		frame := in.frames[in.taken].bytes
		start, head := len(out.Buf), min(len(frame), enough)
		out.Buf = append(out.Buf, frame[:head]...)
		if resp3 {
			out.Buf[start] = '>'
		}
		rest = frame[head:]
		size += len(frame)
	}
	return in.taken > 0, rest
}

// Sent says that the client has the messages that were taken.
func (s *Subscriber) Sent() {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.remove(s.inbox.taken, s.budget())
}

// Flush writes all waiting messages to out, so that none follows the end of its subscription.
func (s *Subscriber) Flush(out *resp.Writer) {
	for taken := true; taken; s.Sent() {
		var rest []byte
		taken, rest = s.Take(out, out.RESP3)
		out.Buf = append(out.Buf, rest...)
	}
}
