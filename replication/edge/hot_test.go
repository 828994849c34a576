package edge

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/policy"
	"limitd/internal/simnet"
)

func TestASmallLimitIsExactOnAnyEdges(t *testing.T) {
	for _, call := range []string{"THROTTLE k 5 5/15m", "WINDOW k 5 15m", "SLIDE k 5 15m", "SLIDE k 5 15m BUCKETS 3", "LEAK k 5 5/15m", "LIMIT k login"} {
		for _, attempts := range []int{30, 300} {
			inFleet(t, 3, Local, func(f *fleet) {
				f.setPolicy("login", "WINDOW 5 15m AND THROTTLE 1000 1")
				random := rand.New(rand.NewPCG(1, 2))
				for i := range attempts {
					f.edges[random.IntN(3)].expect(call, fmt.Sprint(i < 5, 5, max(0, 4-i)))
				}
			})
		}
	}
}

func TestAHotKeyAdmitsItsLimitAndSparesTheUpstream(t *testing.T) {
	const d, rate = 3 * time.Second, 3000
	loads := map[string][]int{"even": {1000, 1000, 1000}, "skewed": {2600, 300, 100}, "one edge": {3000}}
	for _, call := range []string{
		"THROTTLE k 500 2000/s", "THROTTLE k 1e6 1e6/s", "THROTTLE k 5000 1/h", "WINDOW k 1500 1s", "SLIDE k 1500 1s BUCKETS 4",
		"THROTTLE k 100000 100000/s COST 100", "LIMIT k api",
	} {
		const api = "THROTTLE 1000 1000/s AND WINDOW 1e9 month"
		var exact int64
		inFleet(t, 0, Local, func(f *fleet) {
			f.setPolicy("api", api)
			for range rate * d / time.Second {
				exact += f.upstream.admits(call, 1)
				time.Sleep(time.Second / rate)
			}
		})
		for name, rates := range loads {
			inFleet(t, 3, Local, func(f *fleet) {
				f.setPolicy("api", api)
				time.Sleep(time.Second)
				f.each(func(p *simnet.Path) { p.SetDelay(500 * time.Microsecond) })
				calls, passed, _ := f.load(call, rates, d)
				var waited, requests int64
				for _, e := range f.edges {
					waited, requests = waited+int64(e.Status().Answers[FromUpstream]), requests+e.Status().Requests
				}
				if passed*100 < exact*95 || passed*100 > exact*105 || waited*20 > calls || requests*20 > calls {
					f.Errorf("%s, %s: %d of an exact %d passed; of %d calls, %d waited, with %d requests", call, name, passed, exact, calls, waited, requests)
				}
				f.settle()
			})
		}
	}
}

func TestWhatIsNotUsedGoesBack(t *testing.T) {
	for _, call := range []string{"THROTTLE k 10000 1/d", "WINDOW k 10000 1d", "SLIDE k 10000 1d BUCKETS 2"} {
		inFleet(t, 3, Local, func(f *fleet) {
			f.load(call, []int{1000, 500, 100}, time.Second)
			if f.upstream.used(call) <= 1600 {
				t.Fatal("nothing was granted")
			}
			time.Sleep(1200 * time.Millisecond)
			f.equal("after a pause", f.upstream.used(call), 1600)
			f.load(call, []int{1000}, time.Second)
			f.edges[0].Stop()
			f.equal("after a stop", f.upstream.used(call), 2600)
		})
	}
}

func TestAGrantEndsWithItsWindow(t *testing.T) {
	inFleet(t, 2, Local, func(f *fleet) {
		const call = "WINDOW k 1000 2s"
		f.edges[0].admits(call, 300)
		time.Sleep(time.Second - time.Millisecond)
		f.edges[0].admits(call, 100)
		time.Sleep(time.Millisecond)
		f.equal("the next window", f.upstream.admits(call, 2000), 1000)
		f.equal("the edge", f.edges[0].admits(call, 100), 0)
		time.Sleep(1500 * time.Millisecond)
		f.equal("after the return", f.upstream.used(call), 1000)
	})
}

func TestAGrantIsNotGivenBackToAnUpstreamThatMayHaveLostIt(t *testing.T) {
	inFleet(t, 1, Deny, func(f *fleet) {
		const call = "WINDOW k 10000 1h"
		f.edges[0].admits(call, 500)
		f.kill()
		f.restartEmpty()
		f.upstream.admits(call, 700)
		f.settle()
		f.equal("used", f.upstream.used(call), 700)
	})
}

func TestNoCallIsDeniedForUnitsThatItsEdgeHolds(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e := f.edges[0]
		e.admits("WINDOW k 1000 1h", 200)
		time.Sleep(time.Millisecond)
		e.expect("WINDOW k 1000 1h COST 800", "true 1000 0")
		e.expect("WINDOW k 1000 1h", "false 1000 0")
	})
}

