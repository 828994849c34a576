package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestAnyNodeAnswersAsOneServerWould(t *testing.T) {
	c, single := newCluster(t, nil), startLimitd(t).client()
	a, b, third := c.members[0].ownKey(), c.members[1].ownKey(), c.members[2].ownKey()
	var clients []client
	for _, m := range c.members {
		clients = append(clients, m.client())
	}
	// Times are left out of the comparison.
	times := strings.NewReplacer("$a", a, "$b", b, "$c", third)
	blur := func(reply string) string {
		fields := strings.Fields(strings.Trim(reply, "[]"))
		if len(fields) >= 5 && len(fields[0]) == 1 {
			fields[3], fields[4] = fmt.Sprint(len(fields[3])), fmt.Sprint(len(fields[4]))
		}
		return fmt.Sprint(fields)
	}
	for i, line := range []string{
		"POLICY SET api SLIDE 3 2h AND THROTTLE 9 1/2h", "LIMIT $a api", "LIMIT $a api", "POLICY SET api FOR $b SLIDE 0 1", "LIMIT $b api",
		"SLIDE $b 2 5h AND LIMIT $a api", "SLIDE $b 2 5h AND LIMIT $a api", "SLIDE $b 2 5h PEEK", "SLIDE $b 2 5h AND SLIDE $c 0 1 PEEK",
		"SLIDE $b 2 5h AND SLIDE $c 5 5h ID once", "SLIDE $b 2 5h AND SLIDE $c 5 5h ID once", "SLIDE $c 5 5h PEEK",
		"SLIDE $b 2 5h AND SLIDE $c 5 5h REFUND", "SLIDE $b 2 5h AND SLIDE $c 5 5h COST 9 FORCE", "SLIDE $b 2 5h AND SLIDE $c 5 5h CLEAR",
		"ACQUIRE $a 5 2h ID x AND SLIDE $b 1 5h", "ACQUIRE $a 5 2h ID x AND SLIDE $b 1 5h", "RELEASE $a x", "ACQUIRE $a 5 2h ID x AND SLIDE $b 1 5h",
		"SLIDE $a 1 1 AND SLIDE $b 1 1 AND SLIDE $a 2 1", "LIMIT $a nothing AND SLIDE $b 1 1", "SLIDE $a 1 1 AND SLIDE $b x 1",
		"EXISTS $a $b $c", "DEL $a $b $c", "SET $a 1", "SET $b 2", "MGET $a $c $b", "SLIDE $c 1 1 AND SLIDE $a 1 1", "EXISTS $c",
		"SCRIPT LOAD return(redis.call('INCR',KEYS[1]))", "EVALSHA SHA 1 $a", "EVALSHA SHA 1 $a", "EVALSHA SHA 1 $a",
		"CONFIG SET mode off", "SLIDE $a 0 1", "SLIDE $a 0 1 AND SLIDE $b 0 1", "CONFIG SET mode enforce", "POLICY DEL api", "LIMIT $c api",
	} {
		line = strings.Replace(times.Replace(line), "SHA 1", single.do("SCRIPT LOAD return(redis.call('INCR',KEYS[1]))")+" 1", 1)
		if got, want := clients[i%3].do("%s", line), single.do("%s", line); blur(got) != blur(want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}

	plain, ctx := clients[0], t.Context()
	for _, line := range []string{"MSET $a 1 $b 1", "RENAME $a $b", "EVAL return(1) 2 $a $b", "EVAL return(redis.call('GET','$b')) 1 $a"} {
		expectAll(t, plain.do("%s", times.Replace(line)), "CROSSSLOT", "hash tag")
	}
	pipeline := plain.Pipeline()
	for range 300 {
		pipeline.Incr(ctx, "{"+a+"}n")
		pipeline.Ping(ctx)
		pipeline.Incr(ctx, "{"+b+"}n")
		pipeline.Incr(ctx, "{"+third+"}n")
	}
	replies, err := pipeline.Exec(ctx)
	must(t, err)
	for i, reply := range replies {
		if n, ok := reply.(*redis.IntCmd); ok && n.Val() != int64(i/4+1) {
			t.Fatalf("reply %d is %d", i, n.Val())
		}
	}
	for _, disturbed := range []bool{false, true} {
		err := plain.Watch(ctx, func(tx *redis.Tx) error {
			if disturbed {
				clients[2].do("INCR %s", b)
			}
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, b).Err() })
			return err
		}, b)
		if (err != nil) != disturbed {
			t.Errorf("a transaction whose key was changed (%v) gave %v", disturbed, err)
		}
	}
	plain.expect("GET "+b, "4")

	listener := clients[2].Subscribe(ctx, "news")
	defer listener.Close()
	_, err = listener.Receive(ctx)
	must(t, err)
	plain.do("PUBLISH news hello")
	if message, err := listener.ReceiveTimeout(ctx, waitLimit); err != nil || message.(*redis.Message).Payload != "hello" {
		t.Errorf("got %v, %v", message, err)
	}
	_, metrics := c.members[0].get("/metrics")
	_, status := c.members[0].get("/status.json")
	expectAll(t, metrics+status, "limitd_cluster_slots_protected 16384", `limitd_cluster_nodes{state="up"} 3`, c.members[2].addr, "this node")
	for i, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		response, err := http.Post("http://"+c.members[i].httpAddr+"/v1/check", "application/json", strings.NewReader(`{"key":"web","limit":"SLIDE 2 1h"}`))
		must(t, err)
		response.Body.Close()
		if response.StatusCode != want || response.Header.Get("RateLimit") == "" {
			t.Errorf("node %d: %d, %v", i, response.StatusCode, response.Header)
		}
	}
}

