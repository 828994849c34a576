package edge

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"limitd/engine"
)

// slowCluster has three nodes, which take as long as delay says.
type slowCluster struct {
	store *engine.Store
	delay func(*engine.Request) time.Duration
}

func (c slowCluster) OtherNodesEdges() int { return 0 }
func (c slowCluster) Owners() (owners []byte) {
	for i := range engine.ShardCount {
		owners = append(owners, byte(i%3))
	}
	return owners
}
func (c slowCluster) Decide(r *engine.Request, d *engine.Decision) error {
	time.Sleep(c.delay(r))
	r.At = c.store.Now()
	return c.store.Decide(r, d)
}

func (f *fleet) becomeCluster(delay func(*engine.Request) time.Duration) {
	f.kill()
	config := f.hub.HubConfig
	config.Cluster = slowCluster{f.upstream.store, delay}
	f.hub = NewHub(config)
	f.each(f.reconnect)
	f.settle()
}

func batch(f *fleet, e *testEdge, lines []string) {
	var calls []*Call
	for _, line := range lines {
		var r engine.Request
		_, _ = node{f.T, e.Store, deciderFunc(func(q *engine.Request, _ *engine.Decision) error { r.CopyFrom(q); return nil })}.decide(line)
		calls = append(calls, &Call{Request: &r, Decision: new(engine.Decision)})
	}
	e.DecideAll(calls)
}

type deciderFunc func(*engine.Request, *engine.Decision) error

func (f deciderFunc) Decide(r *engine.Request, d *engine.Decision) error { return f(r, d) }

func TestAPipelineToAClusterTakesItsHopsTogether(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		f.setPolicy("api", "THROTTLE 10 10/s AND WINDOW 100 1m AND WINDOW 1000 1h AND WINDOW 10000 1d")
		f.becomeCluster(func(r *engine.Request) time.Duration {
			return time.Duration(min(1, r.Keys[0].Shard()%3)) * 3 * time.Millisecond
		})
		var lines []string
		for i := range 32 {
			lines = append(lines, fmt.Sprint("LIMIT user", i, " api"))
		}
		start, before := time.Now(), f.edges[0].Status().Requests
		batch(f, f.edges[0], lines)
		if s := f.edges[0].Status(); s.Answers[FromFallback] > 0 {
			f.Errorf("took %s and %d requests: %+v", time.Since(start), s.Requests-before, s)
		}
		time.Sleep(time.Second)
	})
}

func TestOnlyTheFirstCallerWaitsForAFrozenNode(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		var frozen atomic.Bool
		f.becomeCluster(func(r *engine.Request) time.Duration {
			if frozen.Load() && r.Keys[0].Shard()%3 == 0 {
				return 5 * time.Second
			}
			return 0
		})
		frozen.Store(true)
		slow, start := 0, time.Now()
		for i := range 1000 {
			at := time.Now()
			f.edges[0].admits(fmt.Sprint("SLIDE user", i, " 5 1m"), 1)
			if time.Since(at) > 100*time.Millisecond {
				slow++
			}
		}
		if slow > 1 {
			f.Errorf("%d calls of one client waited, %s in all", slow, time.Since(start))
		}
		frozen.Store(false)
		time.Sleep(30 * time.Second)
	})
}