func TestARememberedDenialEndsInTime(t *testing.T) {
	inFleet(t, 2, Local, func(f *fleet) {
		const call = "THROTTLE k 2 1/m"
		e, other := f.edges[0], f.edges[1]
		e.admits(call, 50)
		asked := e.Status().Requests
		time.Sleep(100 * time.Millisecond)
		e.expect(call, "false 2 0 59900 119900")
		e.expect(call+" COST 2", "false 2 0 119900 119900")
		e.expect(call+" COST 3", "false 2 0 -1")
		f.equal("requests", e.Status().Requests, asked)

		e.expect(call+" REFUND", "true 2 1")
		f.equal("after its own refund", e.admits(call, 50), 1)
		e.expect("THROTTLE k 3 1/m", "true 3 0")
		e.admits(call, 50)
		other.expect(call+" CLEAR", "true 2 2")
		time.Sleep(time.Second)
		f.equal("after another edge's CLEAR", e.admits(call, 50), 2)
	})
}

func TestAHotChainChargesAllOrNone(t *testing.T) {
	inFleet(t, 3, Local, func(f *fleet) {
		_, passed, _ := f.load("WINDOW a 100000 1h AND WINDOW b 2000 1h", []int{1000, 1000, 1000}, 3*time.Second)
		f.settle()
		f.equal("passed", passed, 2000)
		f.equal("the other limit", f.upstream.used("WINDOW a 100000 1h"), 2000)
	})
}

func TestPoliciesAndModesFollowWithinASecond(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e, policies := f.edges[0], f.upstream.store.Policies()
		expect := func(want string) {
			t.Helper()
			time.Sleep(500 * time.Millisecond)
			f.load("LIMIT k api", []int{200}, 500*time.Millisecond)
			local := e.Status().Answers[FromAllowance]
			e.expect("LIMIT k api", want)
			f.equal("decided here", int64(e.Status().Answers[FromAllowance]-local), 1)
		}
		f.must(policies.InstallText("file", []byte("policies: {api: {limits: [WINDOW 5000 1h], gate: {status: 503}}}")))
		expect("true 5000")
		f.equal("the gate", int64(e.Store.Policies().Gate("api").Status), 503)
		plan, _ := policy.ParsePlan("WINDOW 3 1h")
		for i := range 5000 {
			f.must(policies.SetOverride("api", fmt.Append(nil, i), plan))
		}
		f.must(policies.SetOverride("api", []byte("k"), plan))
		expect("false 3")
		f.must(policies.SetMode("api", policy.Shadow))
		expect("true 3 3")
		if e.Store.Policies().List()[0].Results[policy.ShadowDenied] == 0 {
			t.Fatal("no shadow denial was counted")
		}
		_, err := policies.Delete("api")
		f.must(err)
		expect("true 5000")
		policies.SetServerMode(policy.Off)
		expect("true 5000 5000")

		f.kill()
		f.restartEmpty()
		f.settle()
		if e.Store.Policies().ServerMode() != policy.Enforce || len(e.Store.Policies().List()) > 0 {
			t.Fatal("the edge has kept what its upstream has lost")
		}
	})
}

func TestADeletedKeyStartsAnewOnItsEdge(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "WINDOW k 1000 1h"
		e, key := f.edges[0], engine.NewKey([]byte("k"))
		for _, before := range []int{300, 1200} {
			e.admits(call, before)
			time.Sleep(time.Millisecond)
			f.upstream.expect(call+" CLEAR", "true")
			e.Forget(0, &key)
			e.expect(call, "true 1000 999")
		}
	})
}

func TestACostOfZeroIsNeverRefused(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const hot = "THROTTLE k 1000 1000/s"
		e := f.edges[0]
		f.load(hot, []int{3000}, 2*time.Second)
		for i := range 300 {
			e.admits(hot, 10)
			e.expect(hot+" COST 0", "true")
			e.expect(fmt.Sprint(hot, " COST 0 AND WINDOW user", i, " 5 1m"), "true")
			time.Sleep(time.Millisecond)
		}
	})
}

func TestAGrantThatABucketHasRefilledIsNotGivenBack(t *testing.T) {
	inFleet(t, 3, Local, func(f *fleet) {
		const call = "THROTTLE k 1000 100/s"
		for _, e := range f.edges {
			for range 16 {
				e.admits(call+" COST 10", 1)
			}
			e.admits(call, 1)
			e.admits(call+" COST 10", 10)
		}
		time.Sleep(10 * time.Millisecond)
		f.kill()
		time.Sleep(2 * time.Minute)
		passed := f.upstream.admits(call, 2000)
		f.each(f.reconnect)
		time.Sleep(300 * time.Millisecond)
		passed += f.upstream.admits(call, 2000)
		if passed > 1031 {
			f.Errorf("%d passed in 300 ms, where 1030 may", passed)
		}
	})
}

func TestAHotKeyShowsItsEdgesRefund(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		const call = "WINDOW k 100000 1d"
		e := f.edges[0]
		e.admits(call+" COST 100", 100)
		time.Sleep(10 * time.Millisecond)
		before := e.used(call)
		e.admits(call+" COST 5000 REFUND", 1)
		f.equal("used after a refund", e.used(call), before-5000)
	})
}

func TestAGrantGoesBackToAnUpstreamThatHasKeptIt(t *testing.T) {
	inFleet(t, 1, Deny, func(f *fleet) {
		const call = "WINDOW k 10000 1h"
		f.edges[0].admits(call, 500)
		time.Sleep(time.Millisecond)
		f.kill()
		f.restart()
		f.settle()
		f.equal("used", f.upstream.used(call), 500)
	})
}
