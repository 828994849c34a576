package engine

import "limitd/engine/budget"

const (
	// heavyWrite is the size from which a write is refused if there is no memory to ship it.
	heavyWrite = 1 << 10
	// markWeight is what a changed record costs on its way, beyond its key and value.
	markWeight = 64
	// weightStep is how much a shard gathers before it tells the budget.
	weightStep = 16 << 10
	// A value that is shipped whole exists shippedCopies times more for a moment. That matters from bulkyValue on.
	shippedCopies, bulkyValue = 5, 256 << 10
)

// canCopy says whether there is memory for that many copies of a value.
func (s *Store) canCopy(size, copies int) bool {
	return size < bulkyValue || int64(copies*size) <= s.budget.Room(budget.Work)
}

// canShip says whether the large collections among keys could be shipped whole.
func (tx *Tx) canShip(db int, keys []Key) bool {
	for i := range keys {
		if sh := &tx.store.shards[keys[i].Shard()]; sh.feed.mark != 0 && len(sh.boxes[db].Values) > 0 {
			if it := tx.Open(db, &keys[i]); it.Large != nil && !tx.store.canCopy(it.Large.PackedSize(), shippedCopies) {
				return false
			}
		}
	}
	return true
}

// canRebuild says whether a state can be rebuilt at twice that size, and then shipped.
func (tx *Tx) canRebuild(sh *shard, size int) bool {
	copies := 2
	if sh.feed.mark != 0 {
		copies = shippedCopies
	}
	return tx.store.canCopy(2*size, copies)
}

// hasRoomForOverride says whether overrides of that size can gain one. They are copied whole for a new replica, and when their
// policy is deleted.
func (s *Store) hasRoomForOverride(size int, followed bool) bool {
	followed = followed || s.feed.Followed()
	return s.memory.roomForNewKey() && (!followed || s.canCopy(size, shippedCopies))
}

// weigh notes bytes that the next batch will carry.
func (f *shardFeed) weigh(bytes int) {
	f.weight += 2 * bytes
	if f.weight >= weightStep {
		if f.mark != 0 {
			f.feed.Weigh(f.weight)
		}
		f.weight = 0
	}
}
