package edge

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"limitd/engine"
	"limitd/internal/simnet"
)

var slowLimits = []string{"THROTTLE %s 30 1/d", "LEAK %s 30 1/d", "WINDOW %s 30 1d", "WINDOW %s 30 month TZ Asia/Tokyo", "SLIDE %s 30 1d", "SLIDE %s 30 1d BUCKETS 4", "LIMIT %s api"}

func TestEachEdgeTakesItsShareAndReportsItOnce(t *testing.T) {
	for _, limit := range slowLimits {
		inFleet(t, 3, Local, func(f *fleet) {
			f.setPolicy("api", "WINDOW 30 1d AND SLIDE 1000 1h")
			time.Sleep(time.Second)
			call := func(key string) string { return fmt.Sprintf(limit, key) }
			f.admitsOnEach(call("spent"), 11)
			f.admitsOnEach(call("spent"), 1)
			f.upstream.admits(call("half"), 14)
			f.admitsOnEach(call("half")+" PEEK", 1)
			f.upstream.admits(call("light"), 3)
			f.admitsOnEach(call("light")+" PEEK", 1)
			f.kill()
			f.equal(call("spent"), f.admitsOnEach(call("spent"), 40), 0)
			f.equal(call("half"), f.admitsOnEach(call("half"), 40), 18)
			f.equal(call("new"), f.admitsOnEach(call("new"), 40), 30)
			f.edges[0].expect(call("light"), "true 30 8")
			f.edges[1].expect(call("light")+" COST 4", "true 30 5")
			f.edges[2].expect(call("light")+" COST 11", "false 30 9 1000")
			f.edges[2].expect(call("light")+" COST 31", "false 30 9 -1")
			time.Sleep(time.Minute)
			f.restart()
			for range 50 {
				time.Sleep(100 * time.Millisecond)
				f.equal("during the return", f.admitsOnEach(call("new"), 1)+f.admitsOnEach(call("half"), 1), 0)
			}
			f.settle()
			f.equal(call("light"), f.upstream.used(call("light")), 8)
			f.equal(call("new"), f.upstream.used(call("new")), 30)
		})
	}
}

func TestTheRefillIsSharedToo(t *testing.T) {
	inFleet(t, 3, Local, func(f *fleet) {
		const call = "THROTTLE k 30 30/s"
		f.admitsOnEach(call, 15)
		f.admitsOnEach(call, 1)
		f.kill()
		_, passed, _ := f.load(call, []int{100, 100, 100}, 10*time.Second)
		if passed < 297 || passed > 303 {
			t.Fatalf("%d passed", passed)
		}
		// The bucket is still empty, though the upstream's has had time to fill.
		f.restart()
		_, passed, _ = f.load(call, []int{100, 100, 100}, 5*time.Second)
		if passed < 110 || passed > 155 {
			t.Fatalf("%d passed after the return", passed)
		}
	})
}

func TestUsageThatHasRunOutIsNotReported(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		f.kill()
		for _, call := range []string{"WINDOW k 30 1m", "SLIDE k 30 1m", "THROTTLE k 30 30/m"} {
			f.edges[0].admits(call, 30)
		}
		time.Sleep(70 * time.Second)
		f.equal("memory", f.edges[0].memory.Load(), 0)
		f.edges[0].admits("WINDOW k 30 1m", 7)
		f.restart()
		f.settle()
		f.equal("used", f.upstream.used("WINDOW k 30 1m")+f.upstream.used("SLIDE k 30 1m")+f.upstream.used("THROTTLE k 30 30/m"), 7)
	})
}

func TestOptionsInAnOutage(t *testing.T) {
	for _, limit := range slowLimits[:6] {
		inFleet(t, 3, Local, func(f *fleet) {
			e, call := f.edges[0], func(key string) string { return fmt.Sprintf(limit, key) }
			for _, key := range []string{"refund", "clear"} {
				e.expect(call(key)+" COST 20", "true 30 10")
			}
			f.kill()
			e.expect(call("refund")+" COST 12 REFUND", "true 30 10")
			e.expect(call("refund")+" COST 2", "true 30 8")
			e.expect(call("clear")+" COST 3", "true 30 1")
			e.expect(call("clear")+" CLEAR", "true 30 10")
			e.expect(call("clear"), "true 30 9")
			e.expect(call("force")+" COST 17 FORCE", "true 30 0")
			e.expect(call("peek")+" PEEK", "true 30 10")
			e.expect(call("peek")+" COST 0", "true 30 10")
			f.equal("a repeat", e.admits(call("id")+" ID a", 20), 20)
			e.expect(call("peek")+" AND "+call("force"), "false 30 0")
			f.restart()
			f.settle()
			for key, used := range map[string]int64{"refund": 10, "clear": 1, "force": 17, "peek": 0, "id": 1} {
				f.equal(call(key), f.upstream.used(call(key)), used)
			}
		})
	}
}

