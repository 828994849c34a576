package budget

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkPastTheBudgetWaitsForASlotButNotBehindStalledWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const paid = 16 * mebibyte / batchBytes
		b, _ := newBudget(200)
		queue := b.NewQueue()
		end := make(chan struct{})
		var started atomic.Int64
		for range paid + 3*queueSlots {
			go func() {
				r := queue.Enter()
				started.Add(1)
				<-end
				r.Release()
				r.Release()
			}()
			synctest.Wait()
		}
		expect := func(want int64) {
			t.Helper()
			synctest.Wait()
			if started.Load() != want {
				t.Errorf("%d have started, want %d", started.Load(), want)
			}
		}
		expect(paid + queueSlots)
		time.Sleep(slotTimeout)
		expect(paid + 2*queueSlots)
		close(end)
		expect(paid + 3*queueSlots)
		if b.Total() != 0 || len(queue.slots) != 0 {
			t.Errorf("%d bytes and %d slots stay held", b.Total(), len(queue.slots))
		}
	})
}
