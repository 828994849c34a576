package limiter

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const testEpoch Micros = 1_800_000_000 * Second

// subject drives one state the way its owner does.
type subject struct {
	state State
	now   Now
}

func newSubject() *subject { return &subject{now: Now{testEpoch, testEpoch, testEpoch}} }

func (s *subject) advance(d Micros) {
	s.now = Now{s.now.Mono + d, s.now.Wall + d, s.now.Wall + d}
	if s.state.Deadline.Left(&s.now) <= 0 {
		s.state = State{}
	}
}

func (s *subject) assess(l *Limit, cost int64, id string) (out Standing) {
	l.Assess(s.state, &s.now, &Demand{Cost: cost, Lease: NewLeaseID([]byte(id))}, &out)
	return out
}

func (s *subject) charge(t interface{ Fatalf(string, ...any) }, l *Limit, cost int64, id string) {
	before := s.state.Body
	s.state = l.Charge(s.state, &s.now, &Demand{Cost: cost, Lease: NewLeaseID([]byte(id))}, nil)
	if after := s.state.Body; len(after) > 0 && len(after) == len(before) && &after[0] != &before[0] {
		t.Fatalf("a body of the same length moved")
	}
}

func (s *subject) release(id string) bool {
	lease := NewLeaseID([]byte(id))
	live := Holds(s.state, &s.now, lease)
	if live {
		s.state = EndLease(s.state, &s.now, lease, nil)
	}
	return live
}

func anyCount() *rapid.Generator[int64] {
	return rapid.OneOf(rapid.Int64Range(0, 12), rapid.Int64Range(0, MaxCount), rapid.Int64Range(MaxCount-2, MaxCount))
}

func anyPeriod() *rapid.Generator[Micros] {
	micros := rapid.Map(rapid.Int64Range(int64(minPeriod), int64(maxPeriod)), func(n int64) Micros { return Micros(n) })
	return rapid.OneOf(rapid.SampledFrom([]Micros{Second, Second, minPeriod, 1 << 16, Minute, Day, maxPeriod}), micros)
}

// redraw changes the numbers of l that leave its state the same one. With
// fractions, rates stay where changing between them is exact.
func redraw(t *rapid.T, l *Limit, fractions bool) {
	l.Max = anyCount().Draw(t, "max")
	if l.Algorithm == Concurrency {
		l.Period = anyPeriod().Draw(t, "ttl")
	}
	if !l.Refills() {
		return
	}
	l.Rate = Rate{uint64(max(1, anyCount().Draw(t, "count"))), 1}
	if fractions {
		l.Rate.Units = 1 + l.Rate.Units%1e12
		scale := rapid.SampledFrom([]uint64{1, 2, 3, 7, 10, 60000}).Draw(t, "scale")
		common := gcd(l.Rate.Units, scale)
		l.Rate = Rate{l.Rate.Units / common, scale / common}
	}
	for l.checkFillTime() != nil {
		l.Max /= 10
	}
}

// checkStanding compares all that Assess says with the model.
func checkStanding(t *rapid.T, m model, l *Limit, now Micros, cost int64, id string, got Standing) {
	m = underNumbers(m, l, now)
	if want := ceil(m.usage(l, now)); got.Used != want {
		t.Fatalf("used %d, want %d", got.Used, want)
	}
	if want := held(m, l, now, id); got.Held != want {
		t.Fatalf("held %d, want %d", got.Held, want)
	}
	if m.usage(l, now+got.Reset).Sign() != 0 || got.Reset > 0 && m.usage(l, now+got.Reset-1).Sign() == 0 {
		t.Fatalf("reset %d is not the first time without usage", got.Reset)
	}
	if (cost > l.Max) != (got.Wait == Never) {
		t.Fatalf("wait %d for cost %d of %d", got.Wait, cost, l.Max)
	}
	if got.Wait == Never {
		return
	}
	for _, unit := range []Micros{1, Millisecond} {
		wait := Micros(got.Wait.CeilTo(unit)) * unit
		if !passes(m, l, now+wait, cost, id) || wait > 0 && passes(m, l, now+wait-unit, cost, id) {
			t.Fatalf("wait %d is not the shortest that passes, in steps of %d", wait, unit)
		}
	}
}

