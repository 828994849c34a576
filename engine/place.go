package engine

import (
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// place is where a key's record is, or would be. Every change to a record goes through
// its methods.
type place struct {
	table.Entry
	key   *Key
	shard *shard
	space space
	// described says that the coming change is in the record's journal already.
	described bool
}

// locate fills p with the place of key. The record there may have expired.
func (tx *Tx) locate(p *place, sp space, key *Key) {
	p.key, p.shard, p.space, p.Entry = key, &tx.store.shards[key.shard()], sp, table.Entry{}
	p.described = false
	if t := p.table(); t != nil {
		p.Entry = t.Find(key.hash, key.Name)
	}
}

func (p *place) table() *table.Table { return p.shard.tables[p.space%spaceCount].Load() }

// timeLeft returns how long the record at p still lives: zero or less if there is none.
func (tx *Tx) timeLeft(p *place) limiter.Micros {
	if p.Record == nil {
		return 0
	}
	return statesLeft(p.Value(), &tx.now)
}

func (tx *Tx) expiryIn(left limiter.Micros) table.Time { return table.Time(tx.now.Mono + left) }

// willWrite must come before any change to the record at p, or to its absence.
func (tx *Tx) willWrite(p *place) {}

// put stores value at p, or removes the record if value has expired.
func (tx *Tx) put(p *place, value []byte) {
	left := statesLeft(value, &tx.now)
	if left <= 0 {
		tx.remove(p)
		return
	}
	tx.willWrite(p)
	if p.Record != nil {
		if !p.described {
			p.markWhole()
		}
		tx.write(p, *p.Flags()&^valueFlags, value, left)
	} else {
		tx.write(p, p.shard.feed.newRecord, value, left)
		p.markWhole()
	}
}

// write is put without any bookkeeping.
func (tx *Tx) write(p *place, flags byte, value []byte, left limiter.Micros) {
	t := p.table()
	if t == nil {
		t = table.New(&tx.store.memory.used)
		p.shard.tables[p.space].Store(t)
	}
	p.Entry = t.Put(p.Entry, p.key.hash, flags, p.key.Name, value, tx.expiryIn(left))
}

// remove deletes the record at p, if there is one.
func (tx *Tx) remove(p *place) {
	if p.Record == nil {
		return
	}
	if tx.willWrite(p); p.shard.feed.mark != 0 {
		p.shard.markRemoved(p.space, p.key.slot, p.Record)
	}
	p.table().Delete(p.Entry, p.key.hash)
	p.Entry = table.Entry{}
}

func (sh *shard) clear(sp space) {
	if t := sh.tables[sp].Load(); t != nil {
		t.Clear()
	}
	if sp < Databases {
		sh.feed.journals[sp] = nil
	}
}
