package app_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"limitd/cmd/limitd/app"
	"limitd/engine"
	"limitd/internal/simnet"
)

// Simulated time stands still while a goroutine waits for a mutex, so this test makes the checks of five seconds by hand.
func TestANodeWithAStuckShardSaysSoAndCanBeStopped(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		n := w.newNode("single")
		sockets := w.network.NewProcess(n.name)
		defer sockets.Kill()
		ctx, terminate := context.WithCancel(t.Context())
		defer terminate()
		server, err := app.New(ctx, n.config(sockets))
		if err != nil {
			t.Fatal(err)
		}
		ended := make(chan error)
		go func() { ended <- server.Run() }()
		w.await(n, "loading:0", "INFO", "persistence")
		c := w.connect(n)
		expectPage := func(path string, status int, text string) {
			t.Helper()
			response, err := w.httpClient().Get(n.url(path))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			if response.StatusCode != status || !strings.Contains(string(body), text) {
				t.Errorf("%s gives %s %q, want %d and %q", path, response.Status, body, status, text)
			}
		}
		var tx engine.Tx
		stick := func() {
			synctest.Wait()
			server.Store.Begin(&tx, shardOf("k"), server.Store.Now())
			for range engine.StuckChecks - 1 {
				server.Store.CheckLocks()
			}
			expectPage("/readyz", http.StatusOK, "ok")
			server.Store.CheckLocks()
		}

		stick()
		expectPage("/readyz", http.StatusServiceUnavailable, "stuck")
		expectPage("/metrics", http.StatusOK, "limitd_ready 0")
		if reply, err := c.do("THROTTLE", "k", "10", "1"); err != nil || !strings.Contains(reply.String(), "stuck on a lock") {
			t.Errorf("a call on the stuck shard gets %v, %v", reply, err)
		}

		tx.End()
		server.Store.CheckLocks()
		c.must("THROTTLE", "k", "10", "1")

		stick()
		terminate()
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "stuck") {
			t.Errorf("the node has ended with %v", err)
		}
		tx.End()
		synctest.Wait()
	})
}
