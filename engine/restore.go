package engine

import (
	"errors"

	"limitd/engine/collection"
	"limitd/engine/feed"
	"limitd/internal/wire"
)

// ErrTooMuchData is the error of restoring more than the memory cap holds.
var ErrTooMuchData = errors.New("the data does not fit in the memory cap")

// Restorer fills a new store from stored changes. The store must have a follower, which is told of
// what has expired meanwhile. Nothing else may change the store until Finish.
type Restorer struct {
	store      *Store
	capLowered bool
	tx         Tx
	// waiting is puts that are applied together, so that their cache misses overlap.
	waiting feed.Changes
	count   int
	shards  ShardSet
	batch   prefetcher
}

// NewRestorer returns a restorer into s, for data that was held under that memory cap. A full store is a little past its
// cap, so only a lower one refuses the data.
func (s *Store) NewRestorer(formerCap int64) *Restorer {
	return &Restorer{store: s, capLowered: s.MaxMemory() < formerCap}
}

// Add takes a put, or a patch to the last put. It copies what it keeps.
func (r *Restorer) Add(c *feed.Change) error {
	if c.Space >= spaceCount {
		if c.Op != feed.OpPut {
			return malformed(c)
		}
		catalog, err := r.store.catalog(CatalogID(c.Space - spaceCount))
		if err != nil {
			return err
		}
		return catalog.Restore(c.Key, c.Value)
	}
	r.waiting = r.waiting.With(c.Op, c.Space, c.Slot, c.Key, c.Value)
	r.shards |= 1 << ShardOf(c)
	r.count++
	if r.count < len(r.batch.changes) {
		return nil
	}
	return r.flush()
}

// Finish applies what is left, and checks that the policies fit together.
func (r *Restorer) Finish() error {
	if err := r.flush(); err != nil {
		return err
	}
	return r.store.policies.CheckUses()
}

func (r *Restorer) flush() error {
	r.store.Begin(&r.tx, r.shards, r.store.Now())
	defer r.tx.End()
	if err := r.batch.each(r.store, r.waiting, r.tx.restore); err != nil {
		return err
	}
	r.waiting, r.count, r.shards = r.waiting[:0], 0, 0
	if r.capLowered && r.store.UsedMemory() > r.store.MaxMemory() {
		return ErrTooMuchData
	}
	return nil
}

func (tx *Tx) restore(c *feed.Change, key *Key) error {
	p := &tx.work.loose
	tx.locate(&p.place, c.Space, key)
	if c.Op == feed.OpPatch && (p.Record == nil || p.form() == form(Limiter)) {
		c.Op = feed.OpPatchStates
	}
	if !accept(c, 0, &tx.now) {
		return malformed(c)
	}
	open := &p.shard.feed.open
	if c.Op != feed.OpPut {
		// The value is shipped whole again, which clears its patches off the disk.
		open.removals = open.removals.With(feed.OpDelete|feed.AfterPatches, p.space, key.slot, key.Name)
		if p.Record != nil {
			p.markWhole()
		}
		if c.Op == feed.OpPatch {
			return tx.patchCollection(c, key)
		}
		tx.patchStates(int(c.Space), key, c.Value)
		return nil
	}
	f, value := p.unpack(c.Value)
	left := f.left(value, &tx.now)
	// A collection stays even if it has expired, because a patch may change that.
	if left <= 0 && f.valueType() < Hash {
		open.removals = open.removals.With(feed.OpDelete, p.space, key.slot, key.Name)
	} else {
		tx.write(&p.place, byte(f), value, left)
	}
	return nil
}

// unpack turns a shipped value into one for a record at p.
func (p *place) unpack(shipped []byte) (form, []byte) {
	f, value := form(shipped[0]), shipped[1:]
	if t := f.valueType(); t >= Hash {
		if expiry, packed := f.split(value); collection.Packed(packed).Outgrown(t.kind()) {
			value, f = startValue(nil, f+boxed, expiry)
			value = p.boxes().add(value, collection.Unpack(t.kind(), packed))
		}
	}
	return f, value
}

func (tx *Tx) patchCollection(c *feed.Change, key *Key) error {
	// The patch was made while the key lived, so it is applied at the dawn of time.
	wall := tx.now.Wall
	tx.now.Wall = 0
	it := tx.Open(int(c.Space), key)
	patch, expiry := wire.NewReader(c.Value), it.Expiry
	for patch.Require(Hash <= it.Type && it.Type <= List); patch.More(); {
		if patch.Rest()[0] == expiryPatch {
			patch.Byte()
			expiry = readExpiry(&patch)
		} else if edit := it.ReadEdit(&patch); patch.OK() {
			it.Edit(&edit)
		}
	}
	it.Save()
	it = tx.Open(int(c.Space), key)
	patch.Require(it.Type != None)
	if patch.OK() && expiry != it.Expiry {
		it.SetExpiry(expiry)
	}
	tx.now.Wall = wall
	if !patch.OK() {
		return malformed(c)
	}
	it.table().Hasten(it.Entry, tx.expiryIn(it.TimeLeft()))
	return nil
}
