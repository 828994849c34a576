package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestASmallLimitIsExactThroughEdges(t *testing.T) {
	f := startFleet(t, startLimitd(t).addr)
	for i, limit := range []string{"THROTTLE %s 5 5/1h", "WINDOW %s 5 year", "SLIDE %s 5 15m", "SLIDE %s 5 15m BUCKETS 5"} {
		if passed := f.admits(fmt.Sprintf(limit, fmt.Sprint("in-turn", i)), 30); passed != 5 {
			t.Errorf("%s: %d of 30 passed in turn", limit, passed)
		}
		var replies [30]string
		var callers sync.WaitGroup
		for n := range replies {
			callers.Go(func() { replies[n] = f.clients[n*n%3].do(limit, fmt.Sprint("at-once", i)) })
		}
		callers.Wait()
		if passed := strings.Count(strings.Join(replies[:], ""), "[1 "); passed != 5 {
			t.Errorf("%s: %d of 30 passed at once", limit, passed)
		}
	}
}

func TestAHotKeyThroughEdges(t *testing.T) {
	const seconds = 3
	upstream := startLimitd(t)
	f := startFleet(t, upstream.addr)
	for name, rates := range map[string][]int{"even": {2000, 2000, 2000}, "skewed": {5400, 500, 100}} {
		for limit, exact := range map[string]int64{"THROTTLE %s 1000 1000/s": 1000 + 1000*seconds, "WINDOW %s 5000 year": 5000, "SLIDE %s 5000 1w BUCKETS 7": 5000} {
			waited, requests := f.sum("edge_answers_upstream"), f.sum("upstream_requests")
			o := f.load(fmt.Sprintf(limit, name), rates, seconds*time.Second)
			waited, requests = f.sum("edge_answers_upstream")-waited, f.sum("upstream_requests")-requests
			calls, passed := int(o.calls.Load()), o.passed.Load()
			t.Logf("%s: %.1f%% of the limit passed; of %d calls, %.1f%% waited on no network; the upstream got 1 request in %d",
				fmt.Sprintf(limit, name), 100*float64(passed)/float64(exact), calls, 100-100*float64(waited)/float64(calls), calls/requests)
			if passed*100 < exact*95 || passed*100 > exact*105 || waited*20 > calls || requests*20 > calls {
				t.Fail()
			}
		}
	}
}

// The upstream is killed and comes back, and is then silent and goes on.
func TestEdgesThroughAnOutage(t *testing.T) {
	const spent, half, busy = "SLIDE spent 5 1h", "WINDOW half 60 year", "WINDOW busy 1000000 year"
	for fallback, want := range map[string]struct{ spent, half, counted int }{"local": {0, 30, 60}, "allow": {60, 60, 30}, "deny": {0, 0, 30}} {
		t.Run(fallback, func(t *testing.T) {
			upstream := startUpstream(t)
			f := startFleet(t, upstream.addr, "--upstream-down", fallback)
			var counted int
			for _, fault := range []struct {
				name       string
				begin, end func()
			}{
				{"killed", func() { upstream.stop(syscall.SIGKILL) }, upstream.restart},
				{"silent", upstream.freeze, func() { upstream.signal(syscall.SIGCONT) }},
			} {
				f.clients[0].expect(half+" CLEAR", "[1 ")
				f.admits(spent, 9)
				f.admits(half, 30)
				f.admits(half+" PEEK", 3)
				f.awaitSettled()
				upstream.client().expect("SAVE", "OK")

				fault.begin()
				first, later := f.load(busy, []int{400, 400, 400}, 500*time.Millisecond), f.load(busy, []int{400, 400, 400}, time.Second)
				t.Logf("%s: the longest wait was %s, and later %s", fault.name, first.longest, later.longest)
				if first.longest > lagBound(250*time.Millisecond) || *quietMachine && later.slow.Load() > 0 {
					t.Fail()
				}
				if spent, half := f.admits(spent, 60), f.admits(half, 60); spent != want.spent || half != want.half {
					t.Errorf("%s: %d passed on the spent key and %d on the other, want %+v", fault.name, spent, half, want)
				}
				f.clients[0].expect("GET k", "UPSTREAMDOWN")
				_, metrics := f.edges[0].get("/metrics")
				_, page := f.edges[0].get("/status.json")
				expectAll(t, metrics+page, "limitd_upstream_up 0\n", `"state":"down"`, `"upstream_down":"`+fallback)

				fault.end()
				back := time.Now()
				if fallback == "local" {
					counted += int(first.passed.Load() + later.passed.Load())
				}
				c := upstream.client()
				c.awaitUsed(half, want.counted)
				c.awaitUsed(busy, counted)
				t.Logf("%s: the totals agreed %s after the return", fault.name, time.Since(back))
				f.awaitSettled()
				if used := c.used(busy); f.admits(spent, 30) != 0 || used != counted {
					t.Errorf("%s: the spent key has come back, or the upstream has counted %d of %d", fault.name, used, counted)
				}
			}
		})
	}
}

