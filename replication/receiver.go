package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"net"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/rpc"
)

// Receiver applies a sender's stream to a store.
type Receiver struct {
	Store *engine.Store
	Log   *slog.Logger
	// Catalogs says that the stream carries them.
	Catalogs bool
	// Evicts has the store make room after each frame. It is for a sender that refuses writes while this node is full.
	Evicts bool
	// Open gets the name that the sender gives the stream, and may refuse it.
	Open func(name []byte) error
	// Admit runs apply with the shards that the sender may change, and keeps that true meanwhile. version is that of the
	// sender's Order.
	Admit func(version uint64, apply func(engine.ShardSet) error) error
	// Copied, if not nil, is called at the end of each copy.
	Copied func()

	mirror *engine.Mirror
	clock  clockShift
}

// clockShift estimates how far this node's monotonic clock is ahead of the sender's, from when frames arrive. Their time on
// the way makes it too large, never too small, so states last a moment longer here and no quota is minted. Wall clocks play
// no part in it.
type clockShift struct{ shift, seen limiter.Micros }

func (c *clockShift) observe(theirs, ours limiter.Micros) limiter.Micros {
	// The clocks may drift apart by this many parts in a million.
	const drift = 500
	allowance := (ours - c.seen) * drift / 1e6
	if allowance > 0 {
		c.seen = ours
	}
	c.shift = min(c.shift+allowance, ours-theirs)
	return c.shift
}

// Run receives until ctx ends or the connection fails, and closes it.
func (r *Receiver) Run(ctx context.Context, socket net.Conn) error {
	handlers := map[rpc.Method]rpc.Handler{
		methodOpen:  {Mode: rpc.Ordered, Serve: r.open},
		methodFrame: {Mode: rpc.Ordered, Serve: r.receive},
	}
	conn := rpc.New(ctx, socket, rpc.Config{Handlers: handlers, ReadTimeout: silenceTimeout, Budget: r.Store.Budget(), Log: r.Log})
	<-conn.Done()
	return conn.Err()
}

func (r *Receiver) open(name, answer []byte) ([]byte, error) {
	r.mirror = r.Store.NewMirror()
	r.clock = clockShift{math.MaxInt64 / 2, r.Store.Now().Mono}
	return answer, r.Open(name)
}

func (r *Receiver) receive(frame, answer []byte) ([]byte, error) {
	if r.mirror == nil {
		return nil, errors.New("a frame has come before its stream was opened")
	}
	var h frameHeader
	if _, err := binary.Decode(frame, binary.BigEndian, &h); err != nil {
		return nil, err
	}
	d := engine.Delivery{Changes: frame[frameHeaderSize:], Copying: h.Copying, Shift: r.clock.observe(h.Mono, r.Store.Now().Mono)}
	if err := r.apply(&h, &d); err != nil {
		return nil, err
	}
	if h.End != 0 && r.Copied != nil {
		r.Copied()
	}
	if r.Evicts {
		r.Store.MakeRoom()
	}
	fullness := min(float64(r.Store.DataMemory())/float64(r.Store.MaxMemory()), 2)
	return binary.AppendUvarint(answer, uint64(fullness*wholeCap)), nil
}

// apply asks Admit anew for each shard that it marks or sweeps, so that a large copy keeps no change of role waiting.
func (r *Receiver) apply(h *frameHeader, d *engine.Delivery) error {
	eachShard := func(shards engine.ShardSet, step func(engine.ShardSet) error) error {
		for i := range shards.All() {
			if err := r.Admit(h.Version, func(allowed engine.ShardSet) error { return step(allowed & (1 << i)) }); err != nil {
				return err
			}
		}
		return nil
	}
	err := eachShard(h.Begin, func(shard engine.ShardSet) error {
		r.mirror.BeginCopy(shard, false)
		return nil
	})
	if err != nil {
		return err
	}
	err = r.Admit(h.Version, func(allowed engine.ShardSet) error {
		d.Shards = h.Shards & allowed
		if h.Begin != 0 {
			r.mirror.BeginCopy(0, r.Catalogs)
		}
		return r.mirror.Apply(d)
	})
	if err != nil {
		return err
	}
	return eachShard(h.End, r.mirror.EndCopy)
}
