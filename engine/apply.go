package engine

import (
	"errors"

	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// stale marks a record that a copy from another node has not confirmed yet.
const stale = 1 << 7

var errNoBase = errors.New("a patch came for a value that is not here")

// Mirror applies another store's changes to this one.
//
// A copy is laid over what is there, and only at its end is the rest removed. So it needs no second set of memory, and
// one that is cut short has lost no usage.
type Mirror struct {
	store *Store
	tx    Tx
	ahead table.Lookahead
	// unconfirmed has the catalogs' names that the copy under way has not brought.
	unconfirmed [catalogCount]map[string]bool
}

// NewMirror returns a mirror into s.
func (s *Store) NewMirror() *Mirror { return &Mirror{store: s} }

// Delivery is changes from another store that apply together.
type Delivery struct {
	Changes feed.Changes
	// Shards are those whose changes count, and Copying those among them that are being copied.
	Shards, Copying ShardSet
	// Shift is how far this store's monotonic clock is ahead of the other's.
	Shift limiter.Micros
}

// Apply applies a delivery atomically, and changes its bytes. After an error the shards need a new copy.
func (m *Mirror) Apply(d *Delivery) error {
	if !d.Changes.IsFramed() {
		return ErrMalformed
	}
	var shards ShardSet
	now := limiter.Now{Mono: m.store.Now().Mono}
	for c := range d.Changes.All() {
		if !accept(c, d.Shift, &now) {
			return malformed(c)
		} else if c.Space < spaceCount {
			shards |= d.Shards & (1 << ShardOf(c))
		} else if err := m.applyToCatalog(c); err != nil {
			return err
		}
	}
	m.store.Begin(&m.tx, shards, m.store.Now())
	defer func() {
		m.tx.End()
		m.tx = Tx{} // it points to the delivery and the last collection, which may be large and soon deleted
	}()
	var batch prefetched
	for rest := d.Changes; len(rest) > 0; {
		rest = batch.fill(m.store, rest, &m.ahead)
		for i := range batch.count {
			if c := &batch.changes[i]; c.Space < spaceCount && shards.Has(ShardOf(c)) {
				if err := m.tx.applyChange(c, &batch.keys[i], d); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (m *Mirror) applyToCatalog(c *feed.Change) error {
	id := CatalogID(c.Space - spaceCount)
	delete(m.unconfirmed[id], string(c.Key))
	if c.Op == feed.OpDelete {
		return m.store.SetInCatalog(id, c.Key, nil)
	}
	return m.store.SetInCatalog(id, c.Key, c.Value)
}

// prefetched is changes whose records have been loaded into the cache together.
type prefetched struct {
	changes [64]feed.Change
	keys    [64]Key
	count   int
}

func (b *prefetched) fill(s *Store, from feed.Changes, ahead *table.Lookahead) (rest feed.Changes) {
	for b.count = 0; b.count < len(b.changes) && len(from) > 0; b.count++ {
		c, key := &b.changes[b.count], &b.keys[b.count]
		from = from.Cut(c)
		*key = Key{c.Key, table.Hash(c.Key), c.Slot % Slots}
		ahead.Add(s.shards[key.shard()].tables[c.Space%spaceCount].Load(), key.hash)
	}
	ahead.Load()
	return from
}

func (tx *Tx) applyChange(c *feed.Change, key *Key, d *Delivery) error {
	if c.Op == feed.OpClear {
		tx.clearSpace(space(c.Space), key.Shards())
		return nil
	}
	p := &tx.work.loose.place
	tx.locate(p, space(c.Space), key)
	switch {
	case c.Op == feed.OpDelete:
		tx.remove(p)
	case c.Op == feed.OpPut:
		f, value := p.unpack(c.Value, &tx.store.memory)
		tx.put(p, f, value)
		if p.Record != nil {
			*p.Flags() &^= stale
		}
	case d.Copying.Has(ShardOf(c)): // the copy ends with the whole value
	case c.Op == feed.OpPatchStates:
		tx.patchStates(int(c.Space), key, c.Value)
	case p.Record == nil:
		return errNoBase
	default:
		return tx.patchCollection(c, key)
	}
	return nil
}

// eachRecord visits the records of some shards, a few at a time under their lock. It then removes those for which visit
// returned true.
func (m *Mirror) eachRecord(shards ShardSet, visit func(table.Record) (remove bool)) {
	pause := NewPacer().Pause
	for i := range shards.All() {
		for sp := range space(spaceCount) {
			t := m.store.shards[i].tables[sp].Load()
			for cursor, more := uint64(0), t != nil; more; more = cursor != 0 {
				cursor = m.visitSome(i, sp, cursor, visit)
				pause()
			}
		}
	}
}

func (m *Mirror) visitSome(shard int, sp space, cursor uint64, visit func(table.Record) bool) (next uint64) {
	m.store.Begin(&m.tx, 1<<shard, m.store.Now())
	defer m.tx.End()
	var doomed [][]byte
	next = m.store.shards[shard].tables[sp].Load().Scan(cursor, func(r table.Record) {
		if visit(r) {
			doomed = append(doomed, append([]byte{}, r.Key()...))
		}
	})
	for _, name := range doomed {
		p := &m.tx.work.loose.place
		m.tx.locate(p, sp, &Key{name, table.Hash(name), slotIn(sp, name)})
		m.tx.remove(p)
	}
	return next
}

// BeginCopy comes before the first part of a copy of some shards, and perhaps of the catalogs.
func (m *Mirror) BeginCopy(shards ShardSet, catalogs bool) {
	m.eachRecord(shards, func(r table.Record) bool {
		*r.Flags() |= stale
		return false
	})
	if catalogs {
		m.unconfirmed = m.store.catalogNames()
	}
}

// EndCopy removes what the copy has not brought.
func (m *Mirror) EndCopy(shards ShardSet) error {
	m.eachRecord(shards, func(r table.Record) bool { return *r.Flags()&stale != 0 })
	defer func() { m.unconfirmed = [catalogCount]map[string]bool{} }()
	for id, names := range m.unconfirmed {
		for name := range names {
			if err := m.store.SetInCatalog(CatalogID(id), []byte(name), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReplaceCatalogs makes the catalogs equal to what CopyCatalogs gave.
func (s *Store) ReplaceCatalogs(all feed.Changes) error {
	m := s.NewMirror()
	m.BeginCopy(0, true)
	if err := m.Apply(&Delivery{Changes: all}); err != nil {
		return err
	}
	return m.EndCopy(0)
}
