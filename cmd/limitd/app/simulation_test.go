package app_test

// The simulation runs whole nodes under a random workload and random faults, and then holds what happened against the bounds
// that the manual gives. A seed chooses everything. A run has four steps:
//
//  1. Start one of the deployments.
//  2. Play the actions of clients (sim_workload_test.go) on some limits (sim_limits_test.go), and the faults
//     (sim_faults_test.go). Meanwhile, observers note who decides and when edges are cut off (sim_observe_test.go).
//  3. Wait until every fault is over and every node is at rest, and read the usage.
//  4. Run the checks (sim_checks_test.go). The manual's allowances for faults are in sim_bounds_test.go.
//
// Deployments, algorithms, actions, faults and checks are each a table. A new one is a row and a function.

import (
	"flag"
	"fmt"
	"log/slog"
	oldrand "math/rand"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"time"

	"limitd/cmd/limitd/app"
	"limitd/internal/fakeclock"
	"limitd/internal/simnet"
)

var (
	seedCount = flag.Uint64("seeds", 40, "how many seeds the simulation runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of those seeds")
	onlySeed  = flag.Uint64("seed", 0, "run this seed alone, and print its trace")
)

const (
	// loadTime is how long clients start new actions.
	loadTime = 7 * time.Second
	// stallTimeout is the real time after which a run counts as hung.
	stallTimeout = 2 * time.Minute
)

var deployments = []struct {
	name  string
	start func(*world) []*node
	edges int
}{
	{"a cluster of 3", clusterOf(3), 0},
	{"a cluster of 3 with 2 edges", clusterOf(3), 2},
	{"a cluster of 4", clusterOf(4), 0},
	{"a single server with 1 edge", singleServer, 1},
	{"a single server with 3 edges", singleServer, 3},
	{"a primary and a replica with 2 edges", primaryAndReplica, 2},
}

func clusterOf(size int) func(*world) []*node {
	return func(w *world) []*node { return w.startCluster(size) }
}

func singleServer(w *world) []*node { return []*node{w.startSingle()} }

func primaryAndReplica(w *world) []*node {
	primary := w.startSingle()
	return []*node{primary, w.startReplica(primary)}
}

func TestSimulation(t *testing.T) {
	first, count := *firstSeed, *seedCount
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log("to replay: " + replayCommand(seed))
				}
			}()
			r := simulate(t, seed, nil)
			if *onlySeed != 0 {
				t.Log("\n" + r.trace(nil))
			}
			for _, p := range r.problems {
				t.Error(p.text)
			}
			if len(r.problems) > 0 && *onlySeed == 0 {
				t.Log("\n" + r.trace(r.problems[0].limit))
			}
		})
	}
}

func replayCommand(seed uint64) string {
	return fmt.Sprintf("go test ./cmd/limitd/app -run TestSimulation -v -seed %d", seed)
}

// run is one seed's deployment, and the record of what happened to it.
type run struct {
	*world
	seed uint64
	// A message takes at most maxDelay, and a wall clock is at most maxSkew off.
	maxDelay, maxSkew time.Duration
	// servers are the first nodes that are not edges.
	servers, edges []*node
	limits         []*limit

	// mu guards the rest until the run is over.
	mu       sync.Mutex
	calls    []*call
	faults   []*fault
	outages  []*outage
	notes    []event
	problems []problem
	// busy has the nodes whose process a fault is stopping or starting.
	busy map[*node]bool
	// finished is when the usage was read. policies has what each node held then.
	finished time.Duration
	policies map[string][]string
}

// simulate runs one seed. script, if not nil, takes the place of its actions and faults.
func simulate(t *testing.T, seed uint64, script func(*run)) *run {
	// A goroutine that waits for a mutex stops the simulated clock, so only a real one can tell.
	watchdog := time.AfterFunc(stallTimeout, func() {
		debug.SetTraceback("all")
		panic("the simulation hangs; to replay: " + replayCommand(seed))
	})
	defer watchdog.Stop()
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	cryptotest.SetGlobalRandom(t, seed)
	t.Setenv("GODEBUG", "randseednop=0")
	oldrand.Seed(int64(seed)) //nolint:staticcheck // Raft draws its time-outs from the global generator

	r := &run{seed: seed, busy: map[*node]bool{}, policies: map[string][]string{}}
	simnet.Simulate(t, func(t *testing.T) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		r.deploy(t, d.split())
		r.createLimits(d.split())
		stopObserving := r.observe()
		defer stopObserving()
		if script == nil {
			r.play(d.split())
		} else {
			script(r)
		}
		r.finish()
	})
	for _, check := range checks {
		check(r)
	}
	return r
}