func TestAFreezeUnderLoadCountsEachCallOnce(t *testing.T) {
	upstream := startLimitd(t)
	f := startFleet(t, upstream.addr)
	calls := []string{"SLIDE cold 1000000 1h", "WINDOW hot 1000000 year"}
	var outcomes [2]*outcome
	var loads sync.WaitGroup
	for i, call := range calls {
		loads.Go(func() { outcomes[i] = f.load(call, []int{1000, 500, 100}, 4*time.Second) })
	}
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGCONT} {
		time.Sleep(700 * time.Millisecond)
		upstream.signal(signal)
	}
	loads.Wait()
	f.awaitSettled()
	for i, call := range calls {
		upstream.client().awaitUsed(call, int(outcomes[i].passed.Load()))
	}
}

func TestWhatAnEdgeThatEndsCosts(t *testing.T) {
	upstream := startLimitd(t)
	f, c := startFleet(t, upstream.addr), upstream.client()
	const stopped, killed = "WINDOW stopped 100000 year", "WINDOW killed 100000 year"
	passed := int(f.load(stopped, []int{2000}, time.Second).passed.Load())
	if code := f.edges[0].stop(syscall.SIGTERM); code != 0 || c.used(stopped) != passed {
		t.Errorf("exit code %d, and %d counted of %d", code, c.used(stopped), passed)
	}
	f.clients = f.clients[1:]
	passed = int(f.load(killed, []int{2000}, time.Second).passed.Load())
	f.edges[1].stop(syscall.SIGKILL)
	if lost := c.used(killed) - passed; lost <= 0 || lost > 2000 {
		t.Errorf("the kill cost %d units", lost)
	}
}

func TestGrantsGoBackAcrossARestart(t *testing.T) {
	upstream := startUpstream(t)
	f := startFleet(t, upstream.addr)
	const call = "WINDOW k 1000000 year"
	passed := int(f.load(call, []int{2000, 2000, 2000}, time.Second).passed.Load())
	if used := upstream.client().used(call); upstream.stop(syscall.SIGTERM) != 0 || used <= passed {
		t.Fatalf("the stop failed, or nothing was granted: %d of %d", used, passed)
	}
	upstream.restart()
	upstream.client().awaitUsed(call, passed)
}

