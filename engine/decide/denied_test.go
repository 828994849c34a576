package decide

import (
	"strings"
	"testing"
	"time"

	"limitd/engine"
)

func (s *testStore) mostDenied() []DeniedKey {
	var tx engine.Tx
	s.Begin(&tx, engine.AllShards, s.Now())
	defer tx.End()
	return s.MostDenied(&tx)
}

func TestAHeavilyDeniedKeyStandsOutOfAFlood(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	// The hash tag puts every key in one shard, which is the worst case.
	const seconds, perSecond = 60, 500
	for i := range seconds * perSecond {
		s.decide("SLIDE {t}heavy 0 1m")
		s.decide("SLIDE {t}once:%d 0 1m", i)
		s.clock.Advance(time.Second / perSecond)
	}
	found := s.mostDenied()
	if len(found) != deniedPerShard {
		t.Fatalf("%d keys are kept", len(found))
	}
	const sent = seconds * perSecond
	if top := found[0]; top.Key != "{t}heavy" || top.Count < sent*8/10 || top.Count > sent*12/10 || found[1].Count > sent/50 {
		t.Errorf("of %d denials: got %+v, then %+v", sent, top, found[1])
	}
}

func TestAFloodIsNotPutDownToTheNextKey(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	for range 10_000 {
		s.decide("SLIDE {t}flood 0 1m")
	}
	s.clock.Advance(time.Second)
	long := "{t}" + strings.Repeat("x", 1000)
	s.decide("SLIDE %s 0 1m", long)
	if found := s.mostDenied(); len(found) != 2 || found[1].Count != 1 || found[1].Key != long[:MaxDeniedKeySize] {
		t.Errorf("got %+v", found)
	}
}
