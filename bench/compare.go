//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
)

// usual is the load that the targets are stated for.
var usual = load{connections: 50, pipeline: 16, keys: 1_000_000}

func everyKeyOnce(keys int) load {
	return load{connections: 50, pipeline: 16, keys: keys, calls: keys, sequential: true}
}

// rival is a workload whose CPU per call is divided by the subject's, with the target for that.
type rival struct {
	workload
	target
}

// entrant is a workload on its own server.
type entrant struct {
	workload
	process *process
	// filled says that prefill is enough to give it its keys.
	filled bool
	// emptyBytes is the resident memory before the first key, and bytesPerKey what each has added.
	emptyBytes, bytesPerKey float64
	runs                    []measurement
}

// enter starts a server for w, and gives it all of its keys.
func (b *bench) enter(w workload, l load) (_ *entrant, err error) {
	e := &entrant{workload: w}
	if e.process, err = b.start(w.server); err != nil {
		return nil, err
	}
	if err = e.prepare(l); err != nil {
		e.process.stop()
	}
	return e, err
}

func (e *entrant) prepare(l load) (err error) {
	for _, command := range e.setup {
		if _, err := e.process.do(words(command)...); err != nil {
			return err
		}
	}
	if e.emptyBytes, err = residentBytes(e.process.pid()); err != nil {
		return err
	}
	keys := cmp.Or(e.keys, l.keys)
	for _, w := range []*workload{e.prefill, &e.workload} {
		if w == nil || w == &e.workload && e.filled {
			continue
		}
		count := cmp.Or(w.keys, keys)
		progress("%s on %s: filling %d keys", w.label, e.server, count)
		if _, err := drive(e.process, w, everyKeyOnce(count)); err != nil {
			return err
		}
	}
	return e.weigh(keys)
}

func (e *entrant) weigh(keys int) error {
	filled, err := residentBytes(e.process.pid())
	e.bytesPerKey = (filled - e.emptyBytes) / float64(keys)
	return err
}

// enterAll returns entrants that the caller must stop, also after an error.
func (b *bench) enterAll(l load, workloads ...workload) (entrants []*entrant, err error) {
	for _, w := range workloads {
		e, err := b.enter(w, l)
		if err != nil {
			return entrants, err
		}
		entrants = append(entrants, e)
	}
	return entrants, nil
}

func stopAll(entrants []*entrant) {
	for _, e := range entrants {
		e.process.stop()
	}
}

// compare runs the subject and its rivals in turn, each on a server of its own, under one load.
func compare(l load, subject workload, rivals ...rival) func(*bench) error {
	return func(b *bench) error {
		workloads := []workload{subject}
		for _, r := range rivals {
			workloads = append(workloads, r.workload)
		}
		entrants, err := b.enterAll(l, workloads...)
		defer stopAll(entrants)
		if err != nil {
			return err
		}
		if err := b.alternate(entrants, l); err != nil {
			return err
		}
		printRuns(entrants)
		b.plot(fmt.Sprint("Server CPU for a call, pipeline ", l.pipeline), entrants, (*entrant).cpuPerCall)
		for i, r := range rivals {
			ratio := median(b.rounds, func(round int) float64 {
				return entrants[i+1].cpuPerCall(round) / entrants[0].cpuPerCall(round)
			})
			what := fmt.Sprintf("pipeline %d: CPU of %s / %s", l.pipeline, entrants[i+1].title(), entrants[0].title())
			b.judge(what, ratio, "x", r.target)
		}
		return nil
	}
}

// record profiles p until stop, if that is asked for.
func (b *bench) record(p *process) (stop func() error, err error) {
	if b.profile == "" {
		return func() error { return nil }, nil
	}
	perf := exec.Command("perf", "record", "--quiet", "-g", "-o", b.profile, "-p", strconv.Itoa(p.pid()))
	return func() error {
		defer perf.Wait() //nolint:errcheck // it reports the interrupt
		return perf.Process.Signal(os.Interrupt)
	}, perf.Start()
}

func (b *bench) alternate(entrants []*entrant, l load) (err error) {
	stop, err := b.record(entrants[0].process)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	l.duration = max(l.duration, b.duration)
	for round := range b.rounds {
		progress("round %d of %d", round+1, b.rounds)
		for _, e := range entrants {
			m, err := drive(e.process, &e.workload, l)
			if err != nil {
				return err
			}
			e.runs = append(e.runs, m)
		}
	}
	return nil
}

func (e *entrant) title() string { return e.server.String() + " " + e.label }

func (e *entrant) cpuPerCall(round int) float64 {
	return e.runs[round].microsPerCall(e.runs[round].serverCPU)
}

func (e *entrant) medianCPU() float64 { return median(len(e.runs), e.cpuPerCall) }

func (e *entrant) median(value func(measurement) float64) float64 {
	return median(len(e.runs), func(round int) float64 { return value(e.runs[round]) })
}

func median(n int, value func(int) float64) float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = value(i)
	}
	slices.Sort(values)
	return (values[n/2] + values[(n-1)/2]) / 2
}

func printRuns(entrants []*entrant) {
	rows := [][]string{{"work", "calls/s", "server µs/call", "load µs/call", "p50 µs", "p99 µs", "p99.9 µs", "denied", "bytes/key"}}
	for _, e := range entrants {
		column := func(format string, value func(measurement) float64) string {
			return fmt.Sprintf(format, e.median(value))
		}
		percentile := func(p float64) string {
			return column("%.0f", func(m measurement) float64 { return float64(m.latency.ValueAtPercentile(p)) })
		}
		rows = append(rows, []string{
			e.title(),
			column("%.0f", measurement.perSecond),
			column("%.2f", func(m measurement) float64 { return m.microsPerCall(m.serverCPU) }),
			column("%.2f", func(m measurement) float64 { return m.microsPerCall(m.loadCPU) }),
			percentile(50), percentile(99), percentile(99.9),
			column("%.0f%%", measurement.percentUnusual),
			fmt.Sprintf("%.0f", e.bytesPerKey),
		})
	}
	printTable(rows)
}