func TestAllowAndDenyCountNothing(t *testing.T) {
	for fallback, want := range map[Fallback]string{Allow: "true 5 5 0 0", Deny: "false 5 0 1000 1000"} {
		inFleet(t, 1, fallback, func(f *fleet) {
			const call = "WINDOW k 5 1h"
			f.edges[0].admits(call, 2)
			f.silence()
			for range 10 {
				f.edges[0].expect(call, want)
			}
			f.edges[0].expect(call+" COST 0", "true")
			f.each((*simnet.Path).Resume)
			f.settle()
			f.edges[0].expect(call, "true 5 2")
		})
	}
}

func TestALongOutageStaysWithinTheMemoryCap(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const memoryCap, keys = 4 << 20, 100_000
		e, call := f.edges[0], func(i int) string { return fmt.Sprint("WINDOW key", i, " 3 1d") }
		e.Store.SetMaxMemory(memoryCap)
		e.admits("WINDOW spent 1 1w", 1)
		f.kill()
		var admitted int
		for i := range keys {
			if _, err := e.decide(call(i)); err == nil {
				admitted++
			} else if !errors.Is(err, engine.ErrOutOfMemory) || e.Store.UsedMemory() > memoryCap {
				t.Fatalf("got %v with %d bytes", err, e.Store.UsedMemory())
			}
		}
		if admitted < 1000 || admitted == keys {
			t.Fatalf("%d keys were admitted", admitted)
		}
		f.equal("a key that is there", e.admits(call(0), 5), 2)
		e.expect("WINDOW spent 1 1w", "false")
		f.restart()
		f.settle()
		f.equal("keys", int64(f.upstream.store.Stats().Keys[0]), int64(admitted+1))
	})
}

func TestAnEdgeStartsWithoutItsUpstream(t *testing.T) {
	inFleet(t, 0, Local, func(f *fleet) {
		f.setPolicy("api", "WINDOW 5 1h")
		e := f.addEdge(Local, false)
		if _, err := e.decide("LIMIT k api"); !errors.Is(err, ErrDown) {
			t.Fatalf("got %v", err)
		}
		e.expect("WINDOW k 5 1h", "true 5 4")
		f.reconnect(&e.path)
		f.settle()
		e.expect("WINDOW k 5 1h", "true 5 3")
		e.expect("LIMIT k api", "true 5 4")
	})
}

func TestTheNumberOfEdgesOutlastsARestart(t *testing.T) {
	inFleet(t, 3, Local, func(f *fleet) {
		f.kill()
		f.hub = NewHub(f.hub.HubConfig)
		f.reconnect(&f.edges[0].path)
		time.Sleep(3 * time.Second)
		f.equal("soon after", f.edges[0].Status().Edges, 3)
		time.Sleep(5 * time.Second)
		f.equal("later", f.edges[0].Status().Edges, 1)
	})
}

func TestARepeatsOldReplyDoesNotUnspendAKey(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e := f.edges[0]
		e.expect("SLIDE k 5 1h ID a", "true 5 4")
		e.admits("SLIDE k 5 1h", 10)
		e.expect("SLIDE k 5 1h ID a", "true 5 4")
		f.kill()
		f.equal("admitted on a spent key", e.admits("SLIDE k 5 1h", 10), 0)
	})
}

func TestARetryAcrossAnOutageCountsOnce(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e := f.edges[0]
		e.admits("WINDOW before 5 1d ID a", 1)
		e.expect("WINDOW last 1 1d ID a", "true")
		f.kill()
		e.admits("WINDOW before 5 1d ID a", 1)
		last := e.admits("WINDOW last 1 1d ID a", 1)
		e.admits("WINDOW during 5 1d ID a", 1)
		f.restart()
		f.settle()
		e.admits("WINDOW during 5 1d ID a", 1)
		if a, b := f.upstream.used("WINDOW before 5 1d"), f.upstream.used("WINDOW during 5 1d"); a != 1 || b != 1 || last != 1 {
			f.Errorf("one call each is counted %d and %d times; the repeat of the last unit passed %d times", a, b, last)
		}
	})
}

func TestARefundOfAKeyNotSeenHereIsReported(t *testing.T) {
	inFleet(t, 2, Local, func(f *fleet) {
		const call = "WINDOW k 1000 1d"
		f.edges[1].admits(call+" COST 500", 1)
		f.kill()
		f.edges[0].expect(call+" COST 400 REFUND", "true")
		f.restart()
		f.settle()
		f.equal("used", f.upstream.used(call), 100)
	})
}

func TestAReportedLogKeepsItsAge(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "SLIDE k 5 10m"
		e := f.edges[0]
		f.kill()
		e.admits(call, 5)
		time.Sleep(9 * time.Minute)
		e.expect(call, "false 5 0 60000")
		f.restart()
		time.Sleep(61 * time.Second)
		e.expect(call, "true")
	})
}

func TestAReportedClearLeavesLaterUsage(t *testing.T) {
	inFleet(t, 2, Local, func(f *fleet) {
		const call = "WINDOW k 5 1m"
		f.edges[0].path.Cut()
		time.Sleep(time.Second)
		f.edges[0].admits(call+" CLEAR", 1)
		time.Sleep(3 * time.Minute)
		passed := f.edges[1].admits(call, 10)
		f.reconnect(&f.edges[0].path)
		f.settle()
		f.equal("passed in a window three minutes later", passed+f.edges[1].admits(call, 10), 5)
	})
}
