package commands

import (
	"bytes"
	"encoding/binary"
	"errors"

	"limitd/engine"
	"limitd/internal/resp"
	"limitd/replication/cluster"
)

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
