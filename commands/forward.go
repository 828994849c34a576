package commands

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/internal/resp"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

// A request to another node's executor is the client's state, and then the commands in RESP:
//
//	byte     the database
//	byte     1 for RESP3
//	byte     the role
//	uvarint  the number of watches, each as its database, its key as a field, and its digest in eight bytes

// request is a command or a transaction that is about to be forwarded.
type request struct {
	place    backend.Place
	watches  []digestWatch
	commands [][][]byte
	effects  backend.Effects
}

// add appends the present command.
func (r *request) add(c *Call) {
	args := c.Args
	if c.Command.ForOwner != nil && r.place == backend.Owner {
		args = c.Command.ForOwner(c.Host, args)
	}
	r.commands = append(r.commands, args)
	if c.Command.Effects != nil {
		r.effects.DB = c.DB
		c.Command.Effects(c, &r.effects)
	}
}

// size is no less than what encode writes.
func (r *request) size() int {
	const framing = 14
	size := framing
	for _, watch := range r.watches {
		size += framing + len(watch.name)
	}
	for _, args := range r.commands {
		size += framing
		for _, arg := range args {
			size += framing + len(arg)
		}
	}
	return size
}

// requestBuffer holds the requests of the waiting commands.
type requestBuffer struct {
	// next is the memory of the request that is being made.
	next    request
	encoded []byte
	memory  budget.Reservation
}

func (b *requestBuffer) start(place backend.Place) *request {
	clear(b.next.commands)
	b.next = request{place: place, commands: b.next.commands[:0]}
	return &b.next
}

func (b *requestBuffer) encode(s *Session, r *request) ([]byte, error) {
	start, size := len(b.encoded), r.size()
	if !s.Host.Store.Budget().Resize(budget.Work, &b.memory, rpc.Footprint(start+size)) {
		return nil, backend.ErrNoRoomForCommand
	}
	w := resp.Writer{Buf: slices.Grow(b.encoded, size)}
	w.Buf = append(w.Buf, byte(s.DB), byte(OneIf(s.RESP3)), byte(s.Role))
	w.Buf = binary.AppendUvarint(w.Buf, uint64(len(r.watches)))
	for _, watch := range r.watches {
		w.Buf = append(w.Buf, byte(watch.db))
		w.Buf = wire.AppendField(w.Buf, []byte(watch.name))
		w.Buf = binary.BigEndian.AppendUint64(w.Buf, watch.digest)
	}
	for _, args := range r.commands {
		w.Array(len(args))
		for _, arg := range args {
			w.Bulk(arg)
		}
	}
	b.encoded = w.Buf
	return w.Buf[start:], nil
}

func (b *requestBuffer) reset() {
	b.memory.Release()
	b.start(backend.Here)
	b.encoded = b.encoded[:0]
	if cap(b.encoded) > 2*ReplyChunk || cap(b.next.commands) > MaxBatch {
		*b = requestBuffer{}
	}
}

// forward has work on c.Keys wait for its reply from another node.
func (c *Call) forward(place backend.Place, w *work) error {
	if c.origin == fromPeer {
		c.unserved = true
		return nil
	}
	// An owner keeps work to the slot of its keys. On an upstream a script may touch any key, and a command any setting.
	shards := engine.AllShards
	if place == backend.Owner {
		shards = c.Keys[0].Shards()
	}
	c.flushIfBehind(shards & c.waiting.callShards)
	command := backend.Command{OnlyReads: c.Command.Flags&(Reads|Writes|RunsScript) == Reads}
	if len(c.Keys) > 0 {
		command.Shard = c.Keys[0].Shard()
	}
	r := c.waiting.requests.start(place)
	w.elsewhere(c, r)
	var err error
	if command.Request, err = c.waiting.requests.encode(c.Session, r); err != nil {
		return err
	}
	command.Effects = r.effects
	c.waiting.commands = append(c.waiting.commands, command)
	c.waiting.commandShards |= shards
	c.waiting.replies = append(c.waiting.replies, awaited{position: len(c.Out.Buf)})
	return nil
}

// ForEachKey runs the command with that name once for each of c.Keys, wherever that is, and hands the replies to read.
// It ends at the first error. No command may be waiting.
func (c *Call) ForEachKey(name []byte, read func(key *engine.Key, reply []byte) error) (err error) {
	const atOnce = 256
	for keys := range slices.Chunk(c.Keys, atOnce) {
		if err = c.forSomeKeys(name, keys, read); err != nil {
			break
		}
	}
	notRun := errors.Is(err, backend.ErrClusterDown) || errors.Is(err, backend.ErrNoRoomForCommand)
	if notRun && c.Command.Has(Writes) {
		return backend.Error{Kind: backend.ErrUncertain, Text: "a node did not take its keys, so the command may have taken effect on some"}
	}
	return err
}

func (c *Call) forSomeKeys(name []byte, keys []engine.Key, read func(*engine.Key, []byte) error) error {
	w := &c.waiting
	defer w.reset()
	for i := range keys {
		r := w.requests.start(backend.Owner)
		r.commands = append(r.commands, [][]byte{name, keys[i].Name})
		encoded, err := w.requests.encode(c.Session, r)
		if err != nil {
			return err
		}
		w.commands = append(w.commands, backend.Command{Shard: keys[i].Shard(), Request: encoded, OnlyReads: !c.Command.Has(Writes)})
	}
	for i := range keys {
		command := c.await(w.commands[i:])
		if command.Err != nil {
			return command.Err
		}
		if command.Reply[0] == '-' {
			return Error(bytes.TrimSpace(command.Reply[1:]))
		}
		if err := read(&keys[i], command.Reply); err != nil {
			return err
		}
		command.Release()
	}
	return nil
}

// IntIn returns the number in an integer reply.
func IntIn(reply []byte) int64 {
	n, _ := ParseInt(bytes.TrimSpace(reply[1:]))
	return n
}

// ChangesSettings is the Effects of a command that may change policies or modes.
func ChangesSettings(_ *Call, effects *backend.Effects) { effects.Settings = true }
