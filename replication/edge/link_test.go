package edge

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"limitd/engine/decide"
	"limitd/engine/policy"
	"limitd/internal/simnet"
	"limitd/replication/backend"
)

func TestNobodyWaitsLongForASilentUpstreamAndNothingCountsTwice(t *testing.T) {
	for _, held := range [][]simnet.Direction{{simnet.ToServer}, {simnet.ToClient}, {simnet.ToServer, simnet.ToClient}} {
		for _, call := range []string{"SLIDE k 100000 1h", "WINDOW k 100000 1h", "THROTTLE k 30000 1/d"} {
			for _, outage := range []time.Duration{300 * time.Millisecond, 3 * time.Second} {
				inFleet(t, 3, Local, func(f *fleet) {
					f.each(func(p *simnet.Path) { p.SetDelay(2 * time.Millisecond) })
					go func() {
						time.Sleep(500 * time.Millisecond)
						f.each(func(p *simnet.Path) { p.Hold(held...) })
						time.Sleep(outage)
						f.each((*simnet.Path).Resume)
					}()
					rates := []int{300, 200, 10}
					_, before, longest := f.load(call, rates, 750*time.Millisecond)
					if longest > 250*time.Millisecond {
						t.Fatalf("a caller waited %s", longest)
					}
					_, after, longest := f.load(call, rates, 6*time.Second)
					if longest > 5*time.Millisecond && outage > time.Second {
						t.Fatalf("a later caller waited %s", longest)
					}
					f.settle()
					f.equal(fmt.Sprint(call, held, outage), f.upstream.used(call), before+after)
				})
			}
		}
	}
}

func TestAReportWhoseAnswerIsLostCountsOnce(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "WINDOW k 100 1d"
		e := f.edges[0]
		f.kill()
		e.admits(call, 7)
		e.path.SetDelay(10 * time.Millisecond)
		f.restart()
		for f.upstream.used(call) == 0 {
			time.Sleep(time.Millisecond)
		}
		f.kill()
		e.admits(call, 2)
		time.Sleep(time.Minute)
		f.restart()
		f.settle()
		f.equal("used", f.upstream.used(call), 9)
	})
}

func TestASilentConnectionForCommandsIsReplaced(t *testing.T) {
	inFleet(t, 0, Local, func(f *fleet) {
		e, second, dials := &testEdge{}, new(simnet.Path), 0
		store := newStore()
		e.Edge = New(Config{Store: store, Decider: decide.New(store), Addresses: []string{"u"}, Log: slog.New(slog.DiscardHandler),
			Dial: func(context.Context, string) (net.Conn, error) {
				dials++
				if dials == 2 {
					return second.Dial()
				}
				return e.path.Dial()
			}})
		e.node = node{f.T, e.Store, e.Edge}
		f.reconnect(&e.path)
		f.reconnect(second)
		f.must(e.Start(func([]byte) {}))
		f.edges = append(f.edges, e)
		second.Hold(simnet.ToServer, simnet.ToClient)
		var answered atomic.Bool
		go func() { e.Forward([]backend.Command{{Request: []byte("x")}}); answered.Store(true) }()
		f.setPolicy("api", "WINDOW 5 1h")
		time.Sleep(7 * time.Second)
		if n := len(e.Store.Policies().List()); !answered.Load() || n == 0 {
			f.Errorf("answered %v, policies %d, state %s", answered.Load(), n, e.Status().State())
		}
		second.Cut()
	})
}

func TestAReportCountsAsUnreportedUntilItIsConfirmed(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "WINDOW k 100 1d"
		e := f.edges[0]
		f.kill()
		e.admits(call, 7)
		e.path.SetDelay(10 * time.Millisecond)
		f.restart()
		for e.Status().Requests < 65 {
			time.Sleep(time.Millisecond)
		}
		e.path.Hold(simnet.ToServer)
		time.Sleep(time.Minute)
		f.equal("unreported + reported", e.Status().Unreported+min(1, f.upstream.used(call)), 1)
	})
}

func TestALateCallInShadowModeCountsOnce(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		f.setPolicy("api", "WINDOW 100 1d")
		f.must(f.upstream.store.Policies().SetMode("api", policy.Shadow))
		time.Sleep(time.Second)
		f.edges[0].path.Hold(simnet.ToClient)
		f.edges[0].admits("LIMIT k api", 1)
		f.edges[0].path.Resume()
		f.settle()
		f.must(f.upstream.store.Policies().SetMode("api", policy.Enforce))
		f.equal("used", f.upstream.used("LIMIT k api"), 1)
	})
}

func TestFlappingLinksCountEachCallOnce(t *testing.T) {
	for seed, call := range []string{"WINDOW k 3000 1d", "THROTTLE k 3000 1/d", "SLIDE k 3000 1d BUCKETS 4", "WINDOW k 60000 1d AND SLIDE j 100000 1d"} {
		inFleet(t, 3, Local, func(f *fleet) {
			var flaps sync.WaitGroup
			for i, e := range f.edges {
				e.path.SetDelay(2 * time.Millisecond)
				flaps.Go(func() {
					random := rand.New(rand.NewPCG(uint64(seed), uint64(i*(seed%2))))
					for start := time.Now(); time.Since(start) < 4*time.Second; {
						time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
						e.path.Hold(simnet.Direction(random.IntN(2)))
						time.Sleep(time.Duration(100+random.IntN(600)) * time.Millisecond)
						e.path.Resume()
					}
				})
			}
			_, passed, longest := f.load(call, []int{300, 200, 20}, 5*time.Second)
			flaps.Wait()
			f.settle()
			if used := f.upstream.used(call); used != passed || longest > 250*time.Millisecond {
				f.Errorf("%s: %d passed, the upstream has %d, and a caller waited %s", call, passed, used, longest)
			}
		})
	}
}
