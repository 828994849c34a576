package decide

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/internal/fakeclock"
)

type testStore struct {
	*engine.Store
	*Decider
	t     testing.TB
	clock *fakeclock.Clock
}

func newTestStore(t testing.TB, maxMemory int64, whenFull engine.WhenFull) *testStore {
	clock := fakeclock.New(fakeclock.Start)
	store := engine.New(engine.Config{Clock: clock, MaxMemory: maxMemory, WhenFull: whenFull})
	s := &testStore{store, New(store), t, clock}
	t.Cleanup(func() {
		s.Close()
		if s.UsedMemory() != 0 {
			t.Errorf("a closed store holds %d bytes", s.UsedMemory())
		}
	})
	return s
}

var requests = sync.Pool{New: func() any { return new(Request) }}

func (s *testStore) decideAt(at engine.Instant, command string) (d Decision, err error) {
	r := requests.Get().(*Request)
	defer requests.Put(r)
	if err := r.Parse(bytes.Fields([]byte(command))); err != nil {
		s.t.Errorf("%s: %v", command, err)
		return d, err
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	r.At = at
	err = s.Decide(r, &d)
	return d, err
}

func (s *testStore) try(format string, args ...any) (Decision, error) {
	return s.decideAt(s.Now(), fmt.Sprintf(format, args...))
}

func (s *testStore) decide(format string, args ...any) Decision {
	s.t.Helper()
	d, err := s.try(format, args...)
	if err != nil {
		s.t.Errorf("%s: %v", format, err)
	}
	return d
}

func (s *testStore) expire() { s.Tend(func() {}) }

func TestAnOldReadingOfTheClockRefillsNothing(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	early := s.Now()
	s.decide("THROTTLE k 2 1 COST 2")
	s.clock.Advance(time.Second)
	if !s.decide("THROTTLE k 2 1").Allowed {
		t.Fatal("the refill is missing")
	}
	if d, _ := s.decideAt(early, "THROTTLE k 2 1"); d.Allowed || d.Wait != limiter.Second {
		t.Fatalf("with the old reading: %+v", d)
	}
	if s.decide("THROTTLE k 2 1").Allowed {
		t.Fatal("one second refilled twice")
	}
}

func TestRacingCallsAdmitExactlyTheLimit(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	for _, limit := range []string{"THROTTLE k 1500 1", "SLIDE k 1500 1", "SLIDE k 1500 1 BUCKETS 3", "WINDOW k 1500 1", "LEAK k 1500 1", "ACQUIRE k 1500 1"} {
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for worker := range 8 {
			wg.Go(func() {
				for i := range 400 {
					if s.decide("%s ID %d-%d", limit, worker, i).Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if admitted.Load() != 1500 {
			t.Errorf("%s admitted %d", limit, admitted.Load())
		}
	}
}

func TestExpiryGivesMemoryBack(t *testing.T) {
	const keys = 1_000_000
	s := newTestStore(t, 1<<30, engine.Refuse)
	for i := range keys {
		s.decide("THROTTLE once:%d 1 1", i)
	}
	s.decide("SLIDE long 2000 1 ID a AND WINDOW day 1 day")
	s.clock.Advance(time.Second - time.Microsecond)
	s.expire()
	if s.Stats().Keys[0] != keys+2 {
		t.Fatalf("%d keys are left early", s.Stats().Keys[0])
	}
	s.clock.Advance(10 * time.Second)
	s.expire()
	if s.Stats().Keys[0] != 1 || s.UsedMemory() > 16<<10 {
		t.Fatalf("%d keys hold %d bytes", s.Stats().Keys[0], s.UsedMemory())
	}
	s.clock.StepWall(24 * time.Hour)
	s.expire()
	if s.UsedMemory() != 0 || s.Stats().Expired != uint64(keys+2) {
		t.Fatalf("after a step of the wall clock, %d bytes are left and %d keys expired", s.UsedMemory(), s.Stats().Expired)
	}
}

func TestAShortenedKeyIsSweptOnTime(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	s.decide("THROTTLE k 100 1 COST 100")
	s.decide("THROTTLE k 100 1 COST 99 REFUND")
	s.clock.Advance(time.Second)
	s.expire()
	if s.UsedMemory() != 0 {
		t.Fatalf("%d bytes are left", s.UsedMemory())
	}
}

func TestFullMemoryRefusesOnlyNewLimits(t *testing.T) {
	const limit = 4 << 20
	s := newTestStore(t, limit, engine.Refuse)
	s.decide("THROTTLE spent 1 1/h AND SLIDE growing 500 1h")
	var err error
	for i := 0; err == nil; i++ {
		_, err = s.try("THROTTLE flood:%d 1 1/m", i)
	}
	if !errors.Is(err, engine.ErrOutOfMemory) || s.UsedMemory() < limit*8/10 {
		t.Fatalf("stopped at %d bytes with %v", s.UsedMemory(), err)
	}
	if _, err := s.try("SLIDE growing 500 1h AND THROTTLE new 1 1"); !errors.Is(err, engine.ErrOutOfMemory) {
		t.Fatalf("a chain with a new key: %v", err)
	}
	for i, err := 0, error(nil); err == nil; i++ {
		_, err = s.try("SLIDE growing 500 1h COST 0 ID %d", i)
	}
	admitted := 1
	for s.decide("SLIDE growing 500 1h").Allowed {
		admitted++
	}
	if admitted != 500 || s.decide("THROTTLE spent 1 1/h").Allowed || !s.decide("THROTTLE new 1 1 PEEK").Allowed || s.UsedMemory() > limit {
		t.Fatalf("admitted %d in %d bytes", admitted, s.UsedMemory())
	}
	s.clock.Advance(time.Minute)
	s.expire()
	s.decide("THROTTLE new 1 1")
}

func TestGrowthStopsAtTheCap(t *testing.T) {
	const limit = 2 << 20
	s := newTestStore(t, limit, engine.Refuse)
	var err error
	for i := 0; err == nil; i++ {
		_, err = s.try("ACQUIRE k 1e15 1h ID %d", i)
	}
	if !errors.Is(err, engine.ErrOutOfMemory) || s.UsedMemory() > limit || !s.decide("ACQUIRE k 1e15 1h ID 0").Allowed {
		t.Fatalf("stopped at %d bytes with %v", s.UsedMemory(), err)
	}
}

func TestEvictionDropsWhatIsNearestToNew(t *testing.T) {
	for _, flood := range []string{"flood:%d", "{tag}:%d"} {
		const limit = 2 << 20
		s := newTestStore(t, limit, engine.Evict)
		for i := range 200 {
			s.decide("THROTTLE spent:%d 1 1/h", i)
		}
		for i := range 100_000 {
			s.clock.Advance(time.Microsecond)
			s.decide("THROTTLE "+flood+" 1 1/m", i)
		}
		for i := range 200 {
			if s.decide("THROTTLE spent:%d 1 1/h", i).Allowed {
				t.Fatalf("%s refilled a spent key", flood)
			}
		}
		if stats := s.Stats(); s.UsedMemory() > limit || s.UsedMemory() < limit*7/10 || int(stats.Evicted)+stats.Keys[0] != 100_200 {
			t.Fatalf("%s: %d keys hold %d bytes, and %d were evicted", flood, stats.Keys[0], s.UsedMemory(), stats.Evicted)
		}
	}
}

func TestScanVisitsEachKeyOnce(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	for i := range 3000 {
		s.decide("THROTTLE %d 1 1 AND THROTTLE {tag}%d 1 1", i, i)
	}
	seen, visits := map[string]bool{}, 0
	var tx engine.Tx
	for at := engine.Cursor(0); visits == 0 || at != 0; tx.End() {
		s.Begin(&tx, at.Shards(), s.Now())
		at, _ = tx.Scan(0, at, func(name []byte, _ engine.Type) {
			seen[string(name)] = true
			visits++
		})
	}
	if len(seen) != 6000 || visits != 6000 {
		t.Fatalf("%d visits to %d keys", visits, len(seen))
	}
}

// Writes, deletions and a flush come between the steps in which a batch is collected.
func TestARoundIsTheStateAtItsCut(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	follower := s.Feed().Follow()
	const keys = 1000
	for i := range keys {
		s.decide("WINDOW %d 100 1h", i)
		s.decide("WINDOW %d 100 1h", i)
	}
	var tx engine.Tx
	pauses := 0
	batches, _ := follower.Next(func() {
		pauses++
		s.decide("WINDOW %d 100 1h AND WINDOW new%d 100 1h", pauses, pauses)
		s.Begin(&tx, engine.AllShards, s.Now())
		defer tx.End()
		if key := engine.NewKey(fmt.Append(nil, keys-pauses)); pauses == engine.ShardCount/2 {
			tx.Flush(0)
		} else {
			tx.Delete(0, &key)
		}
	})
	seen := map[string]bool{}
	for _, part := range batches[0].Parts {
		for c := range part.All() {
			if used := c.Value[len(c.Value)-1]; c.Op != feed.OpPut || used != 2 || seen[string(c.Key)] {
				t.Fatalf("%s: op %d, used %d", c.Key, c.Op, used)
			}
			seen[string(c.Key)] = true
		}
	}
	if len(seen) != keys || pauses < engine.ShardCount {
		t.Fatalf("%d keys in %d steps", len(seen), pauses)
	}
}
