package replication

import (
	"encoding/binary"
	"math"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/link"
)

// Receiver applies a sender's stream to a store.
type Receiver struct {
	Store *engine.Store
	// Catalogs says that the stream carries them.
	Catalogs bool
	// TellsMemory says that the sender has asked how full this node is.
	TellsMemory bool
	// Admit runs apply with the shards that the sender may change, and keeps that true meanwhile. version is that of the
	// sender's Order.
	Admit func(version uint64, apply func(engine.ShardSet) error) error
	// Copied, if not nil, is called at the end of each copy.
	Copied func()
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

// Run receives until the connection fails.
func (r *Receiver) Run(conn *link.Conn) error {
	mirror, clock := r.Store.NewMirror(), clockShift{math.MaxInt64 / 2, r.Store.Now().Mono}
	var reply []byte
	for {
		message, err := conn.Receive(silenceTimeout)
		if err != nil {
			return err
		}
		var h frameHeader
		if _, err := binary.Decode(message, binary.BigEndian, &h); err != nil {
			return err
		}
		d := engine.Delivery{Changes: message[frameHeaderSize:], Copying: h.Copying, Shift: clock.observe(h.Mono, r.Store.Now().Mono)}
		if err := r.apply(mirror, &h, &d); err != nil {
			return err
		}
		if h.End != 0 && r.Copied != nil {
			r.Copied()
		}
		reply = binary.BigEndian.AppendUint64(link.Start(reply), h.Number)
		if r.TellsMemory {
			r.Store.MakeRoom() // or the sender would refuse writes until this node has some of its own
			reply = binary.BigEndian.AppendUint32(reply, uint32(min(float64(r.Store.DataMemory())/float64(r.Store.MaxMemory()), 2)*wholeCap))
		}
		if err := conn.Send(reply); err != nil {
			return err
		}
	}
}

// apply asks Admit anew for each shard that it marks or sweeps, so that a large copy keeps no change of role waiting.
func (r *Receiver) apply(mirror *engine.Mirror, h *frameHeader, d *engine.Delivery) error {
	eachShard := func(shards engine.ShardSet, step func(engine.ShardSet) error) error {
		for i := range shards.All() {
			if err := r.Admit(h.Version, func(allowed engine.ShardSet) error { return step(allowed & (1 << i)) }); err != nil {
				return err
			}
		}
		return nil
	}
	err := eachShard(h.Begin, func(shard engine.ShardSet) error {
		mirror.BeginCopy(shard, false)
		return nil
	})
	if err != nil {
		return err
	}
	err = r.Admit(h.Version, func(allowed engine.ShardSet) error {
		d.Shards = h.Shards & allowed
		if h.Begin != 0 {
			mirror.BeginCopy(0, r.Catalogs)
		}
		return mirror.Apply(d)
	})
	if err != nil {
		return err
	}
	return eachShard(h.End, mirror.EndCopy)
}
