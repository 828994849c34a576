package engine

import (
	"encoding/binary"

	"limitd/engine/feed"
	"limitd/engine/table"
	"limitd/internal/wire"
)

// A record's flags. The low four bits describe its value, and are shipped with it.
const (
	valueFlags = 0x0f
	// A record that changed in an interval has the mark of that interval's parity until it is shipped.
	evenMark  = 1 << 4
	oddMark   = 1 << 5
	bothMarks = evenMark | oddMark
	// unshipped marks a record that no consumer has seen, whose removal is therefore no news.
	unshipped = 1 << 6
)

// interval is what happened in one shard between two cuts.
type interval struct {
	// marked lists the records that got the interval's mark: space, slot, hash, then the key with its length.
	marked []byte
	// removals apply before the marked records.
	removals feed.Changes
}

// journal is the patches of a large value, which spare shipping all of it for a small write.
type journal struct {
	// pending has not been shipped yet.
	pending []byte
	// shipped counts the bytes of patches since the value was shipped whole. Once they outweigh the
	// value, it is shipped whole again.
	shipped int
	// void says that the value has changed in a way that no patch describes.
	void bool
}

// shardFeed is a shard's part of the change feed.
type shardFeed struct {
	// mark is the present interval's, or 0 if nobody follows the feed.
	mark byte
	// newRecord is the flags that a new record starts with: unshipped, or 0 if nobody follows.
	newRecord byte
	open      interval
	// uncollected is the marks of the interval that ended last, until its batch is complete.
	uncollected []byte
	// shipped collects their records.
	shipped  feed.Changes
	journals [Databases]map[string]*journal
	// suspensions counts the copies that are ending, during which values ship whole.
	suspensions int
	// weight is what the feed has not been told yet.
	weight int
	feed   *feed.Feed
}

func (f *shardFeed) journalOf(sp space, key []byte) *journal {
	if sp >= Databases || len(f.journals[sp]) == 0 {
		return nil
	}
	return f.journals[sp][string(key)]
}

// ship adds a record to the batch that ended last, and takes its mark off.
func (sh *shard) ship(sp space, slot uint16, r table.Record) {
	f := &sh.feed
	*r.Flags() &^= bothMarks | unshipped
	op, j := feed.OpPut, f.journalOf(sp, r.Key())
	if j != nil && !j.void {
		op = feed.OpPatch
		if formOf(r) == form(Limiter) {
			op = feed.OpPatchStates
		}
		f.shipped = f.shipped.With(op, sp, slot, r.Key(), j.pending)
		j.shipped, j.pending = j.shipped+len(j.pending), nil
		return
	}
	if j != nil {
		op |= feed.AfterPatches
		delete(f.journals[sp], string(r.Key()))
	}
	f.shipped = sh.withRecord(f.shipped, op, sp, slot, r)
}

// withRecord appends a record's form and value. A large collection is shipped packed.
func (sh *shard) withRecord(changes feed.Changes, op feed.Op, sp space, slot uint16, r table.Record) feed.Changes {
	f, value := formOf(r), r.Value()
	if !f.isBoxed() {
		return changes.With(op, sp, slot, r.Key(), []byte{byte(f)}, value)
	}
	expiry, _ := f.split(value)
	large := sh.boxes[sp].at(f, value)
	value, f = startValue(make([]byte, 0, expirySize+large.PackedSize()), f-boxed, expiry)
	return changes.With(op, sp, slot, r.Key(), []byte{byte(f)}, large.AppendPacked(value))
}

// shipIfUncollected saves a record that belongs to the last checkpoint and is about to change.
func (sh *shard) shipIfUncollected(sp space, slot uint16, r table.Record) {
	if *r.Flags()&(sh.feed.mark^bothMarks) != 0 {
		sh.ship(sp, slot, r)
	}
}

// mark puts the record at p into the present interval.
func (p *place) mark() {
	f := &p.shard.feed
	if *p.Flags()&f.mark == 0 {
		p.shard.shipIfUncollected(p.space, p.key.slot, p.Record)
		*p.Flags() |= f.mark
		f.weigh(markWeight/2 + len(p.key.Name))
		marked := binary.BigEndian.AppendUint16(append(f.open.marked, p.space), p.key.slot)
		f.open.marked = wire.AppendField(binary.LittleEndian.AppendUint64(marked, p.key.hash), p.key.Name)
	}
}

// markedKey is an entry of an interval's list.
type markedKey struct {
	Key
	space space
}

func (m *markedKey) cutFrom(marked []byte) (rest []byte) {
	m.space, m.slot, m.hash = marked[0], binary.BigEndian.Uint16(marked[1:]), binary.LittleEndian.Uint64(marked[3:])
	m.Name, rest = wire.CutField(marked[11:])
	return rest
}

// markWhole must come before a change to the record at p that no patch describes.
func (p *place) markWhole() {
	if p.shard.feed.mark == 0 {
		return
	}
	if *p.Flags()&p.shard.feed.mark == 0 {
		p.shard.feed.weigh(len(p.Value()))
	}
	p.mark()
	if j := p.shard.feed.journalOf(p.space, p.key.Name); j != nil {
		j.void, j.pending = true, nil
	}
}

// markPatched must come before a change to a value of that size that the caller can describe. It
// returns the journal to describe it in, or nil if there is no need.
func (p *place) markPatched(size int) *journal {
	f := &p.shard.feed
	if f.mark == 0 {
		return nil
	}
	alreadyChanged := *p.Flags()&f.mark != 0
	p.mark()
	j := f.journalOf(p.space, p.key.Name)
	if j == nil && !alreadyChanged && f.suspensions == 0 {
		j = p.startJournal()
	}
	if j == nil || j.void || j.shipped+len(j.pending) > size {
		p.markWhole()
		return nil
	}
	return j
}

func (p *place) startJournal() *journal {
	journals, j := &p.shard.feed.journals[p.space], &journal{}
	if *journals == nil {
		*journals = map[string]*journal{}
	}
	(*journals)[string(p.key.Name)] = j
	return j
}

// markRemoved must come before a record is removed.
func (sh *shard) markRemoved(sp space, slot uint16, r table.Record) {
	f := &sh.feed
	sh.shipIfUncollected(sp, slot, r)
	op := feed.OpDelete
	if f.journalOf(sp, r.Key()) != nil {
		op |= feed.AfterPatches
		delete(f.journals[sp], string(r.Key()))
	}
	if *r.Flags()&unshipped == 0 || op != feed.OpDelete {
		f.open.removals = f.open.removals.With(op, sp, slot, r.Key())
		f.weigh(markWeight/4 + len(r.Key()))
	}
}

// slotIn returns the slot of a record's name.
func slotIn(sp space, name []byte) uint16 {
	if sp >= Databases {
		return binary.BigEndian.Uint16(name)
	}
	return slotOf(name)
}
