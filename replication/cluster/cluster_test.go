package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"limitd/engine"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

func TestFoundersShareTheSlotsAndDecideForEachOther(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		for i, name := range founders {
			b.charge(name, int64(i+1))
		}
		h := b.nodes["a"].Members()
		if h.State != "ok" || h.Protected != engine.Slots || len(h.Nodes) != 3 {
			t.Errorf("got %+v", h)
		}
		for _, n := range h.Nodes {
			if backend.SlotCount(n.Owned) < engine.Slots/3-engine.SlotsPerShard {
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
		if err := b.nodes["d"].Forget("nobody"); err == nil || !strings.Contains(err.Error(), "no node has the id") {
			t.Errorf("got %v", err)
		}
		staying := append(followers, "d")
		for i, name := range []string{leader, followers[0]} {
			if err := b.nodes["d"].Forget(name); err != nil {
				t.Fatal(err)
			}
			b.await(name+" has stopped", func() bool { return errors.Is(context.Cause(b.nodes[name].ctx), errRemoved) })
			b.nodes[name].close()
			staying = without(staying, name)
			b.awaitHealthy(staying...)
			b.await("Raft has let it go", func() bool { return len(b.nodes["d"].raft.GetConfiguration().Configuration().Servers) == len(staying) })
			b.charge("d", int64(3+i))
		}
		if err := b.nodes["d"].Forget("d"); err == nil || !strings.Contains(err.Error(), "two live nodes must stay") {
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
				if err := b.nodes[name].Stop(func() {}); err != nil {
					t.Error(err)
				}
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
			b.nodes[crashed].close()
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
		if _, err := b.nodes[leader].throttle(0); !errors.Is(err, ErrDown) || b.nodes[leader].Members().State != "cut-off" {
			t.Errorf("got %v and %+v", err, b.nodes[leader].Members())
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
			b.nodes[name].close()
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
			b.nodes["a"].Publish([]byte("channel"), []byte(want[i]))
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
			d.leave()
			d.close()
			ids = append(ids, d.self.ID)
		}
		stored, err := os.ReadFile(filepath.Join(dir, "cluster", "NODE"))
		if err != nil || ids[0] != ids[1] || string(stored) != string(ids[0])+"\n" || !IsMember(dir) {
			t.Errorf("got %v, and %q, %v", ids, stored, err)
		}
	})
}

func TestChangesReachEveryNodeAndOutlastARestartOfAll(t *testing.T) {
	inCluster(t, func(t *testing.T, b *testbed) {
		expect := func(want string) {
			t.Helper()
			for name, n := range b.nodes {
				if got := n.appliedSoFar(); got != want {
					t.Errorf("%s has applied %q, want %q", name, got, want)
				}
			}
		}
		for _, name := range founders {
			if _, err := b.nodes[name].Change([]backend.Change{{Kind: backend.DeletePolicy, Policy: name}}); err != nil {
				t.Fatal(err)
			}
		}
		expect("a b c")
		b.nodes["b"].close()
		b.nodes["c"].close()
		b.await("a is cut off", func() bool { return !b.nodes["a"].Ready() })
		_, err := b.nodes["a"].Change([]backend.Change{{Kind: backend.FlushScripts}})
		if _, keyspaceErr := b.nodes["a"].Keyspace(); !errors.Is(err, ErrDown) || !errors.Is(keyspaceErr, ErrDown) {
			t.Errorf("got %v and %v", err, keyspaceErr)
		}
		b.nodes["a"].close()
		for _, name := range founders {
			b.restart(name)
		}
		b.awaitHealthy(founders...)
		expect("a b c")
	})
}

func TestThePolicyFileThatWasChangedLastApplies(t *testing.T) {
	file := func(name string) []byte { return fmt.Appendf(nil, "policies: {%s: {limits: [WINDOW 5 1h]}}", name) }
	inCluster(t, func(t *testing.T, b *testbed) {
		expect := func(want string) {
			t.Helper()
			for name, n := range b.nodes {
				if !n.state.hasFile(file(want)) || len(n.Store.Policies().List()) != 1 {
					t.Errorf("%s lacks the file %s", name, want)
				}
			}
		}
		restartWith := func(name string, text []byte) *testNode {
			b.nodes[name].close()
			b.files = map[string][]byte{name: text}
			n := b.restart(name)
			b.awaitHealthy(founders...)
			return n
		}
		restartWith("a", file("first"))
		expect("first")
		if n := restartWith("b", file("other")); !n.hasLogged("differs from the cluster's") {
			t.Error("a node's first file differs without a word")
		}
		expect("first")
		restartWith("b", file("changed"))
		expect("changed")
		if n := restartWith("b", []byte("nonsense")); !n.hasLogged("the policy file is refused") {
			t.Error("a file is refused without a word")
		}
		expect("changed")
		if err := b.nodes["a"].InstallPolicies(file("first")); err != nil {
			t.Error(err)
		}
		expect("first")
	})
}

// A goroutine that waits for a shard's lock would stop simulated time.
func TestALeaderWithAStuckShardIsReplacedByItsReplicas(t *testing.T) {
	inClusterOnRealTime(t, func(t *testing.T, b *testbed) {
		b.charge("a", 1)
		leader, followers := b.roles()
		n := b.nodes[leader]
		var tx engine.Tx
		n.Store.Begin(&tx, 1, n.Store.Now())
		defer tx.End()
		// The stream stalls long before the shard counts as stuck.
		time.Sleep(maxLag + 4*renewInterval)
		for !n.Store.Stuck() {
			n.Store.CheckLocks()
		}
		b.awaitHealthy(followers...)
		b.charge(followers[0], 2)
	})
}
