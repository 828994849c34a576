package e2e

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestGoRedis(t *testing.T) {
	s := startLimitd(t, "--password", "secret")
	for _, protocol := range []int{2, 3} {
		c := connect(t, redis.Options{Addr: s.addr, Password: "secret", Protocol: protocol, DB: protocol, ClientName: "test", PoolSize: 50})
		c.expect("THROTTLE user:42 10 1", "[1 10 9 0 1000]")
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				pipeline := c.Pipeline()
				for range 100 {
					pipeline.Do(t.Context(), "SLIDE", "shared", 1234, "1h")
				}
				replies, _ := pipeline.Exec(t.Context())
				for _, reply := range replies {
					if fields, err := reply.(*redis.Cmd).Int64Slice(); err != nil {
						t.Error(err)
					} else {
						admitted.Add(fields[0])
					}
				}
			})
		}
		wg.Wait()
		if admitted.Load() != 1234 {
			t.Errorf("RESP%d: 50 connections admitted %d", protocol, admitted.Load())
		}

		table, err := c.Command(t.Context()).Result()
		must(t, err)
		if table["throttle"].FirstKeyPos != 1 {
			t.Errorf("THROTTLE is described as %+v", table["throttle"])
		}
		self, err := c.ClientInfo(t.Context()).Result()
		must(t, err)
		if self.Name != "test" || self.DB != protocol || self.Resp != protocol {
			t.Errorf("the client is described as %+v", self)
		}
	}
	if log := s.log(); strings.Contains(log, "does not have") {
		t.Errorf("a plain connection caused a warning:\n%s", log)
	}
}

func TestRedisCLI(t *testing.T) {
	cli, s := need(t, "redis-cli"), startLimitd(t)
	for _, protocol := range []string{"-2", "-3"} {
		output, _ := run(t, cli, "-p", port(s.addr), protocol, "--no-raw", "THROTTLE", protocol, "10", "100 per minute")
		expectAll(t, output, "1) (integer) 1\n2) (integer) 10\n3) (integer) 9\n4) (integer) 0\n5) (integer) 600\n")
	}
	// Its help and its hints both come from COMMAND DOCS.
	output, _ := run(t, cli, "-p", port(s.addr), "help", "THROTTLE")
	expectAll(t, output, "key capacity rate [COST n] [ID id] [PEEK|FORCE|REFUND|CLEAR]", "Takes from a token bucket")
	output, _ = run(t, cli, "-p", port(s.addr), "--test_hint", "SLIDE k 10 ")
	expectAll(t, output, "window [BUCKETS n] [COST n]")
	output, _ = run(t, cli, "-p", port(s.addr), "--scan")
	expectAll(t, output, "-2\n", "-3\n")
}

func TestRedisBenchmark(t *testing.T) {
	benchmark, s := need(t, "redis-benchmark"), startLimitd(t)
	output, code := run(t, benchmark, "-p", port(s.addr), "-n", "16000", "-P", "16", "-r", "100", "-q", "THROTTLE", "k:__rand_int__", "5", "1/h")
	if code != 0 || strings.Contains(output, "WARNING") {
		t.Fatalf("exit code %d:\n%s", code, output)
	}
	expectAll(t, s.client().do("INFO limits"), "decisions_allowed:500\r")
}
