package e2e

import (
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Calls that wait for a paused node must use up neither the connections to the others nor those for leases.
func TestAPausedNodeStopsNoOtherSlots(t *testing.T) {
	c := newCluster(t, nil)
	leader, entry := c.leader()
	paused := c.others(leader)[0]
	if paused == entry {
		paused = c.others(leader)[1]
	}
	leadersKey, entrysKey, pausedKey := leader.ownKey(), entry.ownKey(), paused.ownKey()
	const callers = 300
	crowd, probe := connect(t, redis.Options{Addr: entry.addr, PoolSize: callers, ReadTimeout: waitLimit}), entry.client()
	paused.signal(syscall.SIGSTOP)
	defer paused.signal(syscall.SIGCONT)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			pipeline := crowd.Pipeline()
			pipeline.Get(t.Context(), leadersKey)
			pipeline.Get(t.Context(), pausedKey)
			_, _ = pipeline.Exec(t.Context()) // the second may fail
		})
	}
	for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(20 * time.Millisecond) {
		probe.expect("SLIDE "+entrysKey+" 1 1 PEEK", "[1 ")
		probe.expect("SLIDE {"+leadersKey+"}x 1 1 PEEK", "[1 ")
	}
	wg.Wait()
	if strings.Count(leader.log(), "down=true") != 1 {
		t.Fatal("the paused node alone should count as down")
	}
}

func TestANodeThatReportsButGetsNoLogIsReplaced(t *testing.T) {
	c := newCluster(t, newNetwork(t))
	leader, deaf := c.leader()
	key, caller := deaf.ownKey(), leader.client()
	caller.expect("SLIDE "+key+" 1 1h", "[1 ")
	time.Sleep(usualLag)
	heal := c.network.drop(deaf, "in tcp dport "+port(deaf.peerAddr))
	eventually(t, "its slots moved", func() bool { return owners(caller, []string{key})[key] != deaf.addr })
	eventually(t, "the key was still spent", func() bool { return strings.HasPrefix(caller.do("SLIDE %s 1 1h PEEK", key), "[0 ") })
	heal()
	c.awaitSettled()
}

// Raft's own back-off reaches ten seconds after about as long an absence.
func TestANodeIsBackSoonAfterALongAbsence(t *testing.T) {
	c := newCluster(t, nil)
	_, absent := c.leader()
	absent.stop(syscall.SIGKILL)
	time.Sleep(11 * time.Second)
	c.start(absent)
	returned := time.Now()
	c.awaitSettled()
	if time.Since(returned) > 5*time.Second {
		t.Fatalf("the cluster settled after %s", time.Since(returned))
	}
}
