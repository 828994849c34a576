package cluster

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"limitd/engine"
	"limitd/replication"
)

// world is nodes that do at once whatever the topology asks.
type world struct {
	*Topology
	t testing.TB
	knowledge
	boots int
}

func newWorld(t testing.TB, nodes int) *world {
	w := &world{Topology: &Topology{}, t: t, knowledge: knowledge{alive: map[NodeID]*report{}, dead: map[NodeID]bool{}, founders: nodes}}
	for i := range nodes {
		w.start(NodeID(fmt.Sprint("n", i)))
	}
	w.converge()
	return w
}

func (w *world) start(id NodeID) {
	w.boots++
	w.alive[id] = &report{Identity: Identity{ID: id, Boot: fmt.Sprint(w.boots), PeerAddress: string(id)}, Saved: math.MaxUint64}
	delete(w.dead, id)
}

func (w *world) kill(id NodeID) {
	delete(w.alive, id)
	w.dead[id] = true
}

// step plans once, and checks that an owner changes only in the ways that are safe.
func (w *world) step() (changed bool) {
	next := plan(w.Topology, w.knowledge)
	if next == nil {
		return false
	}
	if err := next.check(); err != nil {
		w.t.Fatal(err)
	}
	for i, a := range next.Shards {
		old := w.Shards[i]
		if a.Owner.Node == "" || a.Owner.Node == a.Replica.Node || a.Owner.Node == a.Target.Node {
			w.t.Fatalf("shard %d: %+v", i, a)
		}
		if from := w.Node(old.Owner.Node); from != nil && a.Owner.Node != from.ID {
			r := w.alive[from.ID]
			stopped := r == nil || r.Boot != from.Boot || old.Handover != 0 && r.Drained[i] == old.Handover
			hasAll := a.Owner.Node == old.Replica.Node && old.replicaOutdoesDisk() || a.Owner.Node == old.Target.Node
			writtenOff := w.dead[from.ID] && slices.Contains(w.removing, from.ID)
			if !stopped || !hasAll && !writtenOff {
				w.t.Fatalf("shard %d went from %+v to %+v", i, old, a)
			}
		}
	}
	w.Topology = next
	return true
}

// work has every node finish its copies and handovers.
func (w *world) work() {
	for id, r := range w.alive {
		if slices.Contains(w.Removed, id) {
			delete(w.alive, id)
		}
		if n := w.Node(id); n == nil || n.Boot != r.Boot {
			continue
		}
		r.Current, r.Drained = map[NodeID]replication.Tokens{}, replication.Tokens{}
		for other := range w.alive {
			var tokens replication.Tokens
			for i := range w.OwnedBy(id).All() {
				tokens[i], r.Drained[i] = w.Shards[i].copyFor(other), w.Shards[i].Handover
			}
			r.Current[other] = tokens
		}
	}
}

func (w *world) converge() {
	for steps := 0; ; steps++ {
		w.work()
		if !w.step() {
			return
		} else if steps > 100 {
			w.t.Fatalf("the planner does not come to rest: %+v", w.Topology)
		}
	}
}

func (w *world) expectFairAndSafe() {
	w.t.Helper()
	var owned, copied []int
	for _, n := range w.Nodes {
		if n.takesShards() {
			owned, copied = append(owned, bits.OnesCount64(uint64(w.OwnedBy(n.ID)))), append(copied, bits.OnesCount64(uint64(w.CopiedTo(n.ID))))
		}
	}
	if slices.Max(owned)-slices.Min(owned) > 1 || slices.Max(copied)-slices.Min(copied) > 2 || w.Protected() != engine.AllShards || w.Moving() != 0 {
		w.t.Fatalf("owned %v, copied %v, protected %x, moving %x", owned, copied, w.Protected(), w.Moving())
	}
}

func TestSharesAreFairAtAnySize(t *testing.T) {
	for _, nodes := range []int{3, 4, 7, maxNodes} {
		newWorld(t, nodes).expectFairAndSafe()
	}
}

