package app_test

import (
	"slices"
	"strings"
	"time"
)

// faultKinds are what can befall a deployment. Each function gets a victim, and returns once its fault is over.
//
// Disks are never lost, full or damaged here, and clocks do not jump.
var faultKinds = []struct {
	strike func(*run, dice, *node)
	weight int
	// fits, if not nil, says whether the deployment can have the fault.
	fits func(*run) bool
}{
	{crashNode, 3, nil},
	{cutPower, 2, nil},
	{restartNode, 1, nil},
	{pauseNode, 2, nil},
	{isolateNode, 2, nil},
	{cutLink, 1, nil},
	{loseReplies, 1, nil},
	{crashAllServers, 1, (*run).isCluster},
	{addNode, 1, (*run).isCluster},
	{removeNode, 2, func(r *run) bool { return len(r.servers) > 3 }},
	{promoteReplica, 3, func(r *run) bool { return len(r.servers) == 2 }},
}

func (r *run) isCluster() bool { return len(r.servers) >= 3 }

func (r *run) chooseFault(d dice) func(*run, dice, *node) {
	var choices []func(*run, dice, *node)
	for _, kind := range faultKinds {
		for range kind.weight {
			if kind.fits == nil || kind.fits(r) {
				choices = append(choices, kind.strike)
			}
		}
	}
	return pick(d, choices...)
}

// harm is what a fault does to its nodes. The bounds on loss depend on it.
type harm int

const (
	harmless harm = iota
	crashed
	paused
	// cutOff nodes can still be reached by clients.
	cutOff
	removed
)

type fault struct {
	span
	name  string
	harm  harm
	nodes []*node
}

// begin records a fault, and returns the function that records its end.
func (r *run) begin(name string, harm harm, nodes ...*node) (end func()) {
	r.noteDeciders()
	f := &fault{span{r.now(), never}, name, harm, nodes}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, f)
	return func() { f.to = r.now() }
}

// claim reserves running nodes for a fault that stops or starts them. It returns false if another fault has one of them.
func (r *run) claim(nodes ...*node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(nodes, func(n *node) bool { return r.busy[n] || n.process.Load() == nil }) {
		return false
	}
	for _, n := range nodes {
		r.busy[n] = true
	}
	return true
}

func (r *run) unclaim(nodes ...*node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range nodes {
		delete(r.busy, n)
	}
}

// chooseVictim prefers servers, since a fault of theirs touches the edges too.
func (r *run) chooseVictim(d dice) *node {
	if d.oneIn(2) {
		return pick(d, r.servers...)
	}
	return pick(d, r.allNodes()...)
}

// endure lets a fault last: as often too briefly for a failover as long enough.
func endure(d dice) {
	time.Sleep(pick(d, d.between(20*time.Millisecond, 1400*time.Millisecond), d.between(1400*time.Millisecond, 4*time.Second)))
}

// neighbours returns the nodes that a node may talk to.
func (r *run) neighbours(n *node) []*node {
	return slices.DeleteFunc(r.allNodes(), func(other *node) bool { return other == n || other.isEdge() && n.isEdge() })
}

// otherHosts returns the names of all nodes but one.
func (r *run) otherHosts(n *node) (hosts []string) {
	for _, other := range r.allNodes() {
		if other != n {
			hosts = append(hosts, other.name)
		}
	}
	return hosts
}

