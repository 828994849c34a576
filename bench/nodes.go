//go:build linux

package main

import (
	"errors"
	"fmt"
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
	var entrants []*entrant
	for _, w := range []workload{throttle, throttle.on(limitd, " with a replica")} {
		e, err := b.enter(w, usual)
		if err != nil {
			return err
		}
		defer e.process.stop()
		entrants = append(entrants, e)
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

// forwardedCost runs three nodes on the server's core, and adds up their CPU. All keys are under one hash tag.
func forwardedCost(b *bench) error {
	var peers []string
	for range 3 {
		port, err := freePort()
		if err != nil {
			return err
		}
		peers = append(peers, loopback(port))
	}
	var nodes []*process
	for _, peer := range peers {
		p, err := b.start(limitdOnDisk.with("--cluster-listen", peer, "--join", strings.Join(peers, ","), "--bootstrap-expect", "3"))
		if err != nil {
			return err
		}
		defer p.stop()
		nodes = append(nodes, p)
	}
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if _, err := nodes[0].do("SET", "{user}", "1"); err == nil {
			break
		} else if time.Since(start) > startTimeout {
			return err
		}
	}
	time.Sleep(time.Second) // for the other nodes' leases
	owner := 0
	for keys, _ := nodes[0].keys(); keys == 0; keys, _ = nodes[owner].keys() {
		if owner++; owner == len(nodes) {
			return errors.New("no node has the key")
		}
	}
	allCPU := func() (sum time.Duration) {
		for _, p := range nodes {
			sum += cpuTime(p.pid())
		}
		return sum
	}
	w, l := limit("THROTTLE", "THROTTLE {user}:0"+keyField+" 1000 0.001"), usual
	l.keys, l.duration = 100_000, 2*b.duration
	for _, l.pipeline = range []int{16, 1} {
		var micros [2][]float64
		for range b.rounds {
			for hops := range micros {
				before := allCPU()
				m, err := drive(nodes[(owner+hops)%len(nodes)], &w, l)
				if err != nil {
					return err
				}
				micros[hops] = append(micros[hops], m.microsPerCall(allCPU()-before))
			}
		}
		for hops, name := range []string{"sent to its owner", "forwarded"} {
			b.judge(fmt.Sprintf("pipeline %d: all nodes' CPU for a call %s", l.pipeline, name), median(b.rounds, func(i int) float64 { return micros[hops][i] }), " µs", target{})
		}
	}
	return nil
}