func TestANewNodeOwnsNothingUntilItsCopiesAreOnDisk(t *testing.T) {
	w := newWorld(t, 3)
	w.start("new")
	w.alive["new"].Saved = w.Version
	w.converge()
	if w.CopiedTo("new") == 0 || w.OwnedBy("new") != 0 {
		t.Fatalf("before its snapshot it copies %x and owns %x", w.CopiedTo("new"), w.OwnedBy("new"))
	}
	w.alive["new"].Saved = w.Version
	w.converge()
	if w.OwnedBy("new") == 0 {
		t.Error("after its snapshot it owns nothing")
	}
}

func TestThePlannerComesToRestAfterAnyFaults(t *testing.T) {
	for seed := range uint64(100) {
		w, random := newWorld(t, 3+int(seed%3)), rand.New(rand.NewPCG(seed, 1))
		for range 30 {
			live := slices.Sorted(maps.Keys(w.alive))
			id := live[random.IntN(len(live))]
			switch random.IntN(7) {
			case 0:
				if len(live) > 2 {
					w.kill(id)
				}
			case 1:
				w.start(id)
			case 2:
				w.alive[id].Leaving = true
			case 3:
				w.start(NodeID(fmt.Sprint("joined", w.boots)))
			case 4:
				if len(live)-len(w.removing) > 3 {
					w.removing = append(w.removing, id)
				}
			}
			for range random.IntN(4) {
				w.step()
				if random.IntN(2) == 0 {
					w.work()
				}
			}
		}
		for _, n := range w.Nodes {
			if r := w.alive[n.ID]; r == nil || r.Leaving {
				w.start(n.ID)
			}
		}
		for _, r := range w.alive {
			r.Leaving = false
		}
		w.converge()
		w.expectFairAndSafe()
	}
}

func TestAShardWithoutACurrentReplicaWaitsForItsOwner(t *testing.T) {
	w := newWorld(t, 4)
	both := w.Where(func(a *Assignment) bool {
		return (a.Owner.Node == "n0" || a.Owner.Node == "n1") && (a.Replica.Node == "n0" || a.Replica.Node == "n1")
	})
	w.kill("n0")
	w.kill("n1")
	w.converge()
	if both == 0 || w.Deciding() != ^both {
		t.Fatalf("deciding %x, though %x had no other holder", w.Deciding(), both)
	}
	w.removing = []NodeID{"n0", "n1"}
	w.converge()
	if len(w.Nodes) != 2 {
		t.Fatalf("left: %+v", w.Nodes)
	}
	w.expectFairAndSafe()
}

func TestANodeThatLostItsDirectoryTakesItsOwnPlace(t *testing.T) {
	w := newWorld(t, 3)
	w.kill("n0")
	w.start("new")
	w.alive["new"].PeerAddress = "n0"
	w.converge()
	if w.Node("n0") != nil || w.Node("new") == nil {
		t.Fatalf("members: %+v", w.Nodes)
	}
	w.expectFairAndSafe()
}

func TestANewOwnerThatCrashesGivesTheShardBack(t *testing.T) {
	w := newWorld(t, 3)
	w.start("new")
	for steps := 0; w.OwnedBy("new") == 0 && steps < 100; steps++ {
		w.work()
		w.step()
	}
	taken := w.OwnedBy("new")
	w.start("new")
	w.step()
	if taken == 0 || w.OwnedBy("new")&taken != 0 {
		t.Fatalf("it took %x, and has %x after its restart", taken, w.OwnedBy("new"))
	}
}

func TestNewReplicasGoOnlyWhereThereIsRoom(t *testing.T) {
	// Each node holds about 43 of the 64 shards, and two of them all 64 in the end.
	for data, want := range map[int64][2]int{500: {64, 64}, 750: {30, 45}, 900: {20, 23}} {
		w := newWorld(t, 3)
		for _, r := range w.alive {
			r.Data, r.Room = data<<20, 900<<20
		}
		w.kill("n2")
		w.step()
		copies := w.Where(func(a *Assignment) bool { return a.Replica.Node != "n2" })
		if n := bits.OnesCount64(uint64(copies)); n < want[0] || n > want[1] || w.Deciding() != engine.AllShards {
			t.Errorf("with %d MiB each: %d shards are to have a replica, want %v", data, n, want)
		}
		w.start("n2")
		w.converge()
		if w.Protected() != engine.AllShards {
			t.Errorf("with %d MiB each: some shards stay unprotected", data)
		}
	}
}
