package commands

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"limitd/engine"
	"limitd/internal/resp"
	"limitd/replication/cluster"
)

const errCrossSlot replyError = "CROSSSLOT Keys in request don't hash to the same slot; give them one hash tag, as in {user:42}:a and {user:42}:b"

// router is the commands of a batch that wait for other nodes. Their replies are put into the output at the next settle.
type router struct {
	forwarder cluster.Forwarder
	waiting   []cluster.Forwarded
	// settings wait for Raft. They and waiting are never both filled.
	settings [][]byte
	// positions has where each one's reply belongs.
	positions []int
	// shards are those of the waiting commands. A later command on one must not overtake them.
	shards   engine.ShardSet
	requests []byte
	merged   []byte
}

// encodeRequest encodes commands for an executor: the client's database, protocol and role, the watches, then the commands.
func (c *call) encodeRequest(watches []digestWatch, commands ...[][]byte) []byte {
	r := &c.router
	start := len(r.requests)
	w := resp.Writer{Buf: append(r.requests, byte(c.db), byte(oneIf(c.resp3)), byte(c.role))}
	w.Buf = binary.AppendUvarint(w.Buf, uint64(len(watches)))
	for _, watch := range watches {
		w.Buf = binary.AppendUvarint(append(w.Buf, byte(watch.db)), uint64(len(watch.name)))
		w.Buf = binary.BigEndian.AppendUint64(append(w.Buf, watch.name...), watch.digest)
	}
	for _, args := range commands {
		w.Array(len(args))
		for _, arg := range args {
			w.Bulk(arg)
		}
	}
	r.requests = w.Buf
	return w.Buf[start:]
}

func (c *call) forward(shard int, request []byte) {
	r := &c.router
	r.waiting, r.positions = append(r.waiting, cluster.Forwarded{Shard: shard, Request: request}), append(r.positions, len(c.out.Buf))
	r.shards |= 1 << shard
}

// settle waits for the commands that are away, and puts their replies in place.
func (c *call) settle() {
	r := &c.router
	if len(r.positions) == 0 {
		return
	}
	if c.host.Edge != nil {
		c.settleAtEdge()
		return
	}
	if len(r.settings) > 0 {
		replies, err := c.host.Cluster.RunEverywhere(r.settings)
		for i := range r.settings {
			if r.waiting = append(r.waiting, cluster.Forwarded{Err: err}); err == nil {
				r.waiting[i].Reply = replies[i]
			}
		}
	} else {
		c.host.Cluster.Forward(&r.forwarder, r.waiting)
	}
	c.splice(func(i int) error {
		if r.waiting[i].Err == nil {
			c.out.Buf = append(c.out.Buf, r.waiting[i].Reply...)
		}
		return r.waiting[i].Err
	})
}

// splice has write put each waiting command's reply, or else its error, in its place in the output.
func (c *call) splice(write func(i int) error) {
	r := &c.router
	local, from := c.out.Buf, 0
	c.out.Buf = r.merged[:0]
	for i, position := range r.positions {
		c.out.Buf, from = append(c.out.Buf, local[from:position]...), position
		if err := write(i); err != nil {
			c.fail(err)
		}
	}
	c.out.Buf, r.merged = append(c.out.Buf, local[from:]...), local
	r.forget()
	c.at = c.store.Now()
}

func (r *router) forget() {
	r.waiting, r.settings, r.positions, r.requests, r.shards = r.waiting[:0], r.settings[:0], r.positions[:0], r.requests[:0], 0
	if cap(r.requests)+cap(r.merged) > 4*replyChunk {
		*r = router{}
	}
}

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
		if err := c.admitSetting(); err != nil {
			c.fail(err)
			return
		}
		r.settings, r.positions = append(r.settings, c.encodeRequest(nil, c.args)), append(r.positions, len(c.out.Buf))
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
		c.forward(c.key.Shard(), c.encodeRequest(nil, c.host.scripts.argsForOwner(c.pending)))
	}
}

