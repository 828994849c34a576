package engine

import (
	"fmt"
	"testing"
	"time"

	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/internal/fakeclock"
)

// chargeNewKey takes a unit of a token bucket that refills in an hour.
func chargeNewKey(s *Store, name []byte) error {
	bucket := limiter.Limit{Max: 10, Period: limiter.Hour, Rate: limiter.Rate{Units: 1, Scale: 1}}
	key := NewKey(name)
	var tx Tx
	s.MakeRoom()
	s.Begin(&tx, key.Shards(), s.Now())
	defer tx.End()
	if err := tx.AdmitNewState(); err != nil {
		return err
	}
	ref := StateRef{Identity: bucket.AppendIdentity(nil, "")}
	tx.FindState(&ref, 0, &key)
	tx.SaveState(&ref, tx.ChargeState(&ref, &bucket, &limiter.Demand{Cost: 1}))
	return nil
}

// With eviction the data stays at the cap, so it has nothing to lend to changes that wait.
func TestNewKeysGoOnWhenAFollowerStallsOrLeaves(t *testing.T) {
	for _, c := range []struct{ leaves, hasDisk bool }{{false, true}, {false, false}, {true, false}} {
		clock := fakeclock.New(fakeclock.Start)
		s := New(Config{Clock: clock, MaxMemory: 16 << 20, Available: 64 << 20, WhenFull: Evict})
		defer s.Close()
		replica := s.Feed().Follow()
		var disk *feed.Follower
		if c.leaves {
			replica.Close()
		}
		if c.hasDisk {
			disk = s.Feed().Follow()
		}
		for i := range 30_000 {
			if err := chargeNewKey(s, fmt.Appendf(nil, "%01000d", i)); err != nil {
				t.Fatalf("%+v: key %d: %v", c, i, err)
			}
			if i%800 != 0 {
				continue
			}
			clock.Advance(100 * time.Millisecond)
			s.Tend(func() {})
			if disk != nil {
				batches, lost := disk.Next(func() {})
				disk.Done(batches)
				if lost {
					t.Fatal("a follower that keeps up has lost changes")
				}
			}
		}
		if _, lost := replica.Next(func() {}); !c.leaves && !lost {
			t.Error("the stalled follower is not told that it needs a copy")
		}
	}
}

func TestARoundUnderOneTagComesInSmallParts(t *testing.T) {
	clock := fakeclock.New(fakeclock.Start)
	s := New(Config{Clock: clock, MaxMemory: 1 << 30})
	defer s.Close()
	const keys = 4000
	follower := s.Feed().Follow()
	for i := range keys {
		if err := chargeNewKey(s, fmt.Appendf(nil, "{tag}%0800d", i)); err != nil {
			t.Fatal(err)
		}
	}
	batches, _ := follower.Next(func() {})
	shipped := 0
	for _, part := range batches[0].Parts {
		if cap(part) > 2*largePart {
			t.Errorf("a part takes %d bytes", cap(part))
		}
		for range part.All() {
			shipped++
		}
	}
	if shipped != keys {
		t.Errorf("%d keys came", shipped)
	}
}
