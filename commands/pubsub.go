package commands

import (
	"fmt"
	"maps"
	"slices"

	"limitd/engine/budget"
	"limitd/internal/sys"
)

const (
	// maxSubscribed bounds the memory of one connection's subscriptions.
	maxSubscribed        = 8 << 20
	subscriptionOverhead = 128
	// listenersOverhead is what a channel may cost on top of that.
	listenersOverhead = 384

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

func publish(c *call) error {
	m := message{c.args[1], c.args[2]}
	if c.script == nil {
		c.out.Int(int64(c.host.publish(m)))
		return nil
	}
	// A script may have to start again, so its messages wait until it is done.
	receivers := c.host.channels.count(m.channel)
	if receivers > 0 || c.host.reachesOthers() {
		c.script.outgoingSize += m.frameSize()
		if c.script.outgoingSize > maxUnreadMessages {
			return replyError("ERR a script may publish at most 32 MiB")
		}
		both := slices.Concat(m.channel, m.text)
		c.script.outgoing = append(c.script.outgoing, message{both[:len(m.channel)], both[len(m.channel):]})
	}
	c.out.Int(int64(receivers))
	return nil
}

func (c *call) confirmSubscription(kind string, channel *string) {
	c.out.Push(3)
	c.out.String(kind)
	if channel == nil {
		c.out.Null()
	} else {
		c.out.String(*channel)
	}
	c.out.Int(int64(c.subscriptions))
}

// holdSubscriptions has the budget cover the session's subscriptions, and that many bytes more.
func (s *Session) holdSubscriptions(more int) bool {
	return s.host.Store.Budget().Resize(budget.Subscriptions, &s.subscribedHold, s.subscribedSize+listenersOverhead*s.subscriptions+more)
}

func subscribe(c *call) error {
	if c.subscribedSize+c.size()+subscriptionOverhead*len(c.args) > maxSubscribed {
		return replyError("ERR a connection's subscriptions may take at most 8 MiB")
	}
	if !c.holdSubscriptions(c.size() + (subscriptionOverhead+listenersOverhead)*len(c.args)) {
		return fmt.Errorf("%w for more subscriptions", budget.ErrSpent)
	}
	defer c.holdSubscriptions(0)
	for _, arg := range c.args[1:] {
		c.join(arg)
		channel := sys.String(arg)
		c.confirmSubscription("subscribe", &channel)
	}
	return nil
}

func unsubscribe(c *call) error {
	var names []string
	for _, arg := range c.args[1:] {
		names = append(names, sys.String(arg))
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
