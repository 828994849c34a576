//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"limitd/internal/resp"
	"limitd/internal/simnet"
)

func edgeScenarios() []scenario {
	return []scenario{{"edge-latency", "the median reply of a single node, a cluster, and three edges with 5 ms to their upstream", edgeLatency}}
}

// slowPathTo listens for connections that reach a port with 5 ms added to each round trip.
func slowPathTo(port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return nil, err
	}
	join := func(near net.Conn, dial func() (net.Conn, error)) {
		defer near.Close()
		if far, err := dial(); err == nil {
			defer far.Close()
			go func() { _, _ = io.Copy(far, near) }()
			_, _ = io.Copy(near, far) // either end sees a failure
		}
	}
	path := new(simnet.Path)
	path.SetDelay(2500 * time.Microsecond)
	path.Listen(func(conn net.Conn) { join(conn, func() (net.Conn, error) { return net.Dial("tcp", loopback(port)) }) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go join(conn, path.Dial)
		}
	}()
	return listener, nil
}

// medianReply has nine callers, spread over the servers, make 300 calls a second each. It returns their median reply time in
// microseconds. Each # in the call becomes a new number.
func medianReply(servers []*process, call string, d time.Duration) (float64, error) {
	const callers, interval = 9, time.Second / 300
	var times [callers][]time.Duration
	var errs [callers]error
	var all sync.WaitGroup
	start := time.Now()
	for i := range callers {
		all.Go(func() {
			conn, err := net.Dial("tcp", loopback(servers[i%len(servers)].port))
			errs[i] = err
			if err != nil {
				return
			}
			defer conn.Close()
			replies := bufio.NewReader(conn)
			for due := interval * time.Duration(i) / callers; time.Since(start) < d && errs[i] == nil; due += interval {
				var command resp.Writer
				command.Strings(strings.Fields(strings.ReplaceAll(call, "#", fmt.Sprint(rand.Int())))...)
				time.Sleep(time.Until(start.Add(due)))
				sent := time.Now()
				errs[i] = askForDecision(conn, replies, command.Buf)
				times[i] = append(times[i], time.Since(sent))
			}
		})
	}
	all.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return 0, err
	}
	sample := slices.Concat(times[:]...)
	return median(len(sample), func(i int) float64 { return float64(sample[i]) / float64(time.Microsecond) }), nil
}

func askForDecision(conn net.Conn, replies *bufio.Reader, command []byte) error {
	const lines = 6
	_, err := conn.Write(command)
	for i := 0; i < lines && err == nil; i++ {
		var line []byte
		line, err = replies.ReadSlice('\n')
		if err == nil && line[0] == '-' {
			err = errors.New(string(line))
		}
	}
	return err
}

func edgeLatency(b *bench) error {
	var running []*process
	defer func() {
		for _, p := range running {
			p.stop()
		}
	}()
	for range 2 {
		p, err := b.start(limitd)
		if err != nil {
			return err
		}
		running = append(running, p)
	}
	path, err := slowPathTo(running[1].port)
	if err != nil {
		return err
	}
	defer path.Close()
	for range 3 {
		p, err := b.start(limitd.with("--upstream", path.Addr().String()))
		if err != nil {
			return err
		}
		running = append(running, p)
	}
	single, edges := running[:1], running[2:5]
	for _, c := range []struct {
		name, call string
		target
	}{
		{"a hot key", "THROTTLE hot 1e6 1e6/s", target{atMost: 1.2}},
		{"a hot key over its limit", "THROTTLE spent 1000 1000/s", target{atMost: 1.2}},
		{"cold keys", "THROTTLE cold# 10 1", target{}},
	} {
		var medians [2][]float64
		for range b.rounds {
			for i, servers := range [][]*process{single, edges} {
				m, err := medianReply(servers, c.call, b.duration)
				medians[i] = append(medians[i], m)
				if err != nil {
					return err
				}
			}
		}
		b.judge(c.name+": a single node's median", median(b.rounds, func(r int) float64 { return medians[0][r] }), " µs", target{})
		b.judge(c.name+": the edges' median", median(b.rounds, func(r int) float64 { return medians[1][r] }), " µs", target{})
		b.judge(c.name+": edges / single node", median(b.rounds, func(r int) float64 { return medians[1][r] / medians[0][r] }), "x", c.target)
	}
	return clusterLatency(b)
}

func clusterLatency(b *bench) error {
	owner, other, err := b.startCluster()
	if err != nil {
		return err
	}
	defer owner.stop()
	for name, p := range map[string]*process{"its owner": owner, "another node": other} {
		m, err := medianReply([]*process{p}, "THROTTLE "+taggedKey+"hot 1e6 1e6/s", b.duration)
		if err != nil {
			return err
		}
		b.judge("a cluster's median, sent to "+name, m, " µs", target{})
	}
	return nil
}
