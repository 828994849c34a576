package engine

import (
	"bytes"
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
	// unconfirmed has the catalogs' names that the copy under way has not brought.
	unconfirmed map[catalogName]bool
}

type catalogName struct {
	id   CatalogID
	name string
}

func nameOf(c *feed.Change) catalogName {
	return catalogName{CatalogID(c.Space - spaceCount), string(c.Key)}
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
	var tx Tx
	m.store.Begin(&tx, shards, m.store.Now())
	defer tx.End()
	return new(prefetcher).each(m.store, d.Changes, func(c *feed.Change, key *Key) error {
		if c.Space >= spaceCount || !shards.Has(ShardOf(c)) {
			return nil
		}
		return tx.applyChange(c, key, d)
	})
}

func (m *Mirror) applyToCatalog(c *feed.Change) error {
	id := CatalogID(c.Space - spaceCount)
	delete(m.unconfirmed, nameOf(c))
	if c.Op == feed.OpDelete {
		return m.store.SetInCatalog(id, c.Key, nil)
	}
	return m.store.SetInCatalog(id, c.Key, c.Value)
}

// prefetcher loads the records of several changes into the cache together.
type prefetcher struct {
	changes [64]feed.Change
	keys    [64]Key
	ahead   Lookahead
}

// each applies changes in order, until one fails.
func (b *prefetcher) each(s *Store, changes feed.Changes, apply func(*feed.Change, *Key) error) error {
	for len(changes) > 0 {
		n := 0
		for ; n < len(b.changes) && len(changes) > 0; n++ {
			c, key := &b.changes[n], &b.keys[n]
			changes = changes.Cut(c)
			*key = Key{c.Key, table.Hash(c.Key), c.Slot % Slots}
			b.ahead.Add(&s.shards[key.Shard()].tables[c.Space%spaceCount], key.hash)
		}
		b.ahead.Load()
		for i := range n {
			if err := apply(&b.changes[i], &b.keys[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *Tx) applyChange(c *feed.Change, key *Key, d *Delivery) error {
	if c.Op == feed.OpClear {
		tx.clearSpace(c.Space, key.Shards())
		return nil
	}
	p := &tx.work.loose.place
	tx.locate(p, c.Space, key)
	switch {
	case c.Op == feed.OpDelete:
		tx.remove(p)
	case c.Op == feed.OpPut:
		f, value := p.unpack(c.Value)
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
	var tx Tx
	pause := NewPacer().Pause
	for i := range shards.All() {
		for sp := range space(spaceCount) {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				cursor = m.visitSome(&tx, i, sp, cursor, visit)
				pause()
			}
		}
	}
}

func (m *Mirror) visitSome(tx *Tx, shard int, sp space, cursor uint64, visit func(table.Record) bool) (next uint64) {
	m.store.Begin(tx, 1<<shard, m.store.Now())
	defer tx.End()
	var doomed [][]byte
	next = m.store.shards[shard].tables[sp].Scan(cursor, func(r table.Record) {
		if visit(r) {
			doomed = append(doomed, bytes.Clone(r.Key()))
		}
	})
	for _, name := range doomed {
		p := &tx.work.loose.place
		tx.locate(p, sp, &Key{name, table.Hash(name), slotIn(sp, name)})
		tx.remove(p)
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
		m.unconfirmed = map[catalogName]bool{}
		for c := range m.store.CopyCatalogs().All() {
			m.unconfirmed[nameOf(c)] = true
		}
	}
}

// EndCopy removes what the copy has not brought.
func (m *Mirror) EndCopy(shards ShardSet) error {
	m.eachRecord(shards, func(r table.Record) bool { return *r.Flags()&stale != 0 })
	defer func() { m.unconfirmed = nil }()
	for gone := range m.unconfirmed {
		if err := m.store.SetInCatalog(gone.id, []byte(gone.name), nil); err != nil {
			return err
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
