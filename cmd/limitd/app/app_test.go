package app_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"limitd/internal/simnet"
)

func TestEveryNodeOfADeploymentSharesOneCount(t *testing.T) {
	deployments := map[string]func(w *world) []*node{
		"single":  func(w *world) []*node { return []*node{w.startSingle()} },
		"cluster": func(w *world) []*node { return w.startCluster(3) },
	}
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			simnet.Simulate(t, func(t *testing.T) {
				w := newWorld(t, simnet.NewNetwork(0, 0))
				central := start(w)
				edge := w.startEdge(central...)
				for _, n := range []*node{w.owner("k"), central[0], edge} {
					w.connect(n).must("WINDOW", "k", "10", "1d")
				}
				response, err := w.httpClient().Post(edge.url("/v1/check"), "application/json", strings.NewReader(`{"key":"k","limit":"WINDOW 10 1d"}`))
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				if response.StatusCode != http.StatusOK || !strings.Contains(string(body), `"remaining":6`) {
					t.Errorf("after three calls, the fourth gets %s %s", response.Status, body)
				}
			})
		})
	}
}

func TestReplicaKeepsTheCountOfACrashedPrimary(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		primary := w.startSingle()
		replica := w.connect(w.startReplica(primary))
		c := w.connect(primary)
		c.must("WINDOW", "k", "10", "1d", "COST", "7")
		c.must("WAIT", "1", "0")
		primary.crash()
		replica.must("REPLICAOF", "NO", "ONE")
		if reply := replica.must("WINDOW", "k", "10", "1d"); !strings.HasPrefix(reply.String(), "[1 10 2 ") {
			t.Errorf("got %s, want 2 remaining", reply)
		}
	})
}