func TestRacingChainsAcrossNodesNeverOverAdmit(t *testing.T) {
	c := newCluster(t, nil)
	a, b := c.members[0].ownKey(), c.members[1].ownKey()
	for round := range 20 {
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for worker := range 12 {
			plain := c.members[worker%3].client()
			wg.Go(func() {
				defer plain.Close()
				for range 3 {
					if strings.HasPrefix(plain.do("SLIDE {%s}%d 1000 1h AND SLIDE {%s}%[2]d 10 1h", a, round, b), "[1 ") {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if admitted.Load() != 10 {
			t.Fatalf("admitted %d", admitted.Load())
		}
		c.members[2].client().expect(fmt.Sprintf("SLIDE {%s}%d 1000 1h PEEK", a, round), "[1 1000 990 ")
	}
}

func TestEveryKindOfClientSharesOneLimit(t *testing.T) {
	c := newCluster(t, nil)
	keys, seed := keyNames(20), port(c.members[0].addr)
	// Each client takes one unit of each key, and must see what the ones before it took.
	left := 100
	expectLeft := func(name string, remaining []string) {
		t.Helper()
		left--
		if strings.Join(remaining, " ") != strings.TrimSpace(strings.Repeat(fmt.Sprint(left, " "), len(keys))) {
			t.Fatalf("%s: remaining %q, want %d", name, remaining, left)
		}
	}
	each := func(take func(key string) string) (remaining []string) {
		for _, key := range keys {
			remaining = append(remaining, strings.Fields(take(key))[2])
		}
		return remaining
	}
	routing := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.members[0].addr}})
	defer routing.Close()
	expectLeft("go-redis", each(func(key string) string { return fmt.Sprint(routing.Do(t.Context(), "SLIDE", key, 100, "1h").Result()) }))
	for _, m := range c.members {
		plain := m.client()
		expectLeft("a plain client", each(func(key string) string { return plain.do("SLIDE %s 100 1h", key) }))
	}
	expectLeft("redis-cli -c", each(func(key string) string {
		output, _ := run(t, need(t, "redis-cli"), "-c", "-p", seed, "SLIDE", key, "100", "1h")
		return output
	}))
	output, _ := run(t, cmp.Or(os.Getenv("SWAPIN_PYTHON"), "python3"), append([]string{"-c", `import sys, redis
c = redis.RedisCluster("127.0.0.1", int(sys.argv[1]))
for key in sys.argv[2:]: print(c.execute_command("SLIDE", key, 100, "1h")[2])`, seed}, keys...)...)
	expectLeft("redis-py", strings.Fields(output))
	output, _ = run(t, need(t, "node"), append([]string{"-e", `const {Cluster} = require('./swapin/node/node_modules/ioredis');
(async () => {
  const c = new Cluster([{host: '127.0.0.1', port: +process.argv[1]}])
  for (const key of process.argv.slice(2)) console.log(String((await c.call('SLIDE', key, 100, '1h'))[2]))
  c.disconnect()
})()`, seed}, keys...)...)
	expectLeft("ioredis", strings.Fields(output))
}

func TestTheLastChangedPolicyFileWins(t *testing.T) {
	c := &cluster{t: t}
	var paths []string
	write := func(i, limit int) {
		writeFile(t, paths[i], fmt.Sprintf("policies: {api: {limits: [SLIDE %d 1h]}}", limit))
	}
	for i := range 3 {
		paths = append(paths, filepath.Join(t.TempDir(), "policies.yaml"))
		write(i, 10+i)
		m := c.add()
		m.command = append(m.command, "--policies", paths[i])
	}
	startAll := func() {
		for _, m := range c.members {
			c.start(m, "--bootstrap-expect", "3")
		}
		c.awaitSettled()
	}
	expectEverywhere := func(want string) {
		t.Helper()
		for _, m := range c.members {
			expectAll(t, m.client().do("POLICY GET api"), want)
		}
	}
	startAll()
	expectEverywhere(c.members[0].client().do("POLICY GET api FOR k")[len("map[limits:"):][:len("[SLIDE 10 1h]")])
	write(1, 50)
	c.members[1].client().expect("POLICY RELOAD", "OK")
	expectEverywhere("SLIDE 50 1h")

	// All of this survives a restart of the whole cluster, clean or not.
	plain := c.members[0].client()
	plain.expect("POLICY SET pro SLIDE 2 1h", "OK")
	sha := plain.do("SCRIPT LOAD return(7)")
	for used, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for _, key := range keyNames(50) {
			c.members[0].client().expect("LIMIT "+key+" pro", fmt.Sprint("[1 2 ", 1-used))
		}
		for _, m := range c.members {
			if signal == syscall.SIGKILL {
				m.client().expect("SAVE", "OK")
			}
		}
		for _, m := range c.members {
			m.signal(signal)
		}
		for _, m := range c.members {
			m.exitCode()
		}
		startAll()
		expectEverywhere("SLIDE 50 1h")
	}
	plain = c.members[2].client()
	for _, key := range keyNames(50) {
		plain.expect("LIMIT "+key+" pro", "[0 ")
		plain.expect("EVALSHA "+sha+" 1 "+key, "7")
	}
}

func TestAClusterOverTLS(t *testing.T) {
	c := &cluster{t: t, flags: append(tlsFlags(t), "--password", "secret", "--bootstrap-expect", "3")}
	for range 3 {
		c.add()
	}
	c.start(c.members[0])
	c.start(c.members[1])
	c.start(c.members[2], "--password", "wrong")
	c.members[0].awaitLog("passwords differ")
	c.members[2].stop(syscall.SIGKILL)
	c.start(c.members[2])
	for _, m := range c.members {
		m.awaitLog("msg=ready")
	}
}

func TestImportIntoACluster(t *testing.T) {
	source, c := connect(t, redis.Options{Addr: startRedis(t)}), newCluster(t, nil)
	keys := append(keyNames(6), "odd}name")
	for _, key := range keys {
		must(t, source.Eval(t.Context(), "for i = 1, 100000 do redis.call('RPUSH', KEYS[1], i) end return 1", []string{key}).Err())
	}
	if output, code := run(t, limitdProgram, "import", "redis://"+source.Options().Addr, "--listen", c.members[0].addr); code != 0 {
		t.Fatal(output)
	}
	for _, key := range keys {
		c.members[1].client().expect("LLEN "+key, "100000")
	}
}