func TestAlgorithmsAgreeWithTheirModels(t *testing.T) {
	for algorithm := range Algorithm(NumAlgorithms) {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			l := &Limit{Algorithm: algorithm, Period: anyPeriod().Draw(t, "period")}
			l.Buckets = rapid.Uint8Range(1, MaxBuckets).Draw(t, "buckets")
			fractions := l.Period == Second && rapid.Bool().Draw(t, "fractions")
			redraw(t, l, fractions)
			s, m := newSubject(), model(&historyModel{})
			if l.Refills() {
				m = &bucketModel{}
			}
			var last Standing
			for range rapid.IntRange(20, 120).Draw(t, "steps") {
				cost := rapid.OneOf(rapid.Just[int64](1), rapid.Int64Range(0, l.Max/4+2), anyCount()).Draw(t, "cost")
				cost = min(cost, MaxCount)
				id := strconv.Itoa(rapid.IntRange(0, 20).Draw(t, "id"))
				step := rapid.SampledFrom([]string{"take", "take", "take", "wait", "wait", "force", "undo", "redraw"}).Draw(t, "step")
				charge := func(cost int64) {
					s.charge(t, l, cost, id)
					m.charge(l, s.now.Mono, cost, id)
				}
				switch {
				case step == "wait":
					stated := rapid.SampledFrom([]int64{int64(last.Wait), int64(last.Wait - 1), int64(last.Reset - 1), int64(l.Period)})
					d := rapid.OneOf(rapid.Int64Range(0, int64(l.Period/4)), stated).Draw(t, "micros")
					s.advance(min(max(Micros(d), 0), (testEpoch+8*maxDrain-s.now.Mono)/2))
				case step == "redraw":
					redraw(t, l, fractions)
				case step == "undo" && algorithm == Concurrency:
					if ended := s.release(id); ended != (held(m, l, s.now.Mono, id) > 0) {
						t.Fatalf("release gave %v", ended)
					}
					h := m.(*historyModel)
					h.admissions = slices.DeleteFunc(h.admissions, func(a admission) bool { return a.id == id })
				case cost == 0:
				case step == "undo":
					charge(-cost)
				case step == "force" || s.assess(l, cost, id).Wait == 0:
					charge(cost)
				case s.assess(l, cost, id).Stale:
					charge(0)
				}
				last = s.assess(l, cost, id)
				checkStanding(t, m, l, s.now.Mono, cost, id, last)
			}
		}))
	}
}

// Past 1,000 entries the log may count an admission for up to a thousandth of the
// window too long, and never too short.
func TestLongLogIsBoundedAndNeverOverAdmits(t *testing.T) {
	for _, window := range []Micros{1999, Second, Day} {
		l := &Limit{Algorithm: SlidingLog, Max: 5000, Period: window}
		s, random := newSubject(), rand.New(rand.NewPCG(1, uint64(window)))
		var admitted []Micros
		since := func(t Micros) int64 {
			i, _ := slices.BinarySearch(admitted, t+1)
			return int64(len(admitted) - i)
		}
		denied := 0
		for range 60_000 {
			s.advance(Micros(random.Int64N(int64(window)*2/6+1)+random.Int64N(1000)) / 1000)
			got, now := s.assess(l, 1, ""), s.now.Mono
			if low, high := since(now-window), since(now-window-window/1000); got.Used < low || got.Used > high {
				t.Fatalf("window %d: used %d, want %d to %d", window, got.Used, low, high)
			}
			if got.Wait != 0 {
				denied++
				continue
			}
			s.charge(t, l, 1, "")
			admitted = append(admitted, now)
			if len(s.state.Body) > 32<<10 {
				t.Fatalf("window %d: the log takes %d bytes", window, len(s.state.Body))
			}
		}
		if denied == 0 {
			t.Fatalf("window %d: the limit was never reached", window)
		}
	}
}

func TestManyLeasesInAnyOrder(t *testing.T) {
	s, random := newSubject(), rand.New(rand.NewPCG(2, 2))
	ends := map[string]Micros{}
	for step := range 6000 {
		s.advance(Micros(random.IntN(3)) * Millisecond)
		l := &Limit{Algorithm: Concurrency, Max: 1 + random.Int64N(600), Period: Micros(1+random.IntN(3000)) * Millisecond}
		id := strconv.Itoa(random.IntN(2000))
		if growing := step/1500%2 == 0; growing {
			s.charge(t, l, 1, id)
			ends[id] = s.now.Mono + l.Period
		} else if s.release(id) {
			delete(ends, id)
		}
		var left []Micros
		for _, end := range ends {
			if end > s.now.Mono {
				left = append(left, end-s.now.Mono)
			}
		}
		slices.Sort(left)
		want := Standing{Used: int64(len(left))}
		if len(left) > 0 {
			want.Reset = left[len(left)-1]
		}
		if want.Used >= l.Max {
			want.Wait = left[want.Used-l.Max]
		}
		got := s.assess(l, 1, "another")
		got.Growth = 0
		if got != want {
			t.Fatalf("step %d: got %+v, want %+v", step, got, want)
		}
		if size := len(s.state.Body); size > setHeaderSize+16*nodeSize*(len(left)+1) {
			t.Fatalf("step %d: %d bytes for %d leases", step, size, len(left))
		}
	}
}

// Rates whose grains have no common measure round usage up, and only barely.
func TestChangeBetweenVeryFineRates(t *testing.T) {
	a := &Limit{Max: 10, Period: Second, Rate: Rate{999_999_999_989, 1e12}}
	b := &Limit{Max: 10, Period: Second, Rate: Rate{999_999_999_959, 999_999_999_961}}
	s, m := newSubject(), &bucketModel{}
	for i := range 100 {
		l := []*Limit{a, b}[i%2]
		s.advance(12345)
		s.charge(t, l, 1, "")
		m.charge(l, s.now.Mono, 1, "")
		exact := m.usage(l, s.now.Mono)
		want := Micros(ceil(exact.Quo(exact, perMicro(l))))
		if got := s.assess(l, 0, "").Reset; got < want || got > want+1 {
			t.Fatalf("step %d: reset %d, want %d", i, got, want)
		}
	}
}
