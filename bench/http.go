//go:build linux

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// emptyServerVariable holds an address when this program is started as the gate's yardstick.
const emptyServerVariable = "LIMITD_BENCH_EMPTY_SERVER"

func serveEmpty(address string) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// splitKeyField is keyField as two groups of an IPv6 address.
const splitKeyField = "KKKK:KKKK"

const gatePolicies = `
policies:
  address: {limits: [THROTTLE 1000 0.001]}
  header: {limits: [THROTTLE 1000 0.001], gate: {key: header X-API-Key}}
  spent: {limits: [THROTTLE 1 0.001]}
`

// gateRequest is a proxy's question, with the headers that the shipped nginx file sends for curl.
// The reply must have that status and that many lines.
func gateRequest(label string, server program, policy, status string, lines int) workload {
	request := "GET /v1/gate/" + policy + " HTTP/1.1\nHost: limitd\nX-Limitd-Password: secret\n" +
		"X-Forwarded-For: 2001:db8:" + splitKeyField + "::1\nUser-Agent: curl/8.5.0\nAccept: */*\nX-API-Key: " + key + "\n\n"
	return workload{label: label, server: server, wire: httpCall(request, status, lines)}
}

// checkRequest posts a decision that must pass.
func checkRequest(body string) *template {
	const lines = 11
	return httpCall(fmt.Sprintf("POST /v1/check HTTP/1.1\nHost: limitd\nContent-Type: application/json\nContent-Length: %d\n\n%s", len(body), body), "200", lines)
}

func httpCall(request, status string, lines int) *template {
	call := []byte(strings.ReplaceAll(request, "\n", "\r\n"))
	return &template{
		call: call, keysAt: offsets(call, keyField), splitKeysAt: offsets(call, splitKeyField),
		replies: [][]byte{[]byte("HTTP/1.1 " + status)}, remainingOfReply: []int{lines},
	}
}

// compareGate holds the gate's requests per second against those of an empty net/http handler.
func compareGate(pick func(server program) workload) func(*bench) error {
	return func(b *bench) error {
		path := filepath.Join(b.dir, "gate.yaml")
		if err := os.WriteFile(path, []byte(gatePolicies), 0o600); err != nil {
			return err
		}
		l := load{connections: 50, pipeline: 1, keys: 200_000}
		gate, err := b.enter(pick(limitd.with("--policies", path, "--password", "secret")), l)
		if err != nil {
			return err
		}
		defer gate.process.stop()
		empty, err := b.enter(gateRequest("empty net/http handler", program{product: emptyProduct}, "address", "200", 4), l)
		if err != nil {
			return err
		}
		defer empty.process.stop()

		entrants := []*entrant{gate, empty}
		if err := b.alternate(entrants, l); err != nil {
			return err
		}
		printRuns(entrants)
		ratio := median(b.rounds, func(round int) float64 { return gate.runs[round].perSecond() / empty.runs[round].perSecond() })
		b.judge(fmt.Sprintf("requests/s of %s / %s", gate.title(), empty.title()), ratio, "x", target{atLeast: 0.8})
		return nil
	}
}

func httpScenarios() []scenario {
	const allowedLines, deniedLines = 9, 12
	const about = ", with a password, one request at a time on each connection, 200,000 live keys"
	allowedBy := func(policy string) func(program) workload {
		return func(server program) workload {
			return gateRequest("gate by "+policy, server, policy, "200", allowedLines)
		}
	}
	denied := func(server program) workload {
		w := gateRequest("gate, all denied", server, "spent", "429", deniedLines)
		w.prefill = new(gateRequest("gate", server, "spent", "200", allowedLines))
		return w
	}
	return []scenario{
		{"gate-address", "the HTTP gate by IPv6 address" + about, compareGate(allowedBy("address"))},
		{"gate-header", "the HTTP gate by API key" + about, compareGate(allowedBy("header"))},
		{"gate-denied", "the HTTP gate when every request is denied" + about, compareGate(denied)},
	}
}
