package engine

import (
	"errors"

	"limitd/engine/limiter"
)

var (
	// ErrUnavailable is wrapped by every error that says that this node cannot decide just now.
	ErrUnavailable = errors.New("limitd cannot decide")
	// ErrNotServed is the error of a call on a shard that this node holds only a copy of, or not at all.
	ErrNotServed error = Unavailable("this node does not decide for the key")
)

// Unavailable is a cause of ErrUnavailable.
type Unavailable string

func (u Unavailable) Error() string { return string(u) }

// Is makes errors.Is find ErrUnavailable.
func (Unavailable) Is(target error) bool { return target == ErrUnavailable }

// Serve makes the store decide for those shards alone. Once it returns, no call on another is under way.
func (s *Store) Serve(shards ShardSet) {
	if shards != s.Served() {
		s.exclusively(func() {
			s.startEpochs(shards &^ s.Served())
			s.served.Store(uint64(shards))
		})
	}
}

// Served returns the shards of the last Serve: at first, all.
func (s *Store) Served() ShardSet { return ShardSet(s.served.Load()) }

// ServeUntil makes the store stop deciding at that monotonic time, unless it is given a later one first.
func (s *Store) ServeUntil(mono limiter.Micros) { s.servedUntil.Store(int64(mono)) }

// Serves says whether the store decides for all of those shards at that time. The answer lasts while they are locked.
func (s *Store) Serves(shards ShardSet, at Instant) bool {
	return shards&^s.Served() == 0 && int64(at.Mono) < s.servedUntil.Load()
}

// Occupied returns the shards that hold any record.
func (s *Store) Occupied() (shards ShardSet) {
	i := 0
	for sh := range s.eachShard {
		for sp := range sh.tables {
			if sh.tables[sp].Len() > 0 {
				shards |= 1 << i
			}
		}
		i++
	}
	return shards
}

// Drop removes all that some shards hold.
func (s *Store) Drop(shards ShardSet) {
	var tx Tx
	s.Begin(&tx, shards, s.Now())
	defer tx.End()
	for sp := range space(spaceCount) {
		tx.clearSpace(sp, shards)
	}
}
