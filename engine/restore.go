package engine

import (
	"errors"
	"fmt"

	"limitd/engine/collection"
	"limitd/engine/table"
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
	waiting Changes
	count   int
	ahead   Lookahead
}

const restoreBatch = 64

// NewRestorer returns a restorer into s, for data that was held under that memory cap. A full store is a little past its
// cap, so only a lower one refuses the data.
func (s *Store) NewRestorer(formerCap int64) *Restorer {
	return &Restorer{store: s, capLowered: s.MaxMemory() < formerCap}
}

// Add takes a put, or a patch to the last put. It copies what it keeps.
func (r *Restorer) Add(c *Change) error {
	if catalog := int(c.Space) - spaceCount; catalog >= 0 {
		if catalog >= catalogCount || r.store.catalogs[catalog] == nil {
			return fmt.Errorf("unknown space %d", c.Space)
		}
		return r.store.catalogs[catalog].Restore(c.Key, c.Value)
	}
	r.waiting = r.waiting.with(c.Op, space(c.Space), c.Slot, c.Key, c.Value)
	if r.count++; r.count < restoreBatch {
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

func (r *Restorer) flush() (err error) {
	var (
		changes [restoreBatch]Change
		keys    [restoreBatch]Key
		shards  ShardSet
	)
	for i, rest := 0, r.waiting; i < r.count; i++ {
		c := &changes[i]
		rest = rest.Cut(c)
		keys[i] = Key{c.Key, table.Hash(c.Key), c.Slot % Slots}
		shards |= keys[i].Shards()
		r.ahead.Add(r.store.shards[keys[i].shard()].tables[c.Space].Load(), keys[i].hash)
	}
	r.ahead.Load()

	r.store.Begin(&r.tx, shards, r.store.Now())
	defer r.tx.End()
	// Values are trusted once their checksums hold, so a fault in reading one means damage.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a record is malformed: %v", cause)
		}
	}()
	for i := range r.count {
		r.tx.restore(&changes[i], &keys[i])
	}
	if r.waiting, r.count = r.waiting[:0], 0; r.capLowered && r.store.UsedMemory() > r.store.MaxMemory() {
		return ErrTooMuchData
	}
	return nil
}

func (tx *Tx) restore(c *Change, key *Key) {
	p := &tx.work.loose
	tx.locate(&p.place, space(c.Space), key)
	feed := &p.shard.feed
	if c.Op == OpPatch {
		// The value is shipped whole again, which clears its patches off the disk.
		feed.open.removals = feed.open.removals.with(OpDelete|afterPatches, p.space, key.slot, key.Name)
		if p.Record == nil || p.form() == form(Limiter) {
			tx.patchStates(int(c.Space), key, c.Value)
		} else {
			tx.patchCollection(int(c.Space), key, c.Value)
		}
		return
	}
	f, value := form(c.Value[0]), c.Value[1:]
	left, t := f.left(value, &tx.now), f.valueType()
	if t >= Hash {
		// It stays even if it has expired, because a patch may change that.
		if expiry, packed := f.split(value); collection.Packed(packed).Outgrown(t.kind()) {
			value, f = startValue(nil, f+boxed, expiry)
			value = p.boxes().add(value, collection.Unpack(t.kind(), packed), &tx.store.memory)
		}
	} else if left <= 0 {
		feed.open.removals = feed.open.removals.with(OpDelete, p.space, key.slot, key.Name)
		return
	}
	tx.write(&p.place, byte(f), value, left)
}

func (tx *Tx) patchCollection(db int, key *Key, patch []byte) {
	// The patch was made while the key lived, so it is applied at the dawn of time.
	wall := tx.now.Wall
	tx.now.Wall = 0
	it := tx.Open(db, key)
	it.markWhole()
	for expiry := it.Expiry; ; {
		var edit collection.Edit
		switch {
		case len(patch) == 0:
			it.Save()
			it = tx.Open(db, key)
			it.SetExpiry(expiry)
			tx.now.Wall = wall
			it.table().Hasten(it.Entry, tx.expiryIn(it.TimeLeft()))
			return
		case patch[0] == expiryPatch:
			expiry, patch = expires.split(patch[1:])
		default:
			patch = edit.Cut(patch, it.Kind)
			it.Edit(&edit)
		}
	}
}
