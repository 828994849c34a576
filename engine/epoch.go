package engine

import "math/rand/v2"

// epochs tells when a shard's keys may have lost charges. It is not stored, so no epoch outlasts the process.
type epochs struct {
	// shard is drawn anew when the shard is emptied, or comes to be served.
	shard uint64
	// keys counts the deletions of limiters. Several keys share each count.
	keys [128]uint32
}

func (e *epochs) of(key *Key) *uint32 { return &e.keys[key.hash%uint64(len(e.keys))] }

func (s *Store) startEpochs(shards ShardSet) {
	for i := range shards.All() {
		s.shards[i].epochs.shard = rand.Uint64()
	}
}

// Epoch returns a number that stays the same only while this process has served the key without a break, and it has not been
// deleted. It may also change when another key is deleted.
func (tx *Tx) Epoch(key *Key) uint64 {
	e := &tx.store.shards[key.Shard()].epochs
	return e.shard + uint64(*e.of(key))
}
