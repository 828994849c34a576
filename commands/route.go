package commands

import (
	"slices"

	"limitd/engine"
)

const errCrossSlot replyError = "CROSSSLOT Keys in request don't hash to the same slot; give them one hash tag, as in {user:42}:a and {user:42}:b"

// keyNames returns the keys that a command names. A limit command that is wrong has only its first.
func (c *call) keyNames() (names [][]byte) {
	switch cmd := c.command; {
	case cmd.flags&runsScript != 0:
		names, _, _ = scriptKeys(c.args)
	case cmd.flags&decides != 0 && c.mayBeChain() && c.request.Parse(c.args) == nil:
		for i := range c.request.Terms {
			names = append(names, c.request.Terms[i].Key)
		}
	case cmd.keys.step == 1:
		names = c.args[cmd.keys.first : cmd.keys.lastIn(len(c.args))+1]
	case cmd.keys.first > 0:
		for i := cmd.keys.first; i <= cmd.keys.lastIn(len(c.args)); i += cmd.keys.step {
			names = append(names, c.args[i])
		}
	}
	return names
}

func (c *call) mayBeChain() bool {
	return len(c.args) > 5 && slices.ContainsFunc(c.args, func(arg []byte) bool { return is(arg, "and") })
}

func sameSlot(first *engine.Key, names [][]byte) bool {
	return !slices.ContainsFunc(names, func(name []byte) bool {
		key := engine.NewKey(name)
		return key.Slot() != first.Slot()
	})
}

// isSetting says whether a command changes what all nodes of a cluster share.
func (p *pending) isSetting() bool {
	setsMode := p.command.name == "set" && p.command.parent != nil && p.command.parent.name == "config" &&
		slices.ContainsFunc(p.args[2:], func(arg []byte) bool { return is(arg, "mode") })
	return p.command.flags&setting != 0 || setsMode
}

// route runs a client's command in a cluster: here, at its keys' owner, or everywhere.
func (b *Batch) route() {
	c := &b.call
	r, names := &c.router, c.keyNames()
	together := len(names) == 1 || len(names) > 1 && sameSlot(&c.key, names[1:])
	if len(names) == 0 && c.isSetting() {
		if len(r.waiting) > 0 {
			c.settle()
		}
		c.answer(c.proposeSetting)
		return
	}
	if !together || c.command.flags&notQueued != 0 || len(r.settings) > 0 {
		c.settle()
	}
	switch flags := c.command.flags; {
	case flags&notQueued != 0 || len(names) == 0 || !together && flags&decides != 0:
		b.run()
	case !together && flags&splits != 0:
		c.answer(c.split)
	case !together:
		c.fail(errCrossSlot)
	case r.shards&c.key.Shards() != 0 || !c.store.Serves(c.key.Shards(), c.at) || !b.runAtHome(&c.key):
		if err := c.forward(c.key.Shard(), nil, c.host.scripts.argsForOwner(c.pending)); err != nil {
			c.fail(err)
		}
	}
}

// proposeSetting has the present command wait for Raft.
func (c *call) proposeSetting() error {
	if err := c.admitSetting(); err != nil {
		return err
	}
	request, err := c.encodeRequest(nil, c.args)
	if r := &c.router; err == nil {
		r.settings, r.positions = append(r.settings, request), append(r.positions, len(c.out.Buf))
	}
	return err
}

// runAtHome runs a command whose keys are all in the slot of home, unless this node does not serve that.
func (b *Batch) runAtHome(home *engine.Key) (served bool) {
	c := &b.call
	c.home, c.away = home, false
	b.run()
	c.home = nil
	return !c.away
}

// split runs DEL, UNLINK, EXISTS or MGET key by key.
func (c *call) split() error {
	if c.command.name == "mget" {
		c.out.Array(len(c.args) - 1)
		return c.forEach(c.args[0], c.args[1:], func(_ int, reply []byte) error { return c.relayPart(reply[len("*1\r\n"):]) })
	}
	var sum int64
	err := c.forEach(c.args[0], c.args[1:], func(_ int, reply []byte) error {
		sum += intIn(reply)
		return nil
	})
	c.out.Int(sum)
	return err
}
