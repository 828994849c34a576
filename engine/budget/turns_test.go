package budget

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkPastTheBudgetWaitsForATurnButNotBehindStalledWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const paid = 16 * mebibyte / turnPrice
		b, _ := newBudget(200)
		turns, end := b.NewTurns(), make(chan struct{})
		var started atomic.Int64
		for range paid + 3*spareTurns {
			go func() {
				turn := turns.Take()
				started.Add(1)
				<-end
				turn.End()
				turn.End()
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
		expect(paid + spareTurns)
		time.Sleep(longestSpareTurn)
		expect(paid + 2*spareTurns)
		close(end)
		expect(paid + 3*spareTurns)
		if b.Total() != 0 || len(turns.spare) != 0 {
			t.Errorf("%d bytes and %d turns stay held", b.Total(), len(turns.spare))
		}
	})
}
