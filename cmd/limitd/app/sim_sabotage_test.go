package app_test

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// TestEachCheckCanFail does to a deployment, behind the record's back, what each check is there to find.
func TestEachCheckCanFail(t *testing.T) {
	sabotages := map[string]func(*run){
		"admitted too much": func(r *run) {
			l := r.addLimit("k", fixedWindow)
			r.spend(l, l.size)
			r.onOwner(l, "DEL", l.key)
			r.spend(l, 1)
		},
		"lost usage": func(r *run) {
			l := r.addLimit("k", tokenBucket)
			r.spend(l, 5)
			r.onOwner(l, append(strings.Fields(l.String()), "REFUND", "COST", "2")...)
		},
		"turns collide": func(r *run) {
			l := r.addLimit("k", leakyBucket)
			r.spend(l, 1)
			r.onOwner(l, "DEL", l.key)
			r.spend(l, 1)
		},
		"policies differ": func(r *run) {
			if _, err := r.servers[1].process.Load().Store.Policies().Delete(sharedPolicy); err != nil {
				r.t.Error(err)
			}
		},
		"lost policy": func(r *run) {
			u := r.newUser(r.diceFor("sabotage"), r.servers[0])
			c := u.newCall(policyChange, nil, append([]string{"POLICY", "SET", "doomed"}, plan(1)...))
			c.newPolicy = "doomed"
			u.insist(c)
			u.must("POLICY", "DEL", "doomed")
		},
		"two deciders": func(r *run) {
			l := r.limits[0]
			for _, n := range r.servers {
				store := n.process.Load().Store
				store.Serve(store.Served() | l.shard)
			}
		},
		"hang": func(r *run) {
			r.hold(r.servers[0], r.otherHosts(r.servers[0])...)
			time.Sleep(nodeLease)
		},
	}
	const seed = 4 // a cluster without edges
	if r := simulate(t, seed, func(*run) {}); len(r.problems) > 0 || !r.isCluster() || len(r.edges) > 0 {
		t.Fatalf("seed %d does not suit: it has %d servers and %d edges, and finds %v", seed, len(r.servers), len(r.edges), r.problems)
	}
	for finding, sabotage := range sabotages {
		t.Run(finding, func(t *testing.T) {
			r := simulate(t, seed, sabotage)
			if !slices.ContainsFunc(r.problems, func(p problem) bool { return strings.HasPrefix(p.text, finding) }) {
				t.Errorf("the checks find only %v", r.problems)
			}
		})
	}
}

func (r *run) addLimit(key string, complete func(*run, *limit, time.Duration)) *limit {
	l := &limit{key: key, shard: shardOf(key), size: 16}
	complete(r, l, lasting)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limits = append(r.limits, l)
	return l
}

func (r *run) spend(l *limit, cost int) {
	u := r.newUser(r.diceFor("sabotage"), r.servers[0])
	u.try(u.newCharge([]term{{l, cost}}, ""))
}

func (r *run) onOwner(l *limit, command ...string) { r.connect(r.owner(l.key)).must(command...) }
