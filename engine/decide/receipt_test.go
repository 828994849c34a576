package decide

import (
	"bytes"

	"fmt"
	"slices"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Each of these allows 1,000 units, and is as new 2 s later, or twice that for the counter.
var thousands = []string{"WINDOW k 1000 2s", "THROTTLE k 1000 500/s", "SLIDE k 1000 2s", "SLIDE k 1000 2s BUCKETS 1", "LEAK k 1000 500/s"}

func (s *testStore) expect(call string, allowed bool, remaining int64) Decision {
	s.t.Helper()
	d := s.decide("%s", call)
	if d.Allowed != allowed || d.Remaining != remaining {
		s.t.Fatalf("%s: got %+v, want %v with %d left", call, d, allowed, remaining)
	}
	return d
}

func (s *testStore) setPolicy(name, text string) {
	plan, err := policy.ParsePlan(text)
	if err == nil {
		err = s.Policies().Set(name, plan)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *testStore) onKey(name string, f func(*engine.Tx, *engine.Key)) {
	var tx engine.Tx
	key := engine.NewKey([]byte(name))
	s.Begin(&tx, key.Shards(), s.Now())
	defer tx.End()
	f(&tx, &key)
}

// charge returns a function that cancels the call's receipt.
func (s *testStore) charge(call string) (cancel func()) {
	r := &Request{At: s.Now(), Receipt: new(Receipt)}
	if err := r.Parse(bytes.Fields([]byte(call))); err != nil {
		s.t.Fatal(err)
	}
	r.LocateKeys(new(engine.NewKey(r.Terms[0].Key)))
	var d Decision
	if err := s.Decide(r, &d); err != nil || !d.Allowed {
		s.t.Fatalf("%s: got %+v, %v", call, d, err)
	}
	receipt := *r.Receipt
	r.Receipt = nil
	return func() {
		r.At = s.Now()
		tx := s.Lock(r)
		defer tx.End()
		s.Cancel(tx, r, receipt, AllUnits)
	}
}

func TestARefundByIDGivesBackAtMostItsCharge(t *testing.T) {
	for _, limit := range thousands {
		s := newTestStore(t, 1<<30, engine.Refuse)
		s.expect(limit+" COST 100", true, 900)
		s.expect(limit+" COST 500 ID a", true, 400)
		if d := s.expect(limit+" COST 50 REFUND ID b", false, 400); d.Wait != limiter.Never {
			t.Errorf("%s: an unknown id is told to wait %d", limit, d.Wait)
		}
		for range 2 {
			s.expect(limit+" COST 1 REFUND ID a", true, 401)
			s.expect(limit+" COST 199 REFUND ID a", true, 600)
		}
		s.expect(limit+" REFUND ID a", true, 900)
		s.expect(limit+" COST 300 REFUND ID a", true, 900)
		s.expect(limit+" COST 500 ID a", true, 400) // the first reply
		s.expect(limit+" PEEK", true, 900)
	}
}

func TestALateRefundFreesNothingThatOthersHaveUsed(t *testing.T) {
	for _, limit := range thousands {
		s := newTestStore(t, 1<<30, engine.Refuse)
		s.expect(limit+" COST 900 ID a", true, 100)
		s.clock.Advance(4 * time.Second)
		s.expect(limit+" COST 1000", true, 0)
		s.expect(limit+" COST 800 REFUND ID a", true, 0)
		s.expect(limit, false, 0)
	}
}

func TestARefundFreesNoTurnThatOthersQueueBehind(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	turn := func(id string) limiter.Micros { return s.decide("LEAK q 50 1/s ID %s", id).Wait / limiter.Second }
	turn("a")
	turn("b")
	c := turn("c")
	s.decide("LEAK q 50 1/s REFUND ID b")
	if d := turn("d"); c != 2 || d != 3 {
		t.Fatalf("the turns are %d and %d", c, d)
	}
	s.decide("LEAK q 50 1/s REFUND ID d")
	if e := turn("e"); e != 3 {
		t.Fatalf("after the last in the queue has left, the turn is %d", e)
	}
}

func TestACancelFreesNothingThatIsGoneAlready(t *testing.T) {
	resets := map[string]func(s *testStore, limit string){
		"CLEAR":  func(s *testStore, limit string) { s.decide("%s CLEAR", limit) },
		"REFUND": func(s *testStore, limit string) { s.decide("%s COST 900 REFUND", limit) },
		"DEL":    func(s *testStore, _ string) { s.onKey("k", func(tx *engine.Tx, key *engine.Key) { tx.Delete(0, key) }) },
		"SET": func(s *testStore, _ string) {
			s.onKey("k", func(tx *engine.Tx, key *engine.Key) {
				tx.Open(0, key).SetText(nil, engine.NoExpiry)
				tx.Open(0, key).Delete()
			})
		},
		"a flush": func(s *testStore, _ string) { s.Drop(engine.AllShards) },
	}
	for name, reset := range resets {
		for _, limit := range thousands {
			for _, id := range []string{"", " ID a"} {
				t.Run(fmt.Sprint(name, " ", limit, id), func(t *testing.T) {
					s := newTestStore(t, 1<<30, engine.Refuse)
					cancel := s.charge(limit + " COST 900" + id)
					reset(s, limit)
					s.expect(limit+" COST 1000", true, 0)
					s.decide("%s REFUND ID a", limit)
					cancel()
					s.expect(limit, false, 0)
				})
			}
		}
	}
}

func TestCancellingARepeatFreesNothing(t *testing.T) {
	for _, call := range []string{"WINDOW k 10 1d ID a", "ACQUIRE l 1 1m ID a AND WINDOW k 10 1d"} {
		s := newTestStore(t, 1<<30, engine.Refuse)
		cancelFirst := s.charge(call)
		s.clock.Advance(time.Millisecond)
		s.charge(call)()
		s.expect("WINDOW k 10 1d PEEK", true, 9)
		cancelSecond := s.charge(call)
		cancelFirst()
		s.expect("WINDOW k 10 1d PEEK", true, 9)
		cancelSecond()
		s.expect("WINDOW k 10 1d PEEK", true, 10)
	}
}

func TestARefundByIDCoversAChainAndItsPolicies(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	s.setPolicy("llm", "SLIDE 5 1m COST 1 AND WINDOW 1000 1d AND WINDOW 2000 1w")
	for _, id := range []string{"a", "b"} {
		s.decide("WINDOW user 1000 1d COST 300 AND LIMIT org llm COST 400 AND ACQUIRE jobs 2 1m ID %s", id)
	}
	used := func() (all []int64) {
		for _, name := range []string{"user", "org", "jobs"} {
			s.onKey(name, func(tx *engine.Tx, key *engine.Key) {
				states, _ := Inspect(tx, 0, key)
				for _, state := range states {
					all = append(all, state.Used)
				}
			})
		}
		slices.Sort(all)
		return all
	}
	s.decide("WINDOW user 1000 1d COST 10 AND LIMIT org llm COST 100 REFUND ID a")
	if got := fmt.Sprint(used()); got != "[2 2 590 700 700]" {
		t.Fatalf("after a part: %s", got)
	}
	s.setPolicy("llm", "WINDOW 1000 1d")
	s.decide("WINDOW user 1000 1d AND LIMIT org llm REFUND ID b")
	if got := fmt.Sprint(used()); got != "[1 2 290 300 300]" {
		t.Fatalf("after a whole call, under another plan: %s", got)
	}
}

func TestARefundByIDCoversForcedChargesUntilTheyAreForgotten(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	const limit = "WINDOW k 1000 1d"
	s.expect(limit+" COST 100 ID a", true, 900)
	s.clock.Advance(5 * time.Second)
	s.expect(limit+" COST 20 FORCE ID a", true, 880)
	s.expect(limit+" COST 30 REFUND ID a", true, 910)
	s.clock.Advance(10 * time.Second)
	s.expect(limit+" REFUND ID a", false, 910)
}

func TestEveryCallUnderOneIDIsRemembered(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	const calls = 3 * maxCallsPerID
	for range 2 {
		for cost := int64(1); cost <= calls; cost++ {
			s.expect(fmt.Sprint("WINDOW k 10000 1d ID a COST ", cost), true, 10000-cost*(cost+1)/2)
		}
	}
	s.expect("WINDOW k 10000 1d PEEK", true, 10000-calls*(calls+1)/2)
}

func TestAReceiptMovesWithItsRecordToAnotherClock(t *testing.T) {
	const ahead = time.Hour
	from := newTestStore(t, 1<<30, engine.Refuse)
	to := newTestStore(t, 1<<30, engine.Refuse)
	from.expect("THROTTLE k 1000 100/s COST 900 ID a", true, 100)
	to.clock.Advance(ahead)
	for changes := range from.Copy(engine.AllShards, 1<<20, func() {}) {
		delivery := &engine.Delivery{Changes: changes, Shards: engine.AllShards, Shift: limiter.Micros(ahead.Microseconds())}
		if err := to.NewMirror().Apply(delivery); err != nil {
			t.Fatal(err)
		}
	}
	to.clock.Advance(time.Second)
	to.expect("THROTTLE k 1000 100/s COST 200", true, 0)
	to.expect("THROTTLE k 1000 100/s REFUND ID a", true, 800)
}

// Whatever a damaged disk has left in an id's record, calls under that id are decided.
func FuzzIDRecords(f *testing.F) {
	f.Add(make([]byte, entryHeader))
	f.Add(append(bytes.Repeat([]byte{1}, entryHeader), 0, 1, 0x24, 0, 0, 5, 1, 2, 3, 4, 0, 1, 9))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := newTestStore(t, 1<<30, engine.Refuse)
		s.decide("WINDOW k 10 1d ID a")
		s.onKey("k", func(tx *engine.Tx, key *engine.Key) {
			w := s.begin(tx, &Request{Call: limiter.Call{Terms: []limiter.Term{{ID: []byte("a")}}}})
			w.openCalls(key, w.idDigest(0))
			w.calls.Entries[0].Data = append(w.calls.Entries[0].Data[:engine.MinHiddenSize], data...)
			tx.SaveHidden(&w.calls)
		})
		s.decide("WINDOW k 10 1d REFUND ID a")
		s.decide("WINDOW k 10 1d ID a")
		s.expect("WINDOW k 10 1d CLEAR", true, 10)
	})
}

