package commands

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"limitd/engine"
	"limitd/internal/resp"
	"limitd/replication/backend"
	"limitd/replication/cluster"
	"limitd/replication/edge"
	"limitd/replication/link"
)

// router is the commands of a batch that wait for other nodes. Their replies are put into the output at the next settle.
type router struct {
	waiting []backend.Command
	// followUps has, on an edge, what is to be done if each succeeds.
	followUps [][]func()
	// settings wait for Raft. They and waiting are never both filled.
	settings [][]byte
	// positions has where each one's reply belongs.
	positions []int
	// shards are those of the waiting commands. A later command on one must not overtake them.
	shards   engine.ShardSet
	requests []byte
	charge   link.Charge
	merged   []byte
}

// encodeRequest encodes commands for an executor: the client's database, protocol and role, the watches, then the commands.
func (c *call) encodeRequest(watches []digestWatch, commands ...[][]byte) ([]byte, error) {
	r := &c.router
	start, size := len(r.requests), requestSize(watches, commands)
	if !r.charge.Cover(c.store.Budget(), start+size) {
		return nil, backend.ErrNoRoomForCommand
	}
	w := resp.Writer{Buf: append(slices.Grow(r.requests, size), byte(c.db), byte(oneIf(c.resp3)), byte(c.role))}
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
	return w.Buf[start:], nil
}

// requestSize is no less than what encodeRequest writes.
func requestSize(watches []digestWatch, commands [][][]byte) int {
	const framing = 14
	size := framing
	for _, watch := range watches {
		size += framing + len(watch.name)
	}
	for _, args := range commands {
		size += framing
		for _, arg := range args {
			size += framing + len(arg)
		}
	}
	return size
}

// forward has the present command wait for the reply to the last of commands.
func (c *call) forward(shard int, watches []digestWatch, commands ...[][]byte) error {
	request, err := c.encodeRequest(watches, commands...)
	if r := &c.router; err == nil {
		onlyReads := c.command.flags&(reads|writes|runsScript) == reads && len(commands) == 1
		r.waiting = append(r.waiting, backend.Command{Shard: shard, Request: request, OnlyReads: onlyReads})
		r.positions, r.shards = append(r.positions, len(c.out.Buf)), r.shards|1<<shard
	}
	return err
}

// await returns a waiting command once it is done. Those before it must have been released.
func (c *call) await(i int) *backend.Command {
	switch r := &c.router; {
	case r.waiting[i].Done():
	case c.host.Edge != nil:
		c.host.Edge.Forward(r.waiting[i:])
	default:
		c.host.Cluster.Forward(r.waiting[i:])
	}
	return &c.router.waiting[i]
}

// settle waits for the commands that are away, and puts their replies in place.
func (c *call) settle() {
	r := &c.router
	if len(r.positions) == 0 {
		return
	}
	if len(c.outbound.calls) > 0 {
		c.settleCalls()
		return
	}
	if len(r.settings) > 0 {
		replies, err := c.host.Cluster.RunEverywhere(r.settings)
		for i := range r.settings {
			r.waiting = append(r.waiting, backend.Command{Err: err})
			if err == nil {
				r.waiting[i].Reply = replies[i]
			}
		}
	}
	c.splice(func(i int) error {
		f := c.await(i)
		defer f.Release()
		if c.host.Edge != nil {
			r.followUp(i, f)
		}
		c.relay(f.Reply)
		return f.Err
	})
}

// relay sends replies on as soon as they are large, so that they do not pile up.
func (c *call) relay(reply []byte) {
	if len(c.out.Buf)+len(reply) <= link.Small || c.peer.Send == nil {
		c.out.Buf = append(c.out.Buf, reply...)
		return
	}
	if len(c.out.Buf) > 0 {
		c.peer.Send(c.out.Buf)
	}
	c.peer.Send(reply)
	c.out.Buf = c.out.Buf[:0]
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
	for i := range r.waiting {
		r.waiting[i].Release()
	}
	r.charge.Release()
	clear(r.settings)
	clear(r.followUps)
	r.followUps = r.followUps[:0]
	r.waiting, r.settings, r.positions, r.requests, r.shards = r.waiting[:0], r.settings[:0], r.positions[:0], r.requests[:0], 0
	if cap(r.requests)+cap(r.merged) > 4*replyChunk {
		*r = router{}
	}
}

// forEach runs a command once for each key, wherever that is, and hands over the replies. None is an error.
func (c *call) forEach(name []byte, keys [][]byte, read func(i int, reply []byte) error) (err error) {
	const atOnce = 256
	for first := 0; first < len(keys) && err == nil; first += atOnce {
		err = c.forSome(name, keys[first:min(first+atOnce, len(keys))], func(i int, reply []byte) error { return read(first+i, reply) })
	}
	switch {
	case c.command.flags&writes != 0 && len(keys) > 1 && (errors.Is(err, cluster.ErrDown) || errors.Is(err, backend.ErrNoRoomForCommand)):
		return cluster.ErrUncertain
	case errors.Is(err, edge.ErrUncertain): // an edge sends only reads in this way
		return edge.ErrDown
	}
	return err
}

func (c *call) forSome(name []byte, keys [][]byte, read func(i int, reply []byte) error) error {
	defer c.router.forget()
	for _, key := range keys {
		located := engine.NewKey(key)
		if err := c.forward(located.Shard(), nil, [][]byte{name, key}); err != nil {
			return err
		}
	}
	for i := range keys {
		f := c.await(i)
		if f.Err != nil {
			return f.Err
		} else if f.Reply[0] == '-' {
			return replyError(bytes.TrimSpace(f.Reply[1:]))
		} else if err := read(i, f.Reply); err != nil {
			return err
		}
		f.Release()
	}
	return nil
}

// relayPart adds another node's reply to the present command's.
func (c *call) relayPart(part []byte) error {
	if err := c.admitReply(len(part)); err != nil {
		return err
	}
	c.out.Buf = append(c.out.Buf, part...)
	if c.replyTooLarge() {
		return errReplyTooLarge
	}
	return nil
}

func intIn(reply []byte) int64 {
	n, _ := parseInt(bytes.TrimSpace(reply[1:]))
	return n
}
