package engine

// Stats is a store's counts since it was made.
type Stats struct {
	Expired, Evicted uint64
	// Keys is the present number in each database.
	Keys [Databases]int
}

// Stats adds up the shards' counts, locking one at a time.
func (s *Store) Stats() (total Stats) {
	for sh := range s.eachShard {
		total.add(sh)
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
	total.Expired += sh.expired
	total.Evicted += sh.evicted
	for db := range total.Keys {
		total.Keys[db] += sh.tables[keySpace(db)].Len()
	}
}
