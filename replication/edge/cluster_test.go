package edge

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/replication/backend"
	"limitd/replication/remote"
)

// slowCluster has three nodes, which take as long as delay says.
type slowCluster struct {
	remote.Local
	store *engine.Store
	delay func(*decide.Request) time.Duration
}

func (c slowCluster) OtherNodesEdges() int { return 0 }
func (c slowCluster) Owners() (owners []byte) {
	for i := range engine.ShardCount {
		owners = append(owners, byte(i%3))
	}
	return owners
}

func (slowCluster) TryDecide(*decide.Request, *decide.Decision) (bool, error) { return false, nil }

// DecideAll asks all nodes at once.
func (c slowCluster) DecideAll(calls []*backend.Call) {
	var longest time.Duration
	for _, call := range calls {
		longest = max(longest, c.delay(call.Request))
	}
	time.Sleep(longest)
	for _, call := range calls {
		call.Request.At = c.store.Now()
	}
	c.Local.DecideAll(calls)
}

func (f *fleet) becomeCluster(delay func(*decide.Request) time.Duration) {
	f.kill()
	config := f.hub.HubConfig
	config.Cluster = slowCluster{f.upstream.decider.(remote.Local), f.upstream.store, delay}
	f.hub = NewHub(config)
	f.each(f.reconnect)
	f.settle()
}

func TestAPipelineToAClusterTakesItsHopsTogether(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		f.setPolicy("api", "THROTTLE 10 10/s AND WINDOW 100 1m AND WINDOW 1000 1h AND WINDOW 10000 1d")
		f.becomeCluster(func(r *decide.Request) time.Duration {
			return time.Duration(min(1, r.Keys[0].Shard()%3)) * 3 * time.Millisecond
		})
		var lines []string
		for i := range 32 {
			lines = append(lines, fmt.Sprint("LIMIT user", i, " api"))
		}
		start, before := time.Now(), f.edges[0].Status().Requests
		f.edges[0].pipeline(lines...)
		if s := f.edges[0].Status(); s.Answers[FromFallback] > 0 {
			f.Errorf("took %s and %d requests: %+v", time.Since(start), s.Requests-before, s)
		}
		time.Sleep(time.Second)
	})
}

func TestOnlyTheFirstCallerWaitsForAFrozenNode(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		var frozen atomic.Bool
		f.becomeCluster(func(r *decide.Request) time.Duration {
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
