//go:build linux

package main

import (
	"fmt"
	"strings"
)

// limit is a native limit command whose calls must all be allowed.
func limit(label, call string) workload {
	w := workload{label: label, server: limitd, call: call, replies: []string{"*5 :1 "}, lines: 6}
	if strings.Contains(call, " AND ") || strings.HasPrefix(call, "LIMIT") {
		w.replies, w.lines = []string{"*6 :1 "}, 7
	}
	return w
}

// script runs a script from the scripts folder on Redis. Its calls must all be allowed.
func script(label, name, args string) workload {
	return workload{
		label: label, server: redis, setup: []string{"SCRIPT LOAD text:" + name},
		call: "EVALSHA sha:" + name + " 1 " + key + " " + args, replies: []string{"*3 :1 "}, lines: 4,
	}
}

// orDenied lets calls be denied too.
func (w workload) orDenied() workload {
	w.replies = []string{w.replies[0], strings.Replace(w.replies[0], ":1 ", ":0 ", 1)}
	return w
}

func (w workload) onKeys(keys int) workload {
	w.keys = keys
	return w
}

func (w workload) withIDs(ids int) workload {
	w.ids = ids
	return w
}

// A token comes back every 1,000 seconds, so every key stays live and no call is denied.
var (
	throttle     = limit("THROTTLE", "THROTTLE "+key+" 1000 0.001")
	bucketScript = script("token-bucket script", "bucket", "1000 0.001")
	increx       = workload{label: "INCREX", server: redis, call: "INCREX " + key + " UBOUND 1000 EX 1000 ENX", replies: []string{"*2 :"}, lines: 3}
	ping         = workload{label: "PING", call: "PING", replies: []string{"+PONG "}, lines: 1}
	floor        = ping.on(program{product: floorProduct}, " on raw epoll")
	slide        = limit("SLIDE", "SLIDE "+key+" 100 1000").orDenied()
	logScript    = script("sorted-set script", "log", "100 1000000 "+idField).orDenied()
)

func policyLimit(label string, overrides int) workload {
	w := limit(label, "LIMIT "+key+" api")
	w.setup = []string{"POLICY SET api THROTTLE 1000 0.001"}
	if overrides > 0 {
		w.prefill = &workload{
			label: "POLICY SET FOR", call: "POLICY SET api FOR " + key + " THROTTLE 2000 0.001",
			replies: []string{"+OK "}, lines: 1, keys: overrides,
		}
	}
	return w
}

// atLimit keeps 100 keys near a limit of that size, which lets ten calls a millisecond through.
func atLimit(command string, size int, options string) workload {
	period := fmt.Sprint(size/10, "ms")
	if command == "THROTTLE" || command == "LEAK" {
		period = "10/1ms"
	}
	label := strings.TrimSpace(fmt.Sprint(command, " ", size, " ", options))
	return limit(label, fmt.Sprint(command, " ", key, " ", size, " ", period, " ", options)).orDenied().onKeys(100)
}

// leases renews random leases of one key that holds that many.
func leases(count int) workload {
	return limit(fmt.Sprint("ACQUIRE among ", count), fmt.Sprintf("ACQUIRE leases %d 1000 ID %s", count, keyField)).onKeys(count)
}

// flat is the most that a figure may rise and still count as level, given this much noise.
var flat = target{atMost: 1.25}

func speedScenarios() []scenario {
	unpipelined, logs := usual, usual
	unpipelined.pipeline = 1
	// The cap on calls keeps the faster server from filling its logs and only denying.
	logs.keys, logs.calls = 100_000, 1_200_000
	near := target{atMost: 1.5}
	all := []scenario{
		{"throttle", "pipeline 16, 1,000,000 live keys",
			compare(usual, throttle, rival{bucketScript, target{atLeast: 14}}, rival{increx, target{atLeast: 3}}, rival{workload: floor})},
		{"unpipelined", "one call at a time on each connection, 1,000,000 live keys",
			compare(unpipelined, throttle, rival{bucketScript, target{atLeast: 1.7}}, rival{increx, target{atLeast: 1}}, rival{workload: floor})},
		{"slide", "limit 100, pipeline 16, 100,000 live keys",
			compare(logs, slide, rival{logScript, target{atLeast: 8}})},
		{"algorithms", "each algorithm beside THROTTLE, pipeline 16, 1,000,000 live keys", compare(usual, throttle,
			rival{slide, near},
			rival{limit("SLIDE BUCKETS", "SLIDE "+key+" 1000 1000 BUCKETS 10"), near},
			rival{limit("WINDOW", "WINDOW "+key+" 1000 1d"), near},
			rival{limit("WINDOW month TZ", "WINDOW "+key+" 1000 month TZ Europe/Paris"), near},
			rival{limit("LEAK", "LEAK "+key+" 1000 0.001"), near},
			rival{limit("ACQUIRE", "ACQUIRE "+key+" 10 1000 ID "+idField).withIDs(2), near},
			rival{workload{label: "CL.THROTTLE", call: "CL.THROTTLE " + key + " 999 1 1000", replies: []string{"*5 :0 :1000 "}, lines: 6}, near},
			rival{policyLimit("LIMIT", 0), near},
			rival{limit("chain of three", throttle.call+" AND SLIDE org:0000"+keyField+" 100 1000 AND WINDOW org:0000"+keyField+" 1000 1d"), target{atMost: 3}},
			rival{workload: limit("THROTTLE ID", throttle.call+" ID "+idField)},
		)},
		{"overrides", "LIMIT on 1,000,000 keys, of which ten or all have an override",
			compare(usual, policyLimit("LIMIT, 10 overrides", 10), rival{policyLimit("LIMIT, 1,000,000 overrides", 1_000_000), flat})},
		{"size-acquire", "renewals among 10 and 100,000 live leases", compare(usual, leases(10), rival{leases(100_000), flat})},
	}
	for _, c := range [][3]string{{"throttle", "THROTTLE"}, {"leak", "LEAK"}, {"slide", "SLIDE"}, {"buckets", "SLIDE", "BUCKETS 100"}, {"window", "WINDOW"}} {
		all = append(all, scenario{"size-" + c[0], "100 busy keys with a limit of 10 and of 100,000",
			compare(usual, atLimit(c[1], 10, c[2]), rival{atLimit(c[1], 100_000, c[2]), flat})})
	}
	return all
}
