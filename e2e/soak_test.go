package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var soakTime = flag.Duration("soak", 3*time.Second, "how long the soak lasts; from 2m on, it checks that resources stay level")

// soakCommands stand for all kinds of traffic. <key> is one of some thousands, <new> is never used twice, and all that they make
// expires or is trimmed within seconds.
var soakCommands = []string{
	"THROTTLE t:<key> 5 1", "THROTTLE t:<new> 5 1/10s", "LEAK l:<key> 5 1", "SLIDE s:<key> 5 5s", "SLIDE hot 5000 2s", "SLIDE b:<new> 5 5s BUCKETS 5",
	"WINDOW w:<key> 5 10s COST 2", "WINDOW calendar 1e9 month TZ Europe/Paris", "CL.THROTTLE c:<key> 5 1 1", "THROTTLE t:<key> 5 1 REFUND", "INSPECT s:<key>",
	"ACQUIRE leases 5000 3s ID <key>", "RELEASE leases <key>", "THROTTLE t:<key> 5 1 AND SLIDE s:<key> 5 5s AND WINDOW w:<new> 5 5s", "SLIDE i:<key> 9 5s ID <new>",
	"LIMIT p:<key> api", "LIMIT p:<new> api ID <new>", "LIMIT p:<key> trial", "DEL t:<key> s:<key>",
	"EVAL redis.call('INCR',KEYS[1]);return(redis.call('PEXPIRE',KEYS[1],3000)) 1 e:<key>", "EVAL return(cjson.encode({ARGV[1],'<key>'})) 0 <new>",
	"SET v:<new> text PX 5000", "SET large:<key> " + strings.Repeat("x", 3000) + " PX 2000", "GET large:<key>", "INCREX n:<key> PX 3000", "MGET v:<key> n:<key>",
	"HSET hash <key> <new>", "HDEL hash <key>", "ZADD zset <key> <new>\nZREMRANGEBYRANK zset 0 -1001", "RPUSH list <new>\nLTRIM list -1000 -1",
	"WATCH m:<key>\nMULTI\nHINCRBY m:<key> n 1\nPEXPIRE m:<key> 3000\nEXEC", "PUBLISH news <new>", "SCAN 0 MATCH t:*",
}

// soak is traffic at a steady pace.
type soak struct {
	*server
	serial, requests atomic.Int64
}

func (s *soak) fill(text string) string {
	return strings.NewReplacer("<key>", strconv.Itoa(rand.IntN(5000)), "<new>", fmt.Sprint(s.serial.Add(1))).Replace(text)
}

func (s *soak) sendCommands(c client, templates ...string) error {
	pipeline := c.Pipeline()
	for _, template := range templates {
		for line := range strings.Lines(s.fill(template)) {
			var args []any
			for word := range strings.FieldsSeq(line) {
				args = append(args, word)
			}
			pipeline.Do(s.t.Context(), args...)
		}
	}
	replies, _ := pipeline.Exec(s.t.Context()) // each has its own error
	s.requests.Add(int64(len(replies)))
	for _, reply := range replies {
		if reply.Err() != nil && !errors.Is(reply.Err(), redis.Nil) {
			return fmt.Errorf("%.100v: %w", reply.Args(), reply.Err())
		}
	}
	return nil
}

func (s *soak) sendHTTP() error {
	gate, _ := http.NewRequest(http.MethodGet, "http://"+s.httpAddr+"/v1/gate/api", nil)
	check, _ := http.NewRequest(http.MethodPost, "http://"+s.httpAddr+"/v1/check", strings.NewReader(s.fill(`{"key":"h:<new>","policy":"api"}`)))
	for _, request := range []*http.Request{gate, gate, check} {
		request.Close = rand.IntN(20) == 0
		response, err := http.DefaultClient.Do(request.Clone(s.t.Context()))
		if err != nil {
			return err
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusTooManyRequests {
			return fmt.Errorf("%s: %s %s", request.URL, response.Status, body)
		}
		s.requests.Add(1)
	}
	return nil
}

// visit leaves without tidying up, half of the time by a reset.
func (s *soak) visit() error {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	unfinished := []string{"SUBSCRIBE news <new>\r\n", "WATCH <new>\r\nMULTI\r\nSET <new> v\r\n", "PING\r\n*2\r\n$4\r\nECHO\r\n$99999\r\n" + strings.Repeat("x", 40_000), "COMMAND\r\n"}
	if _, err = io.WriteString(conn, s.fill(unfinished[rand.IntN(len(unfinished))])); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return errors.Join(err, conn.(*net.TCPConn).SetLinger(-rand.IntN(2)))
}

// run sends the traffic until ctx ends.
func (s *soak) run(ctx context.Context) {
	var wg sync.WaitGroup
	every := func(interval time.Duration, step func() error) {
		wg.Go(func() {
			for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
				if err := step(); err != nil {
					s.t.Error(err)
					return
				}
			}
		})
	}
	for _, protocol := range []int{2, 3, 2, 3} {
		c := connect(s.t, redis.Options{Addr: s.addr, Protocol: protocol, ReadTimeout: waitLimit})
		every(15*time.Millisecond, func() error { return s.sendCommands(c, soakCommands...) })
	}
	admin := connect(s.t, redis.Options{Addr: s.addr, ReadTimeout: waitLimit})
	every(200*time.Millisecond, func() error {
		return s.sendCommands(admin, "POLICY SET api FOR p:<new> SLIDE <key> 5s\nPOLICY DEL api FOR p:<new>", "SCRIPT LOAD return(1)", "INFO", "CLIENT LIST")
	})
	every(10*time.Millisecond, s.sendHTTP)
	every(10*time.Millisecond, s.visit)
	wg.Wait()
}

