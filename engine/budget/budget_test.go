package budget

import (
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

func takeAll(b *Budget, use Use) (mebibytes int) {
	for b.Take(use, mebibyte) {
		mebibytes++
	}
	return mebibytes
}

func TestALoanCountsAgainstTheCapUntilItIsBack(t *testing.T) {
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

func TestNoUseShutsAnotherOutOrStopsNewKeys(t *testing.T) {
	b, used := newBudget(150)
	b.Add(Changes, 100*mebibyte)
	if got := takeAll(b, Connections); got != 2 || used.Load() != 160*mebibyte || b.Room(Changes) != -60*mebibyte {
		t.Errorf("took %d MiB; %d bytes are used, and the room is %d", got, used.Load(), b.Room(Changes))
	}
}

func TestSmallHoldsEscapeTheLimitOfTheirUse(t *testing.T) {
	b, _ := newBudget(0)
	var h Hold
	if takeAll(b, Input) != 32 || !b.Resize(Input, &h, smallHold) || b.Resize(Input, &h, 2*smallHold) {
		t.Error("the limit of 32 MiB does not hold for large holds alone")
	}
	b.Resize(Input, &h, 0)
	if b.Held(Input) != 32*mebibyte {
		t.Errorf("%d bytes are held", b.Held(Input))
	}
}

func TestTakingMuchIsPacedThoughItIsGivenBack(t *testing.T) {
	b, _ := newBudget(0)
	paced := 0
	b.PaceBy(func(int64) { paced += int(b.Held(Input)) / (paceStep / 4) })
	var h Hold
	for range 40 {
		b.Resize(Input, &h, freeHold+paceStep/4)
		b.Resize(Input, &h, 0)
		b.Take(Input, 100*mebibyte)
	}
	if paced != 10 {
		t.Errorf("paced %d times", paced)
	}
}
