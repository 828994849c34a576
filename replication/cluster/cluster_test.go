package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"limitd/engine"
	"limitd/replication/rpc"
)

func TestFoundersShareTheSlotsAndDecideForEachOther(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		for i, name := range founders {
			b.charge(name, int64(i+1))
		}
		h := b.nodes["a"].Health()
		if h.State != "ok" || h.Protected != engine.Slots || len(h.Nodes) != 3 {
			t.Errorf("got %+v", h)
		}
		for _, n := range h.Nodes {
			if n.Slots < engine.Slots/3-engine.SlotsPerShard {
				t.Errorf("got %+v", n)
			}
		}
		if edges := b.nodes["a"].OtherNodesEdges(); edges != 2 {
			t.Errorf("the other nodes have %d edges", edges)
		}
	})
}

func TestANodeJoinsAndIsRemovedWithoutLoss(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		b.charge("a", 1)
		leader, followers := b.roles()
		b.start("d", Config{Join: followers[:1]})
		b.awaitHealthy("a", "b", "c", "d")
		b.charge("d", 2)
		if err := b.nodes["d"].Remove("nobody"); err == nil || !strings.Contains(err.Error(), "no node has the id") {
			t.Errorf("got %v", err)
		}
		staying := append(followers, "d")
		for i, name := range []string{leader, followers[0]} {
			if err := b.nodes["d"].Remove(NodeID(name)); err != nil {
				t.Fatal(err)
			}
			b.await(name+" has stopped", func() bool { return errors.Is(b.nodes[name].Err(), ErrRemoved) })
			b.nodes[name].Stop()
			staying = without(staying, name)
			b.awaitHealthy(staying...)
			b.await("Raft has let it go", func() bool { return len(b.nodes["d"].raft.GetConfiguration().Configuration().Servers) == len(staying) })
			b.charge("d", int64(3+i))
		}
		if err := b.nodes["d"].Remove("d"); err == nil || !strings.Contains(err.Error(), "two live nodes must stay") {
			t.Errorf("got %v", err)
		}
	})
}

func TestARollingRestartFailsNoCallAndLosesNothing(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		var used int64
		for _, name := range founders {
			through, stopped := without(founders, name)[0], false
			done := make(chan struct{})
			go func() {
				defer close(done)
				b.nodes[name].Leave()
				b.nodes[name].Stop()
			}()
			for !stopped {
				used++
				b.charge(through, used)
				select {
				case <-done:
					stopped = true
				default:
				}
			}
			b.restart(name)
			b.awaitHealthy(founders...)
		}
		b.charge("c", used+1)
	})
}

func TestReplicasTakeOverFromACrashedNodeWhichThenComesBack(t *testing.T) {
	for _, leads := range []bool{false, true} {
		inCluster(t, func(t *testing.T, b *testbed) {
			b.charge("a", 1)
			crashed, followers := b.roles()
			if !leads {
				crashed = followers[0]
			}
			b.nodes[crashed].Stop()
			start, others := time.Now(), without(founders, crashed)
			b.awaitHealthy(others...)
			if took := time.Since(start); took < leaseTime || took > 5*time.Second {
				t.Errorf("the failover took %s", took)
			}
			b.charge(others[0], 2)
			b.restart(crashed)
			b.awaitHealthy(founders...)
			b.charge(crashed, 3)
		})
	}
}

func TestALeaderThatWasCutOffDecidesNothingOnItsOldLease(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		b.charge("a", 1)
		leader, followers := b.roles()
		resume := b.isolate(leader)
		b.awaitHealthy(followers...)
		b.charge(followers[0], 2)
		if _, err := b.nodes[leader].throttle(0); !errors.Is(err, ErrDown) || b.nodes[leader].Health().State != "cut-off" {
			t.Errorf("got %v and %+v", err, b.nodes[leader].Health())
		}
		resume()
		b.awaitHealthy(founders...)
		b.charge(leader, 3)
	})
}

func TestANodeOfAnotherClusterIsRefused(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		others := []string{"x", "y", "z"}
		for _, name := range others {
			b.start(name, Config{Join: others, Founders: 3})
		}
		b.awaitHealthy(others...)
		// A snapshot lets the node know its cluster before it hears from a leader.
		if err := b.nodes["x"].raft.Snapshot().Error(); err != nil {
			t.Fatal(err)
		}
		for _, name := range others {
			b.nodes[name].Stop()
		}
		x := b.start("x", Config{Storage: b.nodes["x"].Storage, Join: founders})
		b.await("it logs why", func() bool { return x.hasLogged("belongs to another cluster") })
		if members := b.nodes["a"].Topology().Nodes; x.Ready() || len(members) != 3 {
			t.Errorf("the members are %v", members)
		}
	})
}

func TestANodeWithAWrongPasswordIsRefusedAndSaysSo(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		d := b.start("d", Config{Join: founders, Security: rpc.Security{Secret: "wrong"}})
		b.await("it logs why", func() bool { return d.hasLogged("passwords differ") })
		if members := b.nodes["a"].Topology().Nodes; d.Ready() || len(members) != 3 {
			t.Errorf("the members are %v", members)
		}
	})
}

func TestEveryOtherNodeGetsPublishedMessagesInOrder(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		var want []string
		for i := range 1000 {
			want = append(want, fmt.Sprint(i))
			b.nodes["a"].Publish([]byte(want[i]))
		}
		time.Sleep(time.Second)
		for name, want := range map[string][]string{"a": nil, "b": want, "c": want} {
			n := b.nodes[name]
			n.mu.Lock()
			if !slices.Equal(n.delivered, want) {
				t.Errorf("%s got %d messages: %.20v", name, len(n.delivered), n.delivered)
			}
			n.mu.Unlock()
		}
	})
}

func TestANodeKeepsItsIdentityInItsDataDirectory(t *testing.T) {
	dir := t.TempDir()
	inCluster(t, func(t *testing.T, b *testbed) {
		var ids []NodeID
		for range 2 {
			d := b.start("d", Config{Dir: dir, Join: founders})
			b.awaitHealthy("a", "b", "c", "d")
			d.Leave()
			d.Stop()
			ids = append(ids, d.Self())
		}
		stored, err := os.ReadFile(filepath.Join(dir, "cluster", "NODE"))
		if err != nil || ids[0] != ids[1] || string(stored) != string(ids[0])+"\n" || !IsMember(dir) {
			t.Errorf("got %v, and %q, %v", ids, stored, err)
		}
	})
}
