package engine

import (
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// DecisionCounts counts calls by their deciding limit's algorithm and their result. PEEK,
// REFUND, CLEAR and repeats that are answered from memory are left out.
type DecisionCounts [limiter.NumAlgorithms][policy.NumResults]uint64

type shardStats struct {
	decisions        DecisionCounts
	expired, evicted uint64
}

// Stats is a store's counts since it was made.
type Stats struct {
	Decisions        DecisionCounts
	Expired, Evicted uint64
	// Keys is the present number in each database.
	Keys [Databases]int
}

// Total returns the decisions with that result.
func (c *DecisionCounts) Total(result policy.Result) (n uint64) {
	for algorithm := range c {
		n += c[algorithm][result]
	}
	return n
}

// Stats adds up the shards' counts, locking one at a time.
func (s *Store) Stats() (total Stats) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		total.add(sh)
		sh.mu.Unlock()
	}
	return total
}

// Stats is the store's Stats, for a tx that holds all shards.
func (tx *Tx) Stats() (total Stats) {
	for i := range tx.store.shards {
		total.add(&tx.store.shards[i])
	}
	return total
}

func (total *Stats) add(sh *shard) {
	for algorithm, counts := range sh.stats.decisions {
		for result, n := range counts {
			total.Decisions[algorithm][result] += n
		}
	}
	total.Expired += sh.stats.expired
	total.Evicted += sh.stats.evicted
	for db := range total.Keys {
		total.Keys[db] += sh.size(keySpace(db))
	}
}