func (r *run) deploy(t *testing.T, d dice) {
	r.maxDelay = pick(d, time.Millisecond, 3*time.Millisecond, 10*time.Millisecond)
	r.maxSkew = pick(d, 0, 5*time.Millisecond, 50*time.Millisecond)
	r.world = newWorld(t, simnet.NewNetwork(r.seed, r.maxDelay))
	r.configure = r.varyNode
	r.log = func(n *node, record slog.Record) { r.note("%s logs: %s", n, describe(record)) }
	deployment := pick(d, deployments...)
	r.note("%s; delays of up to %s, clocks off by up to %s", deployment.name, r.maxDelay, r.maxSkew)
	r.servers = deployment.start(r.world)
	for range deployment.edges {
		r.edges = append(r.edges, r.startEdge(r.servers...))
	}
}

// varyNode gives each machine a wall clock of its own, and each process a monotonic one.
func (r *run) varyNode(n *node, config *app.Config) {
	skew := r.diceFor(n.name).between(-r.maxSkew, r.maxSkew)
	d := r.diceFor(fmt.Sprint(n.name, r.now()))
	config.Engine.Clock = clock{r.world, fakeclock.Start.Add(d.between(-time.Hour, time.Hour)), fakeclock.Start.Add(skew)}
}

// play returns when the last action and the last fault are over. Each runs in a goroutine, with dice of its own.
func (r *run) play(d dice) {
	var playing sync.WaitGroup
	act := func(after time.Duration, n *node, action func(*user)) {
		own := d.split()
		playing.Go(func() {
			time.Sleep(after)
			u := r.newUser(own, n)
			defer u.hangUp()
			action(u)
		})
	}
	mix := chooseActions(d)
	for range 200 {
		act(d.between(0, loadTime), r.chooseNode(d), pick(d, mix...))
	}
	for range pick(d, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4) {
		start := d.between(time.Second/2, loadTime-3*time.Second)
		strike := r.chooseFault(d)
		victim := r.chooseVictim(d)
		own := d.split()
		playing.Go(func() {
			time.Sleep(start)
			strike(r, own, victim)
		})
		// A fault does most harm to calls that are half done. So a crowd comes just before it, mostly to its victim.
		for range 40 {
			act(start-d.between(r.maxDelay, 7*r.maxDelay), pick(d, victim, victim, victim, r.chooseNode(d)), pick(d, retryingActions...))
		}
	}
	playing.Wait()
}

// finish waits for the deployment to come to rest, and reads from it what the checks need.
func (r *run) finish() {
	var unrest string
	atRest := eventually(func() bool {
		unrest = r.findUnrest()
		return unrest == ""
	})
	if !atRest {
		r.fail(nil, "hang: %s after the last fault, %s", hangTimeout, unrest)
		return
	}
	for _, l := range r.limits {
		r.readUsage(l)
	}
	r.finished = r.now()
	// Changes of policy reach every edge within a second.
	for end := r.now() + time.Second; !r.readPolicies() && r.now() < end; {
		time.Sleep(100 * time.Millisecond)
	}
}

// running returns the nodes that have a process.
func (r *run) running() []*node {
	return slices.DeleteFunc(r.allNodes(), func(n *node) bool { return n.process.Load() == nil })
}

// problem is a finding of a check. limit is nil unless it concerns just one.
type problem struct {
	limit *limit
	text  string
}

func (r *run) fail(l *limit, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problems = append(r.problems, problem{l, fmt.Sprintf(format, args...)})
}

// event is a line of the trace.
type event struct {
	at   time.Duration
	text string
}

func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, event{r.now(), fmt.Sprintf(format, args...)})
}

// trace tells the story of the run. If only is not nil, it leaves out what concerns other limits.
func (r *run) trace(only *limit) string {
	events := slices.Clone(r.notes)
	for _, f := range r.faults {
		events = append(events, event{f.from, fmt.Sprintf("FAULT %s %s, until %s", f.name, f.nodes, seconds(f.to))})
	}
	for _, o := range r.outages {
		events = append(events, event{o.from, fmt.Sprintf("%s is without its upstream until %s, as one of %d", o.edge, seconds(o.to), o.edges)})
	}
	for _, l := range r.limits {
		for _, d := range l.deciders {
			if only == nil || l == only {
				events = append(events, event{d.from, fmt.Sprintf("%s decides %s until %s", d.node, l.key, seconds(d.to))})
			}
		}
	}
	for _, c := range r.calls {
		for _, a := range c.attempts {
			if only == nil || c.costOn(only) > 0 {
				text := fmt.Sprintf("%s> %s -> %s at %s", a.node, strings.Join(c.command, " "), a.text, seconds(a.to))
				events = append(events, event{a.from, text})
			}
		}
	}
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%9s %s", seconds(e.at), e.text))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.6f", d.Seconds()) }
