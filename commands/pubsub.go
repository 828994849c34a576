package commands

import (
	"maps"
	"slices"
	"sync"

	"limitd/internal/resp"
	"limitd/internal/wire"
)

const (
	// maxUnreadMessages bounds what waits for one subscriber, which is closed beyond it.
	maxUnreadMessages = 32 << 20
	// maxSubscribed bounds the memory of one connection's subscriptions.
	maxSubscribed        = 8 << 20
	subscriptionOverhead = 128

	subscriptionFlags = noScript | noMulti | whileLoading | whileSubscribed
)

var pubSubFamily = family{
	group: "pubsub", category: "pubsub", title: "Pub/sub",
	commands: []*command{
		{name: "subscribe", syntax: "channel ...", arity: -2, flags: subscriptionFlags, run: subscribe, summary: "Starts to receive channels' messages."},
		{name: "unsubscribe", syntax: "[channel ...]", arity: -1, flags: subscriptionFlags, run: unsubscribe, summary: "Stops receiving them."},
		{name: "publish", syntax: "channel message", arity: 3, flags: whileLoading | fast | publishes, run: publish,
			summary: "Sends a message, and counts its receivers."},
	},
}

// channels is who listens to what.
type channels struct {
	mu        sync.RWMutex
	listeners map[string]map[*Session]bool
}

// message is a message as RESP2 frames it. RESP3 differs in the first byte. Subscribers share it.
type message struct {
	channel string
	frame   []byte
	// text is the message itself.
	text []byte
}

func newMessage(channel string, text []byte) message {
	var frame resp.Writer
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

// inbox is the messages that wait for a session.
type inbox struct {
	mu     sync.Mutex
	frames [][]byte
	// unread counts those and the ones that are being sent.
	unread int
}

func (all *channels) deliver(m message) (receivers int) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	for s := range all.listeners[m.channel] {
		s.inbox.mu.Lock()
		s.inbox.unread += len(m.frame)
		overflowed := s.inbox.unread > maxUnreadMessages
		if !overflowed {
			s.inbox.frames = append(s.inbox.frames, m.frame)
		}
		if s.inbox.mu.Unlock(); overflowed {
			s.peer.Kill()
		} else {
			s.peer.Notify()
		}
	}
	return len(all.listeners[m.channel])
}

// TakeMessages appends some waiting messages to out, and returns the rest of the last one if that is long. It must not run
// beside Run. Once they are sent, the caller passes their size to MessagesSent.
func (s *Session) TakeMessages(out *resp.Writer) (size int, rest []byte) {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	for len(s.inbox.frames) > 0 && size < replyChunk {
		frame, start := s.inbox.frames[0], len(out.Buf)
		s.inbox.frames[0], s.inbox.frames = nil, s.inbox.frames[1:]
		head := min(len(frame), replyChunk)
		if out.Buf, rest, size = append(out.Buf, frame[:head]...), frame[head:], size+len(frame); s.resp3 {
			out.Buf[start] = '>'
		}
	}
	return size, rest
}

// MessagesSent says that the client has taken messages of that size.
func (s *Session) MessagesSent(size int) {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.unread -= size
}

func publish(c *call) error {
	all := &c.host.channels
	all.mu.RLock()
	receivers := len(all.listeners[string(c.args[1])])
	all.mu.RUnlock()
	if receivers > 0 || c.host.reachesOthers() {
		// A script may have to start again, so its messages wait until it is done.
		if m := newMessage(string(c.args[1]), c.args[2]); c.script != nil {
			if c.script.outgoingSize += len(m.frame); c.script.outgoingSize > maxUnreadMessages {
				return replyError("ERR a script may publish at most 32 MiB")
			}
			c.script.outgoing = append(c.script.outgoing, m)
		} else {
			receivers = c.host.publish(m)
		}
	}
	c.out.Int(int64(receivers))
	return nil
}

func (c *call) confirmSubscription(kind string, channel *string) {
	c.out.Push(3)
	if c.out.String(kind); channel == nil {
		c.out.Null()
	} else {
		c.out.String(*channel)
	}
	c.out.Int(int64(c.subscriptions))
}

func subscribe(c *call) error {
	if c.subscribedSize+c.size()+subscriptionOverhead*len(c.args) > maxSubscribed {
		return replyError("ERR a connection's subscriptions may take at most 8 MiB")
	}
	all := &c.host.channels
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, arg := range c.args[1:] {
		channel := string(arg)
		if !c.subscribed[channel] {
			if c.subscribed == nil {
				c.subscribed = map[string]bool{}
			}
			if all.listeners[channel] == nil {
				all.listeners[channel] = map[*Session]bool{}
			}
			c.subscribed[channel], all.listeners[channel][c.Session] = true, true
			c.subscriptions, c.subscribedSize = c.subscriptions+1, c.subscribedSize+len(channel)+subscriptionOverhead
		}
		c.confirmSubscription("subscribe", &channel)
	}
	return nil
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
	delete(s.subscribed, channel)
	s.subscriptions, s.subscribedSize = s.subscriptions-1, s.subscribedSize-len(channel)-subscriptionOverhead
}

func (s *Session) leaveAll() {
	for channel := range s.subscribed {
		s.leave(channel)
	}
}

// flushMessages writes the messages that came before a subscription ended, so that none follows its end.
func (c *call) flushMessages() {
	for size := 1; size > 0; c.MessagesSent(size) {
		var rest []byte
		size, rest = c.TakeMessages(c.out)
		c.out.Buf = append(c.out.Buf, rest...)
	}
}

func unsubscribe(c *call) error {
	var names []string
	for _, arg := range c.args[1:] {
		names = append(names, string(arg))
	}
	if names == nil {
		names = slices.Sorted(maps.Keys(c.subscribed))
	}
	if names == nil {
		c.confirmSubscription("unsubscribe", nil)
	}
	for _, channel := range names {
		c.leave(channel)
		c.flushMessages()
		c.confirmSubscription("unsubscribe", &channel)
	}
	return nil
}
