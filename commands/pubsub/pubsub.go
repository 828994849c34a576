// Package pubsub is the commands that subscribe and publish.
package pubsub

import (
	"limitd/commands"
	"limitd/internal/sys"
)

const subscriptionFlags = commands.WhileLoading | commands.WhileSubscribed

// Family is this package's part of the command table.
var Family = &commands.Family{
	Group: "pubsub", Category: "pubsub", Title: "Pub/sub",
	Commands: []*commands.Command{
		{Name: "subscribe", Syntax: "channel ...", Locks: commands.Unlocked, Flags: subscriptionFlags, Run: subscribe,
			Summary: "Starts to receive channels' messages."},
		{Name: "unsubscribe", Syntax: "[channel ...]", Locks: commands.Unlocked, Flags: subscriptionFlags, Run: unsubscribe,
			Summary: "Stops receiving them."},
		{Name: "publish", Syntax: "channel message", Locks: commands.NoLocks, Flags: commands.WhileLoading | commands.Fast | commands.Publishes,
			Run: publish, Summary: "Sends a message, and counts its receivers."},
	},
}

func publish(c *commands.Call) error {
	channel, text := c.Args[1], c.Args[2]
	switch {
	case c.Outbox == nil:
		return c.Int(c.Host.Publish(channel, text))
	case c.Outbox.Add(channel, text):
		return c.Int(c.Host.Broker.Count(channel))
	}
	return commands.Error("ERR a script may publish at most 32 MiB")
}

// confirm replies that a subscription has begun or ended. A nil channel stands for none.
func confirm(c *commands.Call, kind string, channel any) {
	c.Out.Push(3)
	c.Out.String(kind)
	commands.WriteValue(c.Out, channel)
	c.Out.Int(int64(c.Subscriber.Count()))
}

func subscribe(c *commands.Call) error {
	return c.Subscriber.Subscribe(c.Args[1:], func(channel []byte) { confirm(c, "subscribe", sys.String(channel)) })
}

func unsubscribe(c *commands.Call) error {
	var channels []string
	for _, arg := range c.Args[1:] {
		channels = append(channels, sys.String(arg))
	}
	if channels == nil {
		channels = c.Subscriber.Channels()
	}
	if channels == nil {
		confirm(c, "unsubscribe", nil)
	}
	for _, channel := range channels {
		c.Subscriber.Unsubscribe(channel)
		c.Subscriber.Flush(c.Out)
		confirm(c, "unsubscribe", channel)
	}
	return nil
}
