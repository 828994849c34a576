//go:build linux

package main

import (
	"slices"
	"strings"
)

// byText makes a script's workload send the whole script with every call.
func (w workload) byText() workload {
	w.label, w.call, w.setup = w.label+" by EVAL", strings.Replace(w.call, "EVALSHA sha:", "EVAL text:", 1), nil
	return w
}

// sameWork gives a workload that was written for Redis to both servers.
func sameWork(l load, w workload, atLeast float64) func(*bench) error {
	return compare(l, w.on(limitd, ""), rival{w, target{atLeast: atLeast}})
}

// sameMemory compares how much resident memory the two servers gain for the same keys.
func sameMemory(w workload, keys, callsPerKey int) func(*bench) error {
	return func(b *bench) error {
		var perKey [2]float64
		for i, server := range []program{limitd, redis} {
			e, err := b.fill(w.on(server, ""), keys, callsPerKey)
			if err != nil {
				return err
			}
			perKey[i] = e.bytesPerKey
			e.process.stop()
			b.judge("memory a key: "+e.title(), perKey[i], " B", target{})
		}
		b.judge("memory a key: limitd / redis", perKey[0]/perKey[1], "x", target{atMost: 1})
		return nil
	}
}

func swapScenarios() []scenario {
	gcra := script("GCRA script", "gcra", "1000 1000000")
	counter := workload{
		label: "MULTI INCR EXPIRE EXEC", server: redis, call: "MULTI ; INCR " + key + " ; EXPIRE " + key + " 1000 ; EXEC",
		replies: []string{"+OK +QUEUED +QUEUED *2 :"}, lines: 6,
	}
	logs := usual
	// The cap on calls keeps the logs of both servers the same size.
	logs.keys, logs.calls = 100_000, 100_000
	var all []scenario
	for _, s := range []struct {
		name string
		load
		workload
	}{{"bucket", usual, bucketScript}, {"log", logs, logScript}, {"gcra", usual, gcra}} {
		all = append(all,
			scenario{"swap-" + s.name, "the same " + s.label + " by EVALSHA on both, pipeline 16", sameWork(s.load, s.workload, 2)},
			scenario{"swap-" + s.name + "-eval", "the same by EVAL", sameWork(s.load, s.byText(), 2)})
	}
	return slices.Concat(all, []scenario{
		{"swap-increx", "INCREX on both, pipeline 16", sameWork(usual, increx, 1.5)},
		{"swap-multi", "a counter in a transaction on both, pipeline 16", sameWork(usual, counter, 1.5)},
		{"swap-memory-bucket", "memory for 1,000,000 hashes", sameMemory(bucketScript, 1_000_000, 1)},
		{"swap-memory-log", "memory for 20,000 sorted sets of 100", sameMemory(logScript, 20_000, 100)},
		{"swap-memory-gcra", "memory for 1,000,000 strings", sameMemory(gcra, 1_000_000, 1)},
		{"swap-memory-increx", "memory for 1,000,000 counters of INCREX", sameMemory(increx, 1_000_000, 1)},
		{"swap-memory-multi", "memory for 1,000,000 counters of INCR and EXPIRE", sameMemory(counter, 1_000_000, 1)},
	})
}