// runAtHome runs a command whose keys are all in the slot of home, unless this node does not serve that.
func (b *Batch) runAtHome(home *engine.Key) (served bool) {
	c := &b.call
	c.home, c.away = home, false
	b.run()
	c.home = nil
	return !c.away
}

// forEach runs a command once for each key, wherever that is, and hands over the replies. None is an error.
func (c *call) forEach(name []byte, keys [][]byte, read func(i int, reply []byte)) error {
	r := &c.router
	defer r.forget()
	for _, key := range keys {
		located := engine.NewKey(key)
		c.forward(located.Shard(), c.encodeRequest(nil, [][]byte{name, key}))
	}
	if c.host.Edge == nil {
		c.host.Cluster.Forward(&r.forwarder, r.waiting)
	} else if err := c.askUpstream(r.waiting); err != nil {
		return err
	}
	for i, f := range r.waiting {
		if errors.Is(f.Err, cluster.ErrDown) && c.command.flags&writes != 0 && len(keys) > 1 {
			return cluster.ErrUncertain
		} else if f.Err != nil {
			return f.Err
		} else if f.Reply[0] == '-' {
			return replyError(bytes.TrimSpace(f.Reply[1:]))
		}
		read(i, f.Reply)
	}
	return nil
}

func intIn(reply []byte) int64 {
	n, _ := parseInt(bytes.TrimSpace(reply[1:]))
	return n
}

// split runs DEL, UNLINK, EXISTS or MGET key by key.
func (c *call) split() error {
	if c.command.name == "mget" {
		c.out.Array(len(c.args) - 1)
		return c.forEach(c.args[0], c.args[1:], func(_ int, reply []byte) { c.out.Buf = append(c.out.Buf, reply[len("*1\r\n"):]...) })
	}
	var sum int64
	err := c.forEach(c.args[0], c.args[1:], func(_ int, reply []byte) { sum += intIn(reply) })
	c.out.Int(sum)
	return err
}

// digestWatch is a watch in a cluster or on an edge, where no node keeps track of it: EXEC compares the key with what it was.
type digestWatch struct {
	watchedKey
	digest uint64
}

// watchAnywhere is WATCH there. An executor answers WATCH with the key's digest.
func watchAnywhere(c *call) error {
	if err := c.reserve(c.size() + watchOverhead*len(c.args)); err != nil {
		return err
	}
	t := &c.transaction
	return c.okUnless(c.forEach(c.args[0], c.args[1:], func(i int, reply []byte) {
		t.digests = append(t.digests, digestWatch{watchedKey{c.db, string(c.args[1+i])}, uint64(intIn(reply))})
	}))
}

// transactionHome returns a key of the open transaction if all of its keys share a slot, or nil if it has none.
func (c *call) transactionHome() (*engine.Key, error) {
	self, t := c.pending, &c.transaction
	defer func() { c.pending = self }()
	var names [][]byte
	for _, w := range t.digests {
		names = append(names, []byte(w.name))
	}
	for i := range t.queue {
		c.pending = &t.queue[i]
		names = append(names, c.keyNames()...)
	}
	if len(names) == 0 {
		return nil, nil
	}
	home := engine.NewKey(names[0])
	if !sameSlot(&home, names) {
		return nil, errCrossSlot
	}
	return &home, nil
}

// encodeTransaction returns the request for the whole open transaction.
func (c *call) encodeTransaction() []byte {
	commands := [][][]byte{{[]byte("MULTI")}}
	for i := range c.transaction.queue {
		if p := &c.transaction.queue[i]; c.host.Cluster != nil {
			commands = append(commands, c.host.scripts.argsForOwner(p))
		} else {
			commands = append(commands, p.args)
		}
	}
	return c.encodeRequest(c.transaction.digests, append(commands, c.args)...)
}