func TestManyRefundsDoNotPushTheirChargeOut(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	const refunds = 2 * maxCallsPerID
	s.expect("WINDOW k 1000 1d COST 1000 ID a", true, 0)
	for range 2 {
		for cost := int64(1); cost <= refunds; cost++ {
			s.expect(fmt.Sprint("WINDOW k 1000 1d REFUND ID a COST ", cost), true, cost*(cost+1)/2)
		}
	}
	s.expect("WINDOW k 1000 1d PEEK", true, refunds*(refunds+1)/2)
}

func TestARenewalChargesNoPolicyInShadowMode(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	s.setPolicy("api", "WINDOW 10 1d")
	s.setMode("api", policy.Shadow)
	for range 3 {
		s.expect("ACQUIRE jobs 5 1m ID a AND LIMIT k api", true, 4)
	}
	s.setMode("api", policy.Enforce)
	s.expect("LIMIT k api PEEK", true, 9)
}

func TestALeaseInShadowModeHidesNoChargeFromARefund(t *testing.T) {
	s := newTestStore(t, 1<<30, engine.Refuse)
	s.setPolicy("jobs", "ACQUIRE 5 1m")
	s.setMode("jobs", policy.Shadow)
	const chain = "LIMIT j jobs ID a AND WINDOW k 10 1d"
	s.expect(chain, true, 9)
	s.clock.Advance(11 * time.Second)
	s.expect(chain, true, 8)
	s.expect(chain+" REFUND", true, 9)
}

func (s *testStore) setMode(name string, mode policy.Mode) {
	if err := s.Policies().SetMode(name, mode); err != nil {
		s.t.Fatal(err)
	}
}

func TestARefundFreesNothingThatWasEvicted(t *testing.T) {
	s := newTestStore(t, 4<<20, engine.Evict)
	const limit = "WINDOW k 1000 2s"
	s.expect(limit+" COST 900 ID a", true, 100)
	for i := 0; s.decide("%s PEEK", limit).Remaining < 1000; i++ {
		s.decide("WINDOW flood:%d 1 1d", i)
	}
	s.SetMaxMemory(1 << 30)
	s.expect(limit+" COST 1000", true, 0)
	s.decide("%s REFUND ID a", limit)
	s.expect(limit, false, 0)
}
