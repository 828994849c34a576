//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

func nodeScenarios() []scenario {
	return []scenario{
		{"replica", "what a replica costs its primary, pipeline 16, 1,000,000 live keys", replicaCost},
		{"forwarded", "a call through a node of a cluster that does not own its key", forwardedCost},
	}
}

// beside starts a server on the load's core, so that only its effect on the measured one counts.
func (b *bench) beside(kind program) (*process, error) {
	other := *b
	other.cores.server = b.cores.load
	return other.start(kind)
}

func replicaCost(b *bench) error {
	entrants, err := b.enterAll(usual, throttle, throttle.on(limitd, " with a replica"))
	defer stopAll(entrants)
	if err != nil {
		return err
	}
	primary := entrants[1].process
	replica, err := b.beside(limitd.with("--replicaof", loopback(primary.port)))
	if err != nil {
		return err
	}
	defer replica.stop()
	inStep := func() error {
		if have, err := primary.do("WAIT", "1", "30000"); have != "1" {
			return errors.Join(errors.New("the replica does not keep up"), err)
		}
		return nil
	}
	if err := errors.Join(inStep(), b.alternate(entrants, usual), inStep()); err != nil {
		return err
	}
	printRuns(entrants)
	ratio := median(b.rounds, func(round int) float64 { return entrants[1].cpuPerCall(round) / entrants[0].cpuPerCall(round) })
	b.judge("the primary's CPU with a replica / without", ratio, "x", target{atMost: 1.3})
	return nil
}

// startCluster runs three nodes on the server's core. It returns the owner of taggedKey's slot and one more, each with
// the others behind it.
func (b *bench) startCluster() (owner, other *process, err error) {
	var peers []string
	for range 3 {
		port, err := freePort()
		if err != nil {
			return nil, nil, err
		}
		peers = append(peers, loopback(port))
	}
	var nodes []*process
	defer func() {
		for i := 0; i < len(nodes) && err != nil; i++ {
			nodes[i].stop()
		}
	}()
	for _, peer := range peers {
		p, err := b.start(limitdOnDisk.with("--cluster-listen", peer, "--join", strings.Join(peers, ","), "--bootstrap-expect", "3"))
		if err != nil {
			return nil, nil, err
		}
		nodes = append(nodes, p)
	}
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if _, err := nodes[0].do("SET", taggedKey, "1"); err == nil {
			break
		} else if time.Since(start) > startTimeout {
			return nil, nil, err
		}
	}
	time.Sleep(time.Second) // for the other nodes' leases
	at := slices.IndexFunc(nodes, func(p *process) bool {
		keys, _ := p.keys()
		return keys > 0
	})
	if at < 0 {
		return nil, nil, errors.New("no node has the key")
	}
	entry := func(i int) *process {
		return &process{program: nodes[i].program, port: nodes[i].port, cmd: nodes[i].cmd, behind: slices.Delete(slices.Clone(nodes), i, i+1)}
	}
	return entry(at), entry((at + 1) % len(nodes)), nil
}

func (b *bench) startForwarder() (*process, error) {
	_, other, err := b.startCluster()
	return other, err
}

// startEdge runs an edge with its upstream behind it, both on the server's core.
func (b *bench) startEdge() (*process, error) {
	upstream, err := b.start(limitd)
	if err != nil {
		return nil, err
	}
	p, err := b.start(limitd.with("--upstream", loopback(upstream.port)))
	if err != nil {
		upstream.stop()
		return nil, err
	}
	p.behind = []*process{upstream}
	return p, nil
}

// forwardedCost adds up the CPU of all nodes.
func forwardedCost(b *bench) error {
	owner, other, err := b.startCluster()
	if err != nil {
		return err
	}
	defer owner.stop()
	w, l := limit("THROTTLE", "THROTTLE "+taggedKey+" 1000 0.001"), usual
	l.keys, l.duration = 100_000, 2*b.duration
	for _, l.pipeline = range []int{16, 1} {
		entrants := []*entrant{{workload: w.on(limitd, " sent to its owner"), process: owner}, {workload: w.on(limitd, " forwarded"), process: other}}
		if err := b.alternate(entrants, l); err != nil {
			return err
		}
		for _, e := range entrants {
			b.judge(fmt.Sprintf("pipeline %d: all nodes' CPU for a %s", l.pipeline, e.label), e.medianCPU(), " µs", target{})
		}
	}
	return nil
}
