package engine

import (
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// place is where a key's record is, or would be. Every change to a record goes through the methods here, or
// follows willWrite.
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
	p.key, p.shard, p.space, p.described = key, &tx.store.shards[key.Shard()], sp, false
	p.Entry = p.table().Find(key.hash, key.Name)
}

func (p *place) table() *table.Table { return &p.shard.tables[p.space%spaceCount] }

func (p *place) form() form { return formOf(p.Record) }

func (p *place) boxes() *boxes { return &p.shard.boxes[p.space%Databases] }

// timeLeft returns how long the record at p still lives: zero or less if there is none.
func (tx *Tx) timeLeft(p *place) limiter.Micros {
	if p.Record == nil {
		return 0
	}
	return p.form().left(p.Value(), &tx.now)
}

func (tx *Tx) expiryIn(left limiter.Micros) table.Time {
	if left == forever {
		return table.Forever
	}
	return table.Time(tx.now.Mono + left)
}

// willWrite must come before any change to the record at p, or to its absence.
func (tx *Tx) willWrite(p *place) {
	tx.wrote = true
	if tx.undo.active || len(p.shard.watches) > 0 {
		tx.undo.save(p)
		p.shard.touchWatch(p)
	}
}

// put stores a value at p, or removes the record if the value has expired.
func (tx *Tx) put(p *place, f form, value []byte) {
	left := f.left(value, &tx.now)
	if left <= 0 {
		p.boxes().drop(f, value)
		tx.remove(p)
		return
	}
	tx.willWrite(p)
	if p.Record == nil {
		tx.write(p, p.shard.feed.newRecord|byte(f), value, left)
		p.markWhole()
		return
	}
	if !p.described {
		p.markWhole()
	}
	old := p.Value()
	p.shard.feed.weigh(max(0, len(value)-len(old)))
	if p.form() == f && len(old) == len(value) && !f.isBoxed() && left >= f.left(old, &tx.now) {
		copy(old, value)
		return
	}
	p.boxes().drop(p.form(), old)
	tx.write(p, *p.Flags()&^valueFlags|byte(f), value, left)
}

// write is put without any bookkeeping.
func (tx *Tx) write(p *place, flags byte, value []byte, left limiter.Micros) {
	p.Entry = p.table().Put(p.Entry, p.key.hash, flags, p.key.Name, value, tx.expiryIn(left))
}

// remove deletes the record at p, if there is one.
func (tx *Tx) remove(p *place) {
	if p.Record == nil {
		return
	}
	tx.willWrite(p)
	p.shard.removing(p.space, p.key.slot, p.Record)
	p.table().Delete(p.Entry, p.key.hash)
	p.Entry = table.Entry{}
}

// removing does the bookkeeping for a record that is about to go.
func (sh *shard) removing(sp space, slot uint16, r table.Record) {
	if sh.feed.mark != 0 {
		sh.markRemoved(sp, slot, r)
	}
	sh.boxes[sp%Databases].drop(formOf(r), r.Value())
}

func (sh *shard) clear(sp space) {
	sh.tables[sp].Clear()
	if sp < Databases {
		sh.feed.journals[sp] = nil
		sh.boxes[sp].clear()
	}
}
