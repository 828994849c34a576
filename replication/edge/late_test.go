package edge

import (
	"slices"
	"testing"
	"time"

	"limitd/internal/simnet"
)

// whilePaused runs do while the upstream reads nothing, and then lets it catch up.
func (f *fleet) whilePaused(do func()) {
	f.each(func(p *simnet.Path) { p.Hold(simnet.ToServer) })
	do()
	f.each((*simnet.Path).Resume)
	f.settle()
}

func TestALateAnswerToARepeatFreesNothing(t *testing.T) {
	for _, fallback := range []Fallback{Local, Allow, Deny} {
		inFleet(t, 1, fallback, func(f *fleet) {
			const call = "WINDOW k 10 1d"
			e := f.edges[0]
			e.admits(call, 9)
			e.expect(call+" ID a", "true 10 0")
			f.whilePaused(func() { e.pipeline(slices.Repeat([]string{call + " ID a"}, 5)...) })
			f.equal("used", f.upstream.used(call), 10)
		})
	}
}

func TestACallThatIsAnsweredLateAndRetriedCountsOnce(t *testing.T) {
	for _, call := range []string{"WINDOW k 10 1d ID a", "ACQUIRE l 5 1m ID a AND WINDOW k 10 1d"} {
		inFleet(t, 1, Local, func(f *fleet) {
			e := f.edges[0]
			f.whilePaused(func() { e.pipeline(call, call, call) })
			f.equal("used", f.upstream.used("WINDOW k 10 1d"), 1)
			e.expect(call, "true")
			f.equal("used after a retry", f.upstream.used("WINDOW k 10 1d"), 1)
		})
	}
}

func TestALateChargeStaysIfARetryElsewhereReliesOnIt(t *testing.T) {
	inFleet(t, 1, Deny, func(f *fleet) {
		const call = "WINDOW k 10 1d"
		e := f.edges[0]
		e.path.Hold(simnet.ToClient)
		e.expect(call+" ID a", "false")
		f.upstream.expect(call+" ID a", "true 10 9")
		e.path.Resume()
		f.settle()
		f.equal("used", f.upstream.used(call), 1)
	})
}

func TestALateRefundCountsOnce(t *testing.T) {
	for _, refund := range []string{" COST 30 REFUND", " COST 30 REFUND ID a"} {
		inFleet(t, 1, Local, func(f *fleet) {
			const call = "WINDOW k 100 1d"
			e := f.edges[0]
			e.expect(call+" COST 80 ID a", "true")
			f.whilePaused(func() { e.expect(call+refund, "true") })
			f.equal(refund, f.upstream.used(call), 50)
		})
	}
}

func TestARefundByIDInAnOutage(t *testing.T) {
	for _, call := range []string{"WINDOW k 300 1d", "THROTTLE k 300 1/d", "SLIDE k 300 1d", "SLIDE k 300 1d BUCKETS 4"} {
		inFleet(t, 3, Local, func(f *fleet) {
			e := f.edges[0]
			f.upstream.expect(call+" COST 30 ID theirs", "true")
			e.expect(call+" COST 60 ID before", "true 300 210")
			e.expect(call+" COST 30 REFUND ID before", "true 300 240")
			f.kill()
			e.expect(call+" COST 50 ID during", "true 300 30")
			e.expect(call+" REFUND ID theirs", "false 300 30")
			for range 2 {
				e.expect(call+" COST 20 REFUND ID during", "true 300 50")
			}
			e.expect(call+" COST 40 REFUND ID during", "true 300 80")
			e.expect(call+" COST 7", "true")
			e.expect(call+" COST 50 REFUND ID before", "true")
			time.Sleep(time.Second)
			f.restart()
			f.settle()
			f.equal(call, f.upstream.used(call), 37)
		})
	}
}

func TestARefundOfAReportedChargeFreesNoOtherTurn(t *testing.T) {
	inFleet(t, 2, Local, func(f *fleet) {
		const call = "LEAK k 100 1/1h"
		e := f.edges[0]
		f.kill()
		e.expect(call+" ID a", "true")
		time.Sleep(2 * time.Second)
		f.restart()
		for f.upstream.used(call) == 0 {
			time.Sleep(time.Millisecond)
		}
		f.upstream.expect(call, "true")
		if e.IsConnected(e.request(call).Shards()) {
			t.Fatal("the grace period is over already")
		}
		e.expect(call+" REFUND ID a", "true")
		f.settle()
		f.equal("turns", f.upstream.used(call), 2)
	})
}

func TestAnUntriedCallOvertakesOnlyCallsThatTake(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const hot = "WINDOW {t}hot 100000 1d"
		e := f.edges[0]
		e.admits(hot, 100)
		time.Sleep(time.Millisecond)
		for first, local := range map[string]int64{"SLIDE {t}cold 5 1m": 1, "SLIDE {t}cold 5 1m CLEAR": 0} {
			before := e.Status().Answers[FromAllowance]
			e.pipeline(first, hot)
			f.equal("decided here after "+first, int64(e.Status().Answers[FromAllowance]-before), local)
		}
	})
}

func TestARefundInAnOutageGivesBackItsCostOnce(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "WINDOW k 100 1d"
		e := f.edges[0]
		e.expect(call+" COST 60 ID a", "true")
		f.kill()
		e.expect(call+" COST 20 FORCE ID a", "true")
		for range 2 {
			e.expect(call+" COST 30 REFUND ID a", "true")
		}
		f.restart()
		f.settle()
		f.equal("used", f.upstream.used(call), 50)
	})
}

func TestALeaseThatStaysKeepsItsChainCharged(t *testing.T) {
	const chain = "ACQUIRE l 5 1m ID a AND WINDOW k 10 1d"
	inFleet(t, 2, Deny, func(f *fleet) {
		// Two attempts are answered late, and the first is taken back first.
		for _, e := range f.edges {
			e.path.Hold(simnet.ToClient)
			e.expect(chain, "false")
		}
		for _, e := range f.edges {
			e.path.Resume()
			time.Sleep(time.Second)
		}
		f.edges[0].expect(chain, "true")
		f.equal("used", f.upstream.used("WINDOW k 10 1d"), 1)
	})
}

func TestLateAnswersAreTakenBackBeforeTheReports(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const window, queue = "WINDOW k 100 1d", "LEAK q 100 1/d"
		e := f.edges[0]
		e.expect(window+" COST 10", "true")
		f.whilePaused(func() { e.expect(queue, "true") })
		f.equal("turns", f.upstream.used(queue), 1)
		f.whilePaused(func() { e.expect(window+" COST 30 REFUND", "true") })
		f.equal("used after a refund of more than that", f.upstream.used(window), 0)
	})
}
