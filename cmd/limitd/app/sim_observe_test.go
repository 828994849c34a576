package app_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// observerHost is an operator's machine, which no fault cuts off.
	observerHost = "observer"
	// These say how often the observers look.
	deciderInterval = 10 * time.Millisecond
	edgeInterval    = 100 * time.Millisecond
)

// observe starts the observers.
func (r *run) observe() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var observers sync.WaitGroup
	observers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(deciderInterval) {
			r.noteDeciders()
		}
	})
	for _, edge := range r.edges {
		observers.Go(func() { r.watchEdge(ctx, edge) })
	}
	return func() {
		cancel()
		observers.Wait()
	}
}

// decider is a process that decided for a key, from the first to the last time that it was seen to.
type decider struct {
	span
	node    *node
	process *process
}

func (r *run) noteDeciders() {
	now := r.now()
	nodes := r.allNodes()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range nodes {
		p := n.process.Load()
		if p == nil || n.isEdge() {
			continue
		}
		shards := p.deciding()
		for _, l := range r.limits {
			if shards&l.shard == 0 {
				continue
			}
			if len(l.deciders) == 0 || l.deciders[len(l.deciders)-1].process != p {
				l.deciders = append(l.deciders, &decider{span{now, now}, n, p})
			}
			l.deciders[len(l.deciders)-1].to = now
		}
	}
}

// outage is a time in which an edge may have decided by its shares, or held usage that it had not reported.
type outage struct {
	span
	edge *node
	// edges is the lowest number by which the edge divided limits into shares.
	edges int
	// unreported says that the edge's process ended in the outage.
	unreported bool
}

// watchEdge finds the outages of an edge in its INFO. Two looks that both find it connected, with no call answered by the
// fallback in between, prove that there was none.
func (r *run) watchEdge(ctx context.Context, edge *node) {
	c := r.connectObserver(edge)
	defer c.hangUp()
	var current *outage
	var before map[string]string
	for lastLook := r.now(); ctx.Err() == nil; time.Sleep(edgeInterval) {
		look := r.now()
		reply, err := c.do("INFO", "edge")
		info := infoFields(reply.Text)
		if before == nil {
			before = info
		}
		connected := isConnected(before) && isConnected(info) && info["edge_answers_fallback"] == before["edge_answers_fallback"]
		if connected && (current == nil || hasReported(before)) {
			current = nil
		} else {
			if current == nil {
				current = &outage{span: span{from: lastLook}, edge: edge, edges: len(r.edges)}
				r.mu.Lock()
				r.outages = append(r.outages, current)
				r.mu.Unlock()
			}
			current.to = r.now()
			current.unreported = current.unreported || err != nil
			current.edges = min(current.edges, edgeCount(before), edgeCount(info))
		}
		before = info
		lastLook = look
	}
}

func isConnected(info map[string]string) bool { return info["upstream_status"] == "up" }
func hasReported(info map[string]string) bool { return info["edge_unreported"] == "0" }

// edgeCount is 1 for an edge that does not answer, since that is what it assumes when it starts.
func edgeCount(info map[string]string) int {
	edges, _ := strconv.Atoi(info["edges"])
	return max(edges, 1)
}

func infoFields(text string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields
}

func (r *run) connectObserver(n *node) *client {
	c := r.connect(n)
	c.sockets = r.network.NewProcess(observerHost)
	return c
}

// ask sends one command as an operator.
func (r *run) ask(n *node, command ...string) (string, error) {
	c := r.connectObserver(n)
	defer c.hangUp()
	reply, err := c.do(command...)
	if reply.Kind == '$' {
		return reply.Text, err
	}
	return reply.String(), err
}

// findUnrest describes a node that has not recovered yet, or returns "".
func (r *run) findUnrest() string {
	for _, n := range r.running() {
		var reply string
		var err error
		var atRest bool
		switch {
		case n.isEdge():
			reply, err = r.ask(n, "INFO", "edge")
			atRest = isConnected(infoFields(reply)) && hasReported(infoFields(reply))
		case n.storage != nil:
			reply, err = r.ask(n, "CLUSTER", "HEALTH")
			atRest = strings.Contains(reply, healthy) && strings.Count(reply, " up ") == len(r.running())-len(r.edges)
		case n.primary != "":
			reply, err = r.ask(n, "INFO", "replication")
			atRest = infoFields(reply)["master_link_status"] == "up"
		default:
			reply, err = r.ask(n, "PING")
			atRest = reply == "PONG"
		}
		if !atRest {
			return fmt.Sprintf("%s says %q (error: %v)", n, reply, err)
		}
	}
	return ""
}

// readPolicies looks inside each node, because an edge would answer POLICY with its upstream's. It says whether all agree.
func (r *run) readPolicies() (agree bool) {
	nodes := r.running()
	for _, n := range nodes {
		var settings []string
		for name, value := range n.process.Load().Store.Policies().All {
			settings = append(settings, fmt.Sprintf("%s = %s", name, value))
		}
		slices.Sort(settings)
		r.policies[n.name] = settings
	}
	return !slices.ContainsFunc(nodes, func(n *node) bool { return !slices.Equal(r.policies[n.name], r.policies[nodes[0].name]) })
}
