package engine

import (
	"iter"
	"math/bits"
)

// ShardCount is the number of shards, each of which holds a run of slots.
const ShardCount = 64

// SlotsPerShard is the length of that run.
const SlotsPerShard = Slots / ShardCount

// ShardSet has a bit for each shard.
type ShardSet uint64

// AllShards locks the whole store.
const AllShards = ^ShardSet(0)

// Has says whether the shard with that number is in the set.
func (s ShardSet) Has(shard int) bool { return s>>shard&1 != 0 }

// All yields the shards' numbers.
func (s ShardSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; s != 0 && yield(bits.TrailingZeros64(uint64(s))); s &= s - 1 {
		}
	}
}
