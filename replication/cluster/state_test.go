package cluster

import (
	"bytes"
	"io"
	"testing"

	"github.com/hashicorp/raft"

	"limitd/engine"
	"limitd/engine/policy"
	"limitd/replication/backend"
)

// newMember returns the state of the first of a stable world's nodes.
func newMember(t testing.TB, w *world) *state {
	c := newLoneNode(t).Cluster
	c.self = w.Nodes[0].Identity
	c.host = new(testHost)
	c.adopt(w.Topology)
	return &state{cluster: c, agreed: agreed{Format: snapshotFormat, Topology: w.Topology, FileDigests: map[NodeID]string{}}}
}

func (s *state) restore(snapshot []byte) error {
	return s.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

// use does what a node does with its topology.
func (s *state) use() {
	c, t := s.cluster, s.cluster.Topology()
	c.Store.ServeUntil(c.Store.Now().Mono + 1)
	c.Members()
	c.Owners()
	c.report()
	for shard := range engine.ShardCount {
		_, _ = c.owner(shard)
	}
	for _, n := range t.Nodes {
		c.orderFor(t, n.ID)
		_ = new(leader).remove(t, n.ID)
	}
}

// edited returns the next topology, with a field changed for each three bytes. Most changes to gob's bytes just fail to decode.
func edited(present *Topology, edits []byte) *Topology {
	t := present.clone()
	t.Version++
	for ; len(edits) >= 3 && len(t.Nodes) > 0; edits = edits[3:] {
		a, n, value := &t.Shards[edits[0]%engine.ShardCount], &t.Nodes[int(edits[0])%len(t.Nodes)], edits[2]
		h := Holder{[]NodeID{"", "n0", "n1", "n2", "n3"}[value%5], uint64(value / 5)}
		changes := []func(){
			func() { a.Owner = h }, func() { a.Replica = h }, func() { a.Target = h }, func() { a.Former = h },
			func() { a.Heir, a.Handover = h.Node, h.Since }, func() { a.Current = !a.Current }, func() { t.Formed = !t.Formed },
			func() { n.Down, n.Leaving, n.Removing = value&1 != 0, value&2 != 0, value&4 != 0 },
			func() { n.ID = h.Node }, func() { t.Removed = append(t.Removed, h.Node) },
		}
		changes[int(edits[1])%len(changes)]()
	}
	return t
}

// No snapshot, entry or report panics a node. What it makes of them it can plan on from, save, and restore.
func FuzzAgreedState(f *testing.F) {
	w := newWorld(f, 3)
	stable, member := w.Topology, newMember(f, w)
	plan1, _ := policy.ParsePlan("SLIDE 1 1")
	if refusal := member.consider(&fileOffer{"n0", []byte("policies: {api: {limits: [WINDOW 5 1h]}}"), "1", true}); refusal != "" {
		f.Fatal(refusal)
	} else if err := member.cluster.Store.Policies().SetOverride("api", []byte("k"), plan1); err != nil {
		f.Fatal(err)
	}
	snapshot, _ := member.Snapshot()
	w.kill("n2")
	w.start("n3")
	for _, e := range []entry{{Topology: plan(w.Topology, w.knowledge)}, {Changes: []backend.Change{{Kind: backend.FlushScripts}}}, {File: &fileOffer{"n1", []byte("policies: {}"), "2", true}}} {
		e.Format = entryFormat
		f.Add(encode(snapshot), encode(e), w.alive["n1"].encode(), []byte{5, 1, 3}, byte(0))
		f.Add([]byte{}, encode(e), w.alive["n3"].encode(), []byte{9, 3, 0, 9, 2, 1}, byte(2))
	}
	f.Fuzz(func(t *testing.T, snapshot, logged, reported, edits []byte, dead byte) {
		s := newMember(t, &world{Topology: stable})
		_ = s.restore(snapshot)
		s.use()
		s.Apply(&raft.Log{Index: 1, Data: logged})
		s.Apply(&raft.Log{Index: 2, Data: encode(entry{Format: entryFormat, Topology: edited(s.Topology, edits)})})
		s.use()
		k := knowledge{alive: map[NodeID]*report{}, dead: map[NodeID]bool{}, founders: 3}
		for i, n := range s.Topology.Nodes {
			k.dead[n.ID] = dead>>i&1 != 0
			if !k.dead[n.ID] {
				k.alive[n.ID] = &report{Identity: n.Identity}
			}
		}
		if r, err := readReport(reported); err == nil {
			k.alive[r.ID], k.dead[r.ID] = r, false
		}
		for range 2 {
			if next := plan(s.Topology, k); next != nil {
				if o := s.Apply(&raft.Log{Index: 3, Data: encode(entry{Format: entryFormat, Topology: next})}).(outcome); o.Refusal != "" {
					t.Fatal("the node's own plan is refused:", o.Refusal)
				}
				s.use()
			}
		}
		if saved, err := s.Snapshot(); err != nil {
			t.Fatal(err)
		} else if err := s.restore(encode(saved)); err != nil {
			t.Fatal("the node's own snapshot is refused:", err)
		}
	})
}

func TestATopologyThatNoPlanCouldMakeIsRefused(t *testing.T) {
	w := newWorld(t, 3)
	for name, spoil := range map[string]func(*Topology){
		"an unknown owner":       func(t *Topology) { t.Shards[5].Owner.Node = "other" },
		"no owner":               func(t *Topology) { t.Shards[5].Owner = Holder{} },
		"formed without owners":  func(t *Topology) { clear(t.Shards[:]) },
		"an unknown replica":     func(t *Topology) { t.Shards[5].Replica.Node = "other" },
		"an unknown target":      func(t *Topology) { t.Shards[5].Target = Holder{"other", 1} },
		"current without a copy": func(t *Topology) { t.Shards[5].Replica = Holder{} },
		"a copy without a token": func(t *Topology) { t.Shards[5].Replica.Since = 0 },
		"a node without an id":   func(t *Topology) { t.Nodes = append(t.Nodes, Node{}) },
		"a node twice":           func(t *Topology) { t.Nodes = append(t.Nodes, t.Nodes[0]) },
	} {
		s, next := newMember(t, w), w.clone()
		next.Version++
		spoil(next)
		o := s.Apply(&raft.Log{Data: encode(entry{Format: entryFormat, Topology: next})}).(outcome)
		if err := s.restore(encode(agreed{Format: snapshotFormat, Topology: next})); o.Refusal == "" || err == nil || s.cluster.Topology() != w.Topology {
			t.Errorf("%s: got %q and %v", name, o.Refusal, err)
		}
	}
	if newMember(t, w).restore(encode(agreed{Format: snapshotFormat})) == nil {
		t.Error("a snapshot without a topology is taken")
	}
}
