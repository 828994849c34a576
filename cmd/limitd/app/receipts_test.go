package app_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"limitd/internal/simnet"
)

// replyStarts sends a command that is written as one line, and checks how its reply starts.
func (c *client) replyStarts(line, want string) {
	c.t.Helper()
	if got := c.must(strings.Fields(line)...).String(); !strings.HasPrefix(got, want) {
		c.t.Errorf("%s on %s: got %s, want %s", line, c.node, got, want)
	}
}

// keyOwnedBy returns a key that a node decides for.
func (w *world) keyOwnedBy(n *node) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); w.owner(key) == n {
			return key
		}
	}
}

func TestChainsWithLeasesAdmitTheirLimitThoughTheirNodeDies(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(1, time.Millisecond))
		nodes := w.startCluster(3)
		leases := w.keyOwnedBy(nodes[1])
		window := w.keyOwnedBy(nodes[2])
		var admitted, repeated atomic.Int64
		var clients sync.WaitGroup
		for i := range 40 {
			clients.Go(func() {
				c := w.connect(nodes[0])
				for job := 0; ; {
					reply, err := c.do(strings.Fields(fmt.Sprintf("ACQUIRE %s 1e6 1m ID %d-%d AND WINDOW %s 200 year", leases, i, job, window))...)
					switch {
					case err != nil || strings.HasPrefix(reply.String(), "(error)"):
						repeated.Add(1)
						c = w.connect(nodes[1])
						time.Sleep(100 * time.Millisecond)
					case strings.HasPrefix(reply.String(), "[0 "):
						return
					default:
						job++
						if admitted.Add(1) == 100 {
							nodes[0].kill()
						}
					}
				}
			})
		}
		clients.Wait()
		if admitted.Load() != 200 || repeated.Load() == 0 {
			t.Errorf("%d are admitted, with %d repeats", admitted.Load(), repeated.Load())
		}
	})
}

func TestARefundByIDFollowsItsKeyToAnotherOwner(t *testing.T) {
	for name, end := range map[string]func(*node){"failover": (*node).kill, "handover": (*node).stop} {
		t.Run(name, func(t *testing.T) {
			simnet.Simulate(t, func(t *testing.T) {
				w := newWorld(t, simnet.NewNetwork(0, 0))
				nodes := w.startCluster(3)
				key := w.keyOwnedBy(nodes[0])
				c := w.connect(nodes[1])
				limits := []string{"WINDOW " + key + " 1000 1d", "THROTTLE " + key + " 1000 1/d", "SLIDE " + key + " 1000 1d"}
				for _, limit := range limits {
					c.replyStarts(limit+" COST 100", "[1 1000 900 ")
					c.replyStarts(limit+" COST 500 ID a", "[1 1000 400 ")
					c.replyStarts(limit+" COST 200 REFUND ID a", "[1 1000 600 ")
				}
				time.Sleep(100 * time.Millisecond)
				end(nodes[0])
				w.await(nodes[1], "limiter", "TYPE", key)
				for _, limit := range limits {
					c.replyStarts(limit+" COST 200 REFUND ID a", "[1 1000 600 ")
					c.replyStarts(limit+" REFUND ID a", "[1 1000 900 ")
				}
			})
		})
	}
}

func TestARefundByIDOverHTTPGivesBackOnlyItsCost(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		n := w.startSingle()
		w.connect(n).replyStarts("WINDOW k 100 1d COST 90 ID a", "[1 100 10 ")
		for _, step := range []struct{ cost, remaining string }{{`"cost":1,`, "11"}, {`"cost":30,`, "41"}, {"", "100"}} {
			request := `{"key":"k","limit":"WINDOW 100 1d",` + step.cost + `"refund":true,"id":"a"}`
			response, err := w.httpClient().Post(n.url("/v1/check"), "application/json", strings.NewReader(request))
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if !strings.Contains(string(body), `"remaining":`+step.remaining+",") {
				t.Errorf("%s: got %s", request, body)
			}
		}
	})
}

func TestALeaseInAChainIsStillRenewedAfterAnEdgesOutage(t *testing.T) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		nodes := w.startCluster(3)
		edge := w.startEdge(nodes[0])
		c := w.connect(edge)
		const heartbeat = "ACQUIRE a 5 1m ID x AND WINDOW b 1 year"
		c.replyStarts(heartbeat, "[1 1 0 ")
		release := w.network.Hold(edge.name, nodes[0].name)
		time.Sleep(time.Second)
		c.replyStarts(heartbeat, "[1 1 0 ")
		release()
		w.await(edge, "upstream_status:up", "INFO", "edge")
		c.replyStarts(heartbeat, "[1 1 0 ")
	})
}