// hold stops the traffic between a node and some hosts, in both directions.
func (r *run) hold(n *node, hosts ...string) (release func()) {
	var releases []func()
	for _, host := range hosts {
		releases = append(releases, r.network.Hold(n.name, host), r.network.Hold(host, n.name))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

func (r *run) reset(n *node, hosts ...string) {
	for _, host := range hosts {
		r.network.Reset(n.name, host)
	}
}

func crashNode(r *run, d dice, n *node) { r.crashAndRestart(d, n) }

func crashAllServers(r *run, d dice, _ *node) { r.crashAndRestart(d, r.servers...) }

func (r *run) crashAndRestart(d dice, nodes ...*node) {
	if !r.claim(nodes...) {
		return
	}
	defer r.unclaim(nodes...)
	defer r.begin("crash", crashed, nodes...)()
	for _, n := range nodes {
		n.crash()
	}
	endure(d)
	for _, n := range nodes {
		time.Sleep(d.between(0, 300*time.Millisecond))
		n.start()
	}
}

// cutPower is a crash that nobody is told of. What the node had just sent is lost.
func cutPower(r *run, d dice, n *node) {
	if !r.claim(n) {
		return
	}
	defer r.unclaim(n)
	defer r.begin("power loss", crashed, n)()
	hosts := append(r.otherHosts(n), clientHost)
	release := r.hold(n, hosts...)
	n.crash()
	endure(d)
	r.reset(n, hosts...)
	release()
	n.start()
}

func restartNode(r *run, d dice, n *node) {
	if !r.claim(n) {
		return
	}
	defer r.unclaim(n)
	defer r.begin("SIGTERM", harmless, n)()
	n.stop()
	endure(d)
	n.start()
}

// pauseNode holds all of a node's traffic. Unlike those of a stopped process, its timers still fire.
func pauseNode(r *run, d dice, n *node) {
	defer r.begin("pause", paused, n)()
	defer r.hold(n, append(r.otherHosts(n), clientHost)...)()
	endure(d)
}

func isolateNode(r *run, d dice, n *node) {
	defer r.begin("partition", cutOff, n)()
	defer r.hold(n, r.otherHosts(n)...)()
	endure(d)
	if d.oneIn(2) {
		r.reset(n, r.otherHosts(n)...)
	}
}

// cutLink parts a node from one other, in one direction or both.
func cutLink(r *run, d dice, a *node) {
	b := pick(d, r.neighbours(a)...)
	if d.oneIn(2) {
		a, b = b, a
	}
	name := "one-way cut"
	if d.oneIn(2) {
		name = "two-way cut"
		defer r.network.Hold(b.name, a.name)()
	}
	defer r.begin(name, cutOff, a, b)()
	defer r.network.Hold(a.name, b.name)()
	endure(d)
}

// loseReplies lets a node hear one host for a moment without being heard, and then breaks their connections.
func loseReplies(r *run, d dice, n *node) {
	host := pick(d, clientHost, pick(d, r.neighbours(n)...).name)
	defer r.begin("lost replies to "+host+" from", harmless, n)()
	defer r.network.Hold(n.name, host)()
	time.Sleep(d.between(0, 300*time.Millisecond))
	r.reset(n, host)
}

func addNode(r *run, _ dice, _ *node) {
	n := r.newClusterNode()
	n.join = addresses(r.servers, peerPort)
	defer r.begin("join", harmless, n)()
	n.start()
}

// removeNode removes the last of the first nodes, so that three always stay.
func removeNode(r *run, d dice, _ *node) {
	n := r.servers[len(r.servers)-1]
	if !r.claim(n) {
		return
	}
	defer r.begin("removal", removed, n)()
	exited := eventually(func() bool {
		_, _ = r.ask(pick(d, r.servers...), "CLUSTER", "FORGET", string(n.storage.ID)) // what counts is that the node exits
		time.Sleep(500 * time.Millisecond)
		return n.process.Load() == nil
	})
	if !exited {
		r.fail(nil, "hang: %s was removed, but does not exit", n)
	}
}

// promoteReplica is an operator's failover. The primary is taken out of service, and crashes once its replica has caught up.
func promoteReplica(r *run, d dice, _ *node) {
	if !r.claim(r.servers...) {
		return
	}
	defer r.unclaim(r.servers...)
	primary, replica := r.servers[0], r.servers[1]
	if primary.primary != "" {
		primary, replica = replica, primary
	}
	defer r.begin("failover", harmless, primary, replica)()
	hosts := slices.DeleteFunc(append(r.otherHosts(primary), clientHost), func(host string) bool { return host == replica.name })
	defer r.hold(primary, hosts...)()
	if copies, _ := r.ask(primary, "WAIT", "1", "200"); copies != "1" {
		return
	}
	primary.crash()
	r.reset(primary, hosts...)
	if reply, err := r.ask(replica, "REPLICAOF", "NO", "ONE"); !strings.HasPrefix(reply, "OK") {
		r.fail(nil, "%s is not promoted: %s %v", replica, reply, err)
	}
	replica.primary = ""
	primary.primary = replica.address(respPort)
	endure(d)
	primary.start()
}