func TestEdgesOfACluster(t *testing.T) {
	c := newCluster(t, nil)
	var addresses []string
	for _, m := range c.members {
		addresses = append(addresses, m.addr)
	}
	f := startFleet(t, strings.Join(addresses, ","))
	e := f.clients[0]
	e.expect("POLICY SET api WINDOW 1000000 year AND THROTTLE 1000000 1000", "OK")
	e.expect("DBSIZE", "ERR DBSIZE would cover only one node")
	if passed := f.admits("SLIDE a 5 1h AND WINDOW b 50 year AND THROTTLE c 9 1/h", 30); passed != 5 {
		t.Errorf("%d of a chain passed", passed)
	}
	must(t, e.Watch(t.Context(), func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(t.Context(), func(p redis.Pipeliner) error { return p.Incr(t.Context(), "{n}2").Err() })
		return err
	}, "{n}1"))
	e.expect("MGET {n}2 other", "[1 <nil>]")

	// By then every edge has the policy, and the replicas have all that the cluster has counted.
	time.Sleep(time.Second)
	victim := c.members[slices.IndexFunc(addresses, func(a string) bool { return strings.Contains(e.do("INFO edge"), a) })]
	victim.stop(syscall.SIGKILL)
	var loads sync.WaitGroup
	var outcomes [12]*outcome
	for i := range outcomes {
		loads.Go(func() { outcomes[i] = f.load(fmt.Sprintf("LIMIT key%d api", i), []int{100, 40, 8}, 6*time.Second) })
	}
	loads.Wait()
	f.awaitSettled()
	for i, o := range outcomes {
		c.others(victim)[0].client().awaitUsed(fmt.Sprintf("LIMIT key%d api", i), int(o.passed.Load()))
		if o.longest > lagBound(250*time.Millisecond) {
			t.Errorf("a caller waited %s", o.longest)
		}
	}
	if f.sum("edge_answers_fallback") == 0 || f.admits("SLIDE a 5 1h", 9) != 0 {
		t.Error("no call met the failure, or a spent key has come back")
	}
}

func TestAnEdgeFindsTheNewPrimary(t *testing.T) {
	primary := startLimitd(t)
	replica := startLimitd(t, "--replicaof", primary.addr)
	f := startFleet(t, replica.addr+","+primary.addr)
	const call = "SLIDE k 30 1h"
	f.admits(call, 6)
	primary.client().expect("WAIT 1 10000", "1")
	primary.stop(syscall.SIGKILL)
	f.admits(call, 6)
	replica.client().expect("REPLICAOF NO ONE", "OK")
	f.awaitSettled()
	replica.client().awaitUsed(call, 12)
}

func TestTheGateOfAnEdge(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "policies.yaml"), "policies: {api: {limits: [WINDOW 2 year], gate: {key: global, status: 503}}}")
	upstream := startLimitd(t, "--policies", file)
	f := startFleet(t, upstream.addr)
	ask := func(e *server) string {
		response, err := http.Get("http://" + e.httpAddr + "/v1/gate/api")
		must(t, err)
		defer response.Body.Close()
		return fmt.Sprint(response.StatusCode, " ", response.Header.Get("X-RateLimit-Remaining"), " ", response.Header.Get("Retry-After") != "")
	}
	got := []string{ask(f.edges[0]), ask(f.edges[1]), ask(f.edges[2])}
	upstream.stop(syscall.SIGKILL)
	got = append(got, ask(f.edges[2]))
	if fmt.Sprint(got) != "[200 1 false 200 0 false 503 0 true 503 0 true]" {
		t.Errorf("got %q", got)
	}
}

func TestAnEdgesSettings(t *testing.T) {
	secure := tlsFlags(t)
	upstream := startLimitd(t, append(secure, "--password", "secret")...)
	flags := append([]string{"--upstream", upstream.addr, "--upstream-tls"}, secure[4:]...)
	e := startLimitd(t, append(flags, "--upstream-password", "secret")...)
	e.client().expect("INCR n", "1")
	expectRefusal(t, "another password", flags...)
	expectRefusal(t, "must be the RESP port of a limitd", "--upstream", startRedis(t))
	expectRefusal(t, "not allowed on an edge", "--upstream", e.addr)
	expectRefusal(t, "is not a host and port", "--upstream", "central")
	expectRefusal(t, "local, allow or deny", "--upstream", e.addr, "--upstream-down", "open")
	expectRefusal(t, "need --upstream", "--upstream-down", "deny")
	expectRefusal(t, "keeps nothing on disk", "--upstream", e.addr, "--data-dir", t.TempDir())
	expectRefusal(t, "follows its upstream's policies", "--upstream", e.addr, "--policies", "../deploy/policies.yaml")
}