// gauge is a resource that must stay level.
type gauge struct {
	name string
	// noise is a rise that counts for nothing.
	noise   float64
	read    func() float64
	samples []float64
}

// levels returns the medians of the second and the last quarter of the samples. The first is the warm-up.
func (g *gauge) levels() (early, late float64, level bool) {
	quarter := len(g.samples) / 4
	median := func(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
	early, late = median(g.samples[quarter:2*quarter]), median(g.samples[3*quarter:])
	return early, late, late <= 1.05*early+g.noise
}

func gaugesOf(name string, s *server, dataDir string) []*gauge {
	metric := func(name string, unit float64) func() float64 {
		return func() float64 { return s.metric(name) / unit }
	}
	disk := func() (mebibytes float64) {
		// Files come and go during the walk.
		_ = filepath.Walk(dataDir, func(_ string, file fs.FileInfo, err error) error {
			if err == nil {
				mebibytes += float64(file.Size()) / (1 << 20)
			}
			return nil
		})
		return mebibytes
	}
	return []*gauge{
		{name: name + " resident MiB", noise: 2, read: metric("process_resident_memory_bytes", 1<<20)},
		{name: name + " used MiB", noise: 0.5, read: metric("limitd_memory_used_bytes", 1<<20)},
		{name: name + " goroutines", noise: 3, read: metric("go_goroutines", 1)},
		{name: name + " descriptors", noise: 3, read: metric("process_open_fds", 1)},
		{name: name + " disk MiB", noise: 4, read: disk},
	}
}

func TestSoak(t *testing.T) {
	primaryDir, replicaDir := t.TempDir(), t.TempDir()
	primary := startLimitd(t, "--data-dir", primaryDir)
	replica := startLimitd(t, "--data-dir", replicaDir, "--replicaof", primary.addr)
	w, traffic := newWitness(primary), &soak{server: primary}
	for _, setting := range []string{"SET api THROTTLE 5 1 AND SLIDE 9 5s", "SET trial WINDOW 1 5s", "MODE trial shadow"} {
		w.expect("POLICY "+setting, "OK")
	}
	gauges := slices.Concat(gaugesOf("primary", primary, primaryDir), gaugesOf("replica", replica, replicaDir))
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { traffic.run(ctx) })
	w.during(func() {
		for ticks := time.Tick(max(*soakTime/400, time.Second)); ctx.Err() == nil && !t.Failed(); <-ticks {
			for _, g := range gauges {
				g.samples = append(g.samples, g.read())
			}
		}
		stop()
		running.Wait()
	})
	t.Logf("%d requests, %.0f a second", traffic.requests.Load(), float64(traffic.requests.Load())/soakTime.Seconds())

	w.expect("WAIT 1 10000", "1")
	r := replica.client()
	for _, read := range []string{"HLEN hash", "ZRANGE zset 0 -1 WITHSCORES", "LRANGE list 0 -1", "POLICY GET api"} {
		r.expect(read, w.do("%s", read))
	}
	r.expect("REPLICAOF NO ONE", "OK")
	must(t, (&witness{client: r, calls: w.calls}).call())
	for _, s := range []*server{primary, replica} {
		if trouble := regexp.MustCompile(`.*level=ERROR.*`).FindString(s.log()); trouble != "" {
			t.Error(trouble)
		}
	}
	if *soakTime < 2*time.Minute {
		return
	}
	for _, g := range gauges {
		early, late, level := g.levels()
		t.Logf("%s: %.1f, then %.1f; at most %.1f", g.name, early, late, slices.Max(g.samples))
		if !level {
			t.Errorf("%s has grown: %.0f", g.name, g.samples)
		}
	}
}

func TestTheSoakTellsALeakFromASawtooth(t *testing.T) {
	for leak, want := range map[float64]bool{0: true, 0.05: false} {
		g := gauge{noise: 2}
		for i := range 400 {
			g.samples = append(g.samples, float64(min(i, 50)+i%20)+leak*float64(i))
		}
		if early, late, level := g.levels(); level != want {
			t.Errorf("a leak of %v a sample: %v, then %v", leak, early, late)
		}
	}
}
