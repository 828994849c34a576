package limiter

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"limitd/internal/wire"
)

// event is a charge with its final cost, a plain refund, or with a cost of 0 a change of numbers.
type event struct {
	at      Micros
	limit   Limit
	cost    int64
	id      string
	receipt Receipt
	since   Credits
}

// history drives a state as its owner must, and keeps every event so that a model can replay them.
type history struct {
	*subject
	t      *testing.T
	limit  Limit
	events []*event
}

func newHistory(t *testing.T, text string) *history {
	terms, err := ParseLimits(words(text))
	if err != nil {
		t.Fatal(err)
	}
	return &history{subject: newSubject(), t: t, limit: terms[0].Limit}
}

func (h *history) take(cost int64) *event { return h.takeAs(strconv.Itoa(len(h.events)), cost) }

func (h *history) takeAs(id string, cost int64) *event {
	e := &event{at: h.now.Mono, limit: h.limit, cost: cost, id: id}
	stale := h.assess(&h.limit, 0, "").Stale
	for _, earlier := range h.events {
		earlier.since.Refunded += max(0, -cost)
		if stale {
			earlier.since.Fastest = Faster(earlier.since.Fastest, h.limit.Rate)
		}
	}
	e.receipt = h.limit.Receipt(h.state, &h.now, &Demand{Cost: cost, Lease: NewLeaseID([]byte(id))})
	h.charge(h.t, &h.limit, cost, id)
	h.events = append(h.events, e)
	return e
}

func (h *history) cancel(e *event, units int64) (freed int64) {
	identity, _, _, _ := ParseIdentity(h.limit.AppendIdentity(nil, ""))
	h.state, freed = identity.Cancel(h.state, &h.now, &e.receipt, units, e.since, nil)
	e.cost -= min(units, e.cost)
	if e.receipt.Units != e.cost {
		h.t.Fatalf("the receipt holds %d units, want %d", e.receipt.Units, e.cost)
	}
	if h.state.Body != nil && !identity.Accept(h.state, &h.now) {
		h.t.Fatalf("the cancel left a malformed state")
	}
	for _, other := range h.events {
		if other != e {
			other.since.Cancelled += freed
		}
	}
	return freed
}

// replay returns the model of the state as if the final costs had been charged at first.
func (h *history) replay() model {
	m := model(&historyModel{})
	if h.limit.Refills() {
		m = &bucketModel{}
	}
	for _, e := range h.events {
		m.charge(&e.limit, e.at, e.cost, e.id)
	}
	return m
}

// compare checks the usage against the replay's, now and as both run out.
func (h *history) compare(exact bool) {
	h.t.Helper()
	m := h.replay()
	future := subject{State{h.state.Deadline, append([]byte(nil), h.state.Body...)}, h.now}
	for range 12 {
		got, want := h.limit.Usage(future.state, &future.now), ceil(m.usage(&h.limit, future.now.Mono))
		if got < want || exact && got != want {
			h.t.Fatalf("%d us on, %d are used, and in the replay %d", future.now.Mono-h.now.Mono, got, want)
		}
		future.advance(h.limit.Period / 9)
	}
}

func (h *history) wantUsed(want int64) {
	h.t.Helper()
	if got := h.limit.Usage(h.state, &h.now); got != want {
		h.t.Fatalf("%d are used, want %d", got, want)
	}
}

// moveToReplica sends the state and the receipts to a node whose monotonic clock is ahead.
func (h *history) moveToReplica(ahead Micros) {
	for _, e := range h.events {
		in := wire.NewReader(e.receipt.Append(nil, h.now.Mono))
		e.receipt = ReadReceipt(&in, h.now.Mono+ahead)
		if !in.OK() || in.More() {
			h.t.Fatal("a receipt does not read back")
		}
	}
	h.state.Deadline = h.state.Deadline.Shifted(ahead)
	h.now.Mono += ahead
}

var oneOfEach = []string{"THROTTLE 20 10/s", "LEAK 20 10/s", "SLIDE 20 1s", "SLIDE 20 1s BUCKETS 4", "WINDOW 20 1s", "ACQUIRE 20 1s"}

func TestCancelNeverLeavesMoreRoomThanAReplay(t *testing.T) {
	rates := []Rate{{10, 1}, {1, 1}, {200, 1}, {1, 3}, {25, 2}}
	for _, text := range oneOfEach {
		for seed := range uint64(120) {
			t.Run(text, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				h := newHistory(t, text)
				timePasses, refunds, changes := seed&1 != 0, seed&2 != 0 && !h.limit.HoldsLeases(), seed&4 != 0
				// Only a bucket loses track of a charge as time passes.
				exact := !refunds && !h.limit.Queues() && (!timePasses || !h.limit.Refills())
				for range 40 {
					cost := 1 + random.Int64N(8)
					switch step := random.IntN(10); {
					case step < 3 && h.assess(&h.limit, cost, "").Wait == 0, step == 3:
						h.take(cost)
					case step == 4 && refunds:
						h.take(-cost)
					case step == 5 && changes:
						h.limit.Max = 1 + random.Int64N(40)
						if h.limit.Refills() {
							h.limit.Rate = rates[random.IntN(len(rates))]
						}
						h.take(0)
					case step == 6 && timePasses:
						h.advance(Micros(random.IntN(600_000)))
					case step > 6 && len(h.events) > 0:
						e := h.events[max(0, len(h.events)-1-random.IntN(6))]
						if random.IntN(4) == 0 {
							e.since.Cancelled = Unknown
						}
						if e.cost > 0 {
							h.cancel(e, cost)
							h.compare(exact)
						}
					}
				}
			})
		}
	}
}

