package budget

import (
	"slices"
	"sync/atomic"
	"testing"
)

const mebibyte = 1 << 20

// newBudget has a cap of 200 MiB, and an allowance of 32.
func newBudget(data int64) (*Budget, *atomic.Int64) {
	var used, limit atomic.Int64
	used.Store(data * mebibyte)
	limit.Store(200 * mebibyte)
	return New(&used, &limit, 280*mebibyte), &used
}

func takeAll(b *Budget, pool Pool) (mebibytes int) {
	for b.Take(pool, mebibyte) {
		mebibytes++
	}
	return mebibytes
}

func TestBorrowedMemoryCountsAgainstTheCapUntilItIsBack(t *testing.T) {
	for data, want := range map[int64]int{0: 132, 100: 92, 160: 32, 200: 32} {
		b, used := newBudget(data)
		if got := takeAll(b, Connections); got != want || used.Load() != (data+int64(want)-32)*mebibyte {
			t.Errorf("beside %d MiB: took %d, want %d; %d bytes are used", data, got, want, used.Load())
		}
		b.Add(Connections, -want*mebibyte)
		if used.Load() != data*mebibyte || b.Total() != 0 {
			t.Errorf("beside %d MiB: %d bytes stay used", data, used.Load())
		}
	}
}

func TestNoPoolShutsAnotherOutOrStopsNewKeys(t *testing.T) {
	b, used := newBudget(150)
	b.Add(Work, 100*mebibyte)
	if got := takeAll(b, Connections); got != 2 || used.Load() != 160*mebibyte || b.Room(Work) != -60*mebibyte {
		t.Errorf("took %d MiB; %d bytes are used, and the room is %d", got, used.Load(), b.Room(Work))
	}
}

func TestSmallReservationsMayPassTheLimitOfTheirPool(t *testing.T) {
	b, _ := newBudget(0)
	var h Reservation
	if takeAll(b, Input) != 64 || !b.Resize(Input, &h, smallReservation) || b.Resize(Input, &h, 2*smallReservation) {
		t.Error("the limit of 64 MiB does not hold for large reservations alone")
	}
	b.Resize(Input, &h, 0)
	if b.Held(Input) != 64*mebibyte {
		t.Errorf("%d bytes are held", b.Held(Input))
	}
}

func TestOnlyAwaitCollectorAsksTheCollector(t *testing.T) {
	b, _ := newBudget(0)
	var asked []int64
	b.SetCollector(func(fresh int64) { asked = append(asked, fresh) })
	var r Reservation
	b.Resize(Input, &r, freeBytes+mebibyte)
	b.Force(Input, &r, freeBytes+2*mebibyte)
	r.Release()
	b.Take(Work, mebibyte)
	b.Add(Work, mebibyte)
	b.Take(Input, 100*mebibyte) // it is refused
	r = b.NewQueue().Enter()
	if len(asked) > 0 {
		t.Fatal("taking memory has run the collector")
	}
	b.AwaitCollector()
	b.Add(Work, collectorStep-1)
	b.AwaitCollector()
	if !slices.Equal(asked, []int64{4 * mebibyte}) {
		t.Errorf("the collector was asked for %v", asked)
	}
}
