package engine

import (
	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// A checkpoint locks all shards just long enough to start a new interval. The records that were marked in the old one are then
// collected a few at a time, while calls go on. A write to one that is not collected yet ships it first. So a batch holds no
// chain by halves.

// feedSource is the store as its change feed uses it. The feed's mutex guards it.
type feedSource struct {
	*Store
	// spare keeps each shard's last list of marks for reuse.
	spare [ShardCount][]byte
	// lastSize predicts how much each shard ships.
	lastSize [ShardCount]int
}

// Feed returns the store's change feed.
func (s *Store) Feed() *feed.Feed { return s.feed }

// minBacklog is the least that may wait for a follower, however low the memory cap.
const minBacklog = 16 << 20

// largePart is about the most that a shard ships in one buffer, and keeps for its next marks. One hash tag can bring a whole batch
// to one shard, and a buffer that large takes several times its size to grow.
const largePart = 512 << 10

// MaxBacklog is small beside the memory cap, and stops where a copy of everything would be cheaper.
func (s *feedSource) MaxBacklog() int {
	return int(max(minBacklog, min(s.MaxMemory()/16, 2*s.UsedMemory())))
}

func (s *feedSource) Mono() limiter.Micros { return s.Now().Mono }

func (s *feedSource) StartMarking() {
	s.exclusively(func() {
		for i := range s.shards {
			s.shards[i].feed.mark = evenMark
			s.shards[i].feed.newRecord = unshipped
		}
	})
}

func (s *feedSource) MarkedBytes() (bytes int) {
	for sh := range s.eachShard {
		bytes += len(sh.feed.open.marked) + len(sh.feed.open.removals)
	}
	return bytes
}

func (s *feedSource) Checkpoint(batch *feed.Batch, frozen, pause func()) {
	var buffers [ShardCount]feed.Changes
	for i, size := range s.lastSize {
		buffers[i] = make(feed.Changes, 0, size+size/8)
	}
	var ended [ShardCount]interval
	var tx Tx
	s.Begin(&tx, AllShards, s.Now())
	batch.Mono, batch.Wall = tx.now.Mono, tx.now.Wall
	frozen()
	for i := range s.shards {
		f := &s.shards[i].feed
		ended[i] = f.open
		f.uncollected = f.open.marked
		f.open = interval{marked: s.spare[i]}
		f.mark ^= bothMarks
		f.shipped = buffers[i]
	}
	tx.End()

	var ahead table.Lookahead
	for i := range s.shards {
		sh, marked := &s.shards[i], ended[i].marked
		batch.Add(ended[i].removals)
		for rest := marked; len(rest) > 0; pause() {
			rest = sh.collect(rest, &ahead, batch)
		}
		sh.mu.Lock()
		batch.Add(sh.feed.shipped)
		s.lastSize[i] = min(len(sh.feed.shipped), largePart)
		sh.feed.shipped, sh.feed.uncollected = nil, nil
		sh.mu.Unlock()
		s.spare[i] = nil
		if len(marked) >= cap(marked)/4 && cap(marked) <= largePart {
			s.spare[i] = marked[:0]
		}
	}
}

// ShardOf returns the number of the shard that a change to a key belongs to.
func ShardOf(c *feed.Change) int { return int(c.Slot % Slots / SlotsPerShard) }

// AppendChanges appends a batch's changes to some shards, and to the catalogs.
func AppendChanges(dst feed.Changes, batch *feed.Batch, shards ShardSet) feed.Changes {
	var first feed.Change
	for _, part := range batch.Parts {
		part.Cut(&first)
		if first.Space >= spaceCount || shards.Has(ShardOf(&first)) {
			dst = append(dst, part...)
		}
	}
	return dst
}

// collect ships the first few of the marked records, unless a write has, and returns the others.
func (sh *shard) collect(marked []byte, ahead *table.Lookahead, batch *feed.Batch) (rest []byte) {
	var keys [64]markedKey
	n := 0
	for ; n < len(keys) && len(marked) > 0; n++ {
		marked = keys[n].cutFrom(marked)
		ahead.Add(&sh.tables[keys[n].space], keys[n].hash)
	}
	ahead.Load()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for i := range n {
		if len(sh.feed.shipped) >= largePart {
			batch.Add(sh.feed.shipped)
			sh.feed.shipped = make(feed.Changes, 0, largePart+largePart/8)
		}
		sh.collectOne(&keys[i])
	}
	return marked
}

func (sh *shard) collectOne(m *markedKey) {
	if e := sh.tables[m.space].Find(m.hash, m.Name); e.Record != nil {
		sh.shipIfUncollected(m.space, m.slot, e.Record)
	}
}

// clearSpace removes all records of a space from shards that tx holds.
func (tx *Tx) clearSpace(sp space, shards ShardSet) {
	tx.wrote = true
	tx.store.startEpochs(shards)
	for i := range shards.All() {
		sh := &tx.store.shards[i]
		isNews := sh.feed.mark != 0 && sh.tables[sp].Len() > 0
		// A batch that is being collected still needs its records.
		for isNews && len(sh.feed.uncollected) > 0 {
			var m markedKey
			sh.feed.uncollected = m.cutFrom(sh.feed.uncollected)
			sh.collectOne(&m)
		}
		sh.clear(sp)
		if isNews {
			sh.feed.open.removals = sh.feed.open.removals.With(feed.OpClear, sp, uint16(i*SlotsPerShard), nil)
		}
	}
}
