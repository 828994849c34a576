//go:build linux

package main

// spent makes w's calls after the first on each key denials. Its limit must be 1.
func (w workload) spent() workload {
	w.prefill = new(w)
	w.label, w.replies = w.label+", all denied", w.orDenied().replies[1:]
	return w
}

// deniedScenarios hold THROTTLE to its ratios while it keeps track of the most-denied keys.
func deniedScenarios() []scenario {
	throttle := limit("THROTTLE", "THROTTLE "+key+" 1 0.001").spent()
	bucketScript := script("token-bucket script", "bucket", "1 0.001").spent()
	increx := workload{label: "INCREX, all denied", server: redis, call: "INCREX " + key + " UBOUND 1 EX 1000 ENX", replies: []string{"*2 :1 :0 "}, lines: 3}
	increx.prefill = &workload{label: "INCREX", call: increx.call, replies: []string{"*2 :1 :1 "}, lines: 3}
	unpipelined := usual
	unpipelined.pipeline = 1
	return []scenario{
		{"denied", "pipeline 16, 1,000,000 live keys, every call denied",
			compare(usual, throttle, rival{bucketScript, target{atLeast: 8}}, rival{increx, target{atLeast: 2}})},
		{"denied-unpipelined", "one call at a time on each connection, 1,000,000 live keys, every call denied",
			compare(unpipelined, throttle, rival{bucketScript, target{atLeast: 1.7}})},
	}
}
