//go:build linux

package main

import "fmt"

func latencyScenarios() []scenario {
	const about = "p99 at 80% of the script's capacity, 1,000,000 live keys, "
	return []scenario{
		{"latency", about + "single calls", latency(1)},
		{"latency-pipelined", about + "pipelines of 16", latency(16)},
	}
}

// latency offers all servers the same fixed rate.
func latency(pipeline int) func(*bench) error {
	return func(b *bench) error {
		l := usual
		l.pipeline = pipeline
		entrants, err := b.enterAll(l, throttle, bucketScript, increx, floor)
		defer stopAll(entrants)
		if err != nil {
			return err
		}
		subject, script := entrants[0], entrants[1]
		if err := b.alternate([]*entrant{script}, l); err != nil {
			return err
		}
		l.rate, script.runs = 0.8*median(b.rounds, func(round int) float64 { return script.runs[round].perSecond() }), nil
		if err := b.alternate(entrants, l); err != nil {
			return err
		}
		printRuns(entrants)
		p99 := func(e *entrant, round int) float64 { return float64(e.runs[round].latency.ValueAtPercentile(99)) }
		b.plot(fmt.Sprintf("p99 at %.0f calls/s, pipeline %d", l.rate, pipeline), entrants, p99)
		b.judge(fmt.Sprintf("pipeline %d, %.0f calls/s: p99 of %s / %s", pipeline, l.rate, subject.title(), script.title()),
			median(b.rounds, func(round int) float64 { return p99(subject, round) / p99(script, round) }), "x", target{atMost: 0.5})
		return nil
	}
}