func TestCancelInABucketMindsOtherCredits(t *testing.T) {
	h := newHistory(t, "THROTTLE 10 1/s")
	a, b := h.take(5), h.take(5)
	h.cancel(a, 5)
	h.advance(5 * Second)
	h.take(10)
	h.cancel(b, 5)
	h.wantUsed(10)

	h = newHistory(t, "THROTTLE 100 1/s")
	h.take(50)
	b = h.take(10)
	h.advance(20 * Second)
	h.cancel(b, 4)
	h.cancel(b, 6)
	h.wantUsed(30) // the bucket was never full, so all came back
}

func TestCancelKeepsTheTurnsOfAQueue(t *testing.T) {
	h := newHistory(t, "LEAK 50 1/s")
	h.take(1)
	b, c := h.take(2), h.take(3)
	h.advance(300 * Millisecond)
	h.cancel(b, 1)
	h.wantUsed(6)
	h.cancel(c, 1)
	h.wantUsed(5)
	h.take(1)
	h.cancel(c, 1)
	h.wantUsed(6)

	h = newHistory(t, "LEAK 50 1/s")
	a, b, c := h.take(1), h.take(2), h.take(3)
	for _, last := range []*event{c, c, c, b, b, a} {
		h.cancel(last, 1)
		h.compare(true)
	}
}

func TestCancelFindsMergedLogEntries(t *testing.T) {
	h := newHistory(t, "SLIDE 100000 10s")
	for i := range 1500 {
		h.take(int64(1 + i%3))
		h.advance(3 * Millisecond)
	}
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(len(h.events)) {
		e := h.events[n]
		if want := e.cost; h.cancel(e, want) != want {
			t.Fatalf("charge %d did not come back whole", n)
		}
		if i == 1300 {
			h.compare(false)
		}
	}
	h.wantUsed(0)
}

func TestCancelPutsBackAReplacedLease(t *testing.T) {
	h := newHistory(t, "ACQUIRE 10 1m")
	first := h.takeAs("job", 2)
	h.limit.Period = Second
	second := h.takeAs("job", 5)
	h.cancel(second, 1)
	h.wantUsed(4)
	h.advance(2 * Second)
	h.cancel(second, 4)
	h.wantUsed(2)
	h.compare(true)

	h.limit.Period = Minute
	h.takeAs("job", 2)
	h.cancel(first, 2)
	h.wantUsed(2) // it has been renewed
}

func TestAReceiptWorksOnAReplica(t *testing.T) {
	for _, text := range oneOfEach {
		// A state and a receipt can reach a replica with different estimates of its clock.
		for _, skew := range []Micros{0, -40, 40} {
			h := newHistory(t, text)
			h.take(7)
			h.advance(10 * Millisecond)
			e := h.take(5)
			h.moveToReplica(-3 * Day)
			if h.limit.Queues() || h.limit.HoldsLeases() {
				skew = min(skew, 0) // a later end looks like another call's
			}
			h.state.Deadline = h.state.Deadline.Shifted(skew)
			if freed := h.cancel(e, 5); freed != 5 {
				t.Errorf("%s with a skew of %d: freed %d", text, skew, freed)
			}
			h.wantUsed(7)
		}
	}
}

func TestAReceiptIsForOneState(t *testing.T) {
	e := newHistory(t, "WINDOW 10 1m").take(5)
	h := newHistory(t, "WINDOW 10 30s")
	h.advance(30 * Second)
	h.take(5)
	if _, freed := h.limit.Cancel(h.state, &h.now, &e.receipt, 5, Credits{}, nil); freed != 0 || e.receipt.Units != 5 {
		t.Fatalf("freed %d, and %d are left", freed, e.receipt.Units)
	}
}

func TestDamagedReceiptsLeaveValidStates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, text := range oneOfEach {
		for range 2000 {
			h := newHistory(t, text)
			h.take(3)
			r := h.take(4).receipt
			h.advance(Millisecond)
			h.take(1)
			r.facts[random.IntN(len(r.facts))] = random.Uint64() >> random.IntN(64)
			b := r.Append(nil, Micros(random.Uint64()>>random.IntN(200))+h.now.Mono)
			b[random.IntN(len(b))] ^= byte(random.IntN(2) * random.IntN(256))
			in := wire.NewReader(b)
			r = ReadReceipt(&in, h.now.Mono)
			s, freed := h.limit.Cancel(h.state, &h.now, &r, MaxUsage, Credits{Fastest: Rate{random.Uint64N(9), 1}}, nil)
			if freed < 0 || freed > 8 || s.Body != nil && !h.limit.Accept(s, &h.now) {
				t.Fatalf("%s, receipt %x: freed %d, and left %x", text, b, freed, s.Body)
			}
		}
	}
}

func TestOperationsAllocateNothing(t *testing.T) {
	spare := make([]byte, 256)
	for _, text := range oneOfEach {
		h := newHistory(t, text)
		allocations := testing.AllocsPerRun(10, func() {
			l, now, d := h.limit, h.now, Demand{Cost: 2}
			var standing Standing
			r := l.Receipt(State{}, &now, &d)
			s := l.Charge(State{}, &now, &d, spare)
			l.Assess(s, &now, &d, &standing)
			l.Cancel(s, &now, &r, 2, Credits{}, spare[128:])
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", text, allocations)
		}
	}
}
