package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	chaosRounds  = flag.Int("chaos", 8, "how many faults to put a cluster through")
	chaosSeed    = flag.Uint64("seed", 1, "the seed of their order")
	quietMachine = flag.Bool("quiet", false, "hold the replication lag to its targets, which a stall of the machine can break")
)

// lagBound is the target on a quiet machine, and otherwise the lag past which a replica must not take over.
func lagBound(target time.Duration) time.Duration {
	if *quietMachine || target < 0 {
		return target
	}
	return time.Second
}

// answer is the outcome of one call on a key whose limit is never reached.
type answer struct {
	key            string
	sent, received time.Time
	// used is the key's usage after the call, or 0 if it failed.
	used int64
	err  error
}

// traffic calls through some nodes until it is stopped.
type traffic struct {
	stop    context.CancelFunc
	wg      sync.WaitGroup
	mu      sync.Mutex
	answers []answer
}

// longestTraffic ends traffic that a test forgets.
const longestTraffic = 2 * time.Minute

// add sends about that many calls a second on keys through the node at addr.
func (tr *traffic) add(ctx context.Context, addr string, keys []string, perSecond int) {
	const interval = 10 * time.Millisecond
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, DialerRetries: 1, ReadTimeout: 10 * time.Second})
	tr.wg.Go(func() {
		defer c.Close()
		for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
			pipeline, sent := c.Pipeline(), time.Now()
			for range max(1, perSecond/int(time.Second/interval)) {
				pipeline.Do(ctx, "WINDOW", keys[rand.IntN(len(keys))], unlimited, "3650d")
			}
			replies, _ := pipeline.Exec(context.Background())
			received := time.Now()
			tr.mu.Lock()
			for _, reply := range replies {
				a := answer{key: reply.Args()[1].(string), sent: sent, received: received}
				var fields []int64
				if fields, a.err = reply.(*redis.Cmd).Int64Slice(); a.err == nil {
					a.used = unlimited - fields[2]
				}
				tr.answers = append(tr.answers, a)
			}
			tr.mu.Unlock()
		}
	})
}

func startTraffic(t *testing.T) (context.Context, *traffic) {
	ctx, stop := context.WithTimeout(t.Context(), longestTraffic)
	return ctx, &traffic{stop: stop}
}

func (tr *traffic) end() []answer {
	tr.stop()
	tr.wg.Wait()
	return tr.answers
}

// audit works out from the replies alone what was forgotten. Each call raises its key's usage by one, so a usage that is seen
// twice means that the first call to see it was lost when another node took over.
type audit struct {
	// forgotten is those calls.
	forgotten []answer
	// overlap is the longest that a key's old owner was seen to decide after its new one had.
	overlap time.Duration
}

func auditOf(answers []answer) (a audit) {
	byKey := map[string][]answer{}
	for _, each := range answers {
		if each.err == nil {
			byKey[each.key] = append(byKey[each.key], each)
		}
	}
	for _, all := range byKey {
		slices.SortFunc(all, func(x, y answer) int { return x.sent.Compare(y.sent) })
		seen, tookOver := map[int64]answer{}, time.Time{}
		var lost []answer
		for _, each := range all {
			if first, twice := seen[each.used]; twice {
				lost = append(lost, first)
				if tookOver.IsZero() || each.received.Before(tookOver) {
					tookOver = each.received
				}
			}
			seen[each.used] = each
		}
		for _, each := range lost {
			a.overlap = max(a.overlap, each.sent.Sub(tookOver))
		}
		a.forgotten = append(a.forgotten, lost...)
	}
	return a
}

// finalReading adds, for each key, answers that stand for the usage that the cluster has lost and nobody has used again.
func finalReading(m *member, keys []string, answers []answer) []answer {
	c := m.client()
	defer c.Close()
	pipeline := c.Pipeline()
	for _, key := range keys {
		pipeline.Do(c.t.Context(), "WINDOW", key, unlimited, "3650d", "PEEK")
	}
	replies, err := pipeline.Exec(c.t.Context())
	must(c.t, err)
	used, now := map[string]int64{}, time.Now()
	for i, reply := range replies {
		fields, _ := reply.(*redis.Cmd).Int64Slice()
		used[keys[i]] = unlimited - fields[2]
	}
	for _, a := range answers {
		if a.used > used[a.key] {
			answers = append(answers, answer{key: a.key, sent: now, received: now, used: a.used})
		}
	}
	return answers
}

func (a audit) oldestBefore(fault time.Time) (age time.Duration) {
	for _, each := range a.forgotten {
		age = max(age, fault.Sub(each.received))
	}
	return age
}

func TestAKilledNodesSlotsDecideAgain(t *testing.T) {
	c, keys := newCluster(t, nil), keyNames(10_000)
	for _, victimLeads := range []bool{false, true} {
		victim, other := c.leader()
		within := 5 * time.Second
		if !victimLeads {
			victim, other, within = other, victim, 3*time.Second
		}
		byOwner := map[string][]string{}
		ownerOf := owners(other.client(), keys)
		for key, addr := range ownerOf {
			byOwner[addr] = append(byOwner[addr], key)
		}
		ctx, load := startTraffic(t)
		for _, m := range c.members {
			// The victim's keys go through another node, and the rest straight to theirs.
			through := m
			if m == victim {
				through = other
			}
			load.add(ctx, through.addr, byOwner[m.addr], 17_000)
		}
		time.Sleep(time.Second)
		killed := time.Now()
		victim.stop(syscall.SIGKILL)
		probe := other.client()
		eventually(t, "its slots decided", func() bool {
			return strings.HasPrefix(probe.do("SLIDE {%s}probe 1 1 PEEK", byOwner[victim.addr][0]), "[1 ")
		})
		outage := time.Since(killed)
		time.Sleep(200 * time.Millisecond)
		answers := load.end()

		before := 0
		for _, a := range answers {
			if a.received.Before(killed) {
				before++
			}
			if a.err != nil && (ownerOf[a.key] != victim.addr || !strings.HasPrefix(a.err.Error(), "CLUSTERDOWN") && !strings.HasPrefix(a.err.Error(), "UNCERTAIN")) {
				t.Fatalf("%s, of %s: %v", a.key, ownerOf[a.key], a.err)
			}
		}
		oldest := auditOf(finalReading(other, keys, answers)).oldestBefore(killed)
		c.start(victim)
		returned := time.Now()
		c.awaitSettled()
		t.Logf("leader %v, at %d calls a second: decided again after %s, forgot nothing older than %s, settled %s after its return",
			victimLeads, before, outage, oldest, time.Since(returned))
		if outage > within || oldest > lagBound(100*time.Millisecond) || time.Since(returned) > 5*time.Second {
			t.Fail()
		}
	}
}

// fault disturbs a cluster, and returns once that is over.
type fault struct {
	name string
	// lag is how long before the fault a call can be forgotten, or negative if none may be.
	lag time.Duration
	// quiet says that no slot may move, and harmless that nodes which stay must give no error.
	quiet, harmless bool
	cause           func(c *cluster, victim *member, random *rand.Rand)
}

const usualLag = 250 * time.Millisecond

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}

var faults = []fault{
	{name: "kill", lag: usualLag, cause: func(c *cluster, victim *member, random *rand.Rand) {
		victim.stop(syscall.SIGKILL)
		time.Sleep(between(random, 0, 3*time.Second))
		c.start(victim)
	}},
	{name: "pause", lag: usualLag, cause: func(_ *cluster, victim *member, random *rand.Rand) {
		victim.pause(between(random, time.Second, 4*time.Second))
	}},
	{name: "short pause", lag: -1, harmless: true, quiet: true, cause: func(_ *cluster, victim *member, _ *rand.Rand) {
		victim.pause(500 * time.Millisecond)
	}},
	{name: "partition", lag: usualLag, cause: func(c *cluster, victim *member, random *rand.Rand) {
		defer c.network.cut(victim, c.others(victim)...)()
		time.Sleep(between(random, 2200*time.Millisecond, 4*time.Second))
		victim.client().expect("SLIDE k 1 1", "CLUSTERDOWN")
	}},
	{name: "broken link", lag: usualLag, cause: func(c *cluster, victim *member, random *rand.Rand) {
		defer c.network.cut(victim, c.others(victim)[0])()
		time.Sleep(between(random, time.Second, 3*time.Second))
	}},
	{name: "restart", lag: -1, harmless: true, cause: func(c *cluster, victim *member, _ *rand.Rand) {
		if code := victim.stop(syscall.SIGTERM); code != 0 {
			c.t.Fatalf("exit code %d", code)
		}
		c.start(victim)
	}},
	{name: "join and remove", lag: -1, harmless: true, cause: func(c *cluster, victim *member, _ *rand.Rand) {
		c.start(c.add())
		c.awaitSettled()
		plain := victim.client()
		plain.expect("CLUSTER FORGET "+plain.do("CLUSTER MYID"), "OK")
		c.members = c.others(victim)
		if victim.exitCode() != 0 {
			c.t.Fatal("the removed node failed")
		}
	}},
}

// Every fault comes once in each run of as many rounds, in a seeded order.
func TestFaultsUnderLoad(t *testing.T) {
	c, keys, random := newCluster(t, newNetwork(t)), keyNames(300), rand.New(rand.NewPCG(*chaosSeed, 1))
	var order []int
	for round := range *chaosRounds {
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		f, victim := faults[order[0]], c.members[random.IntN(len(c.members))]
		order = order[1:]
		ctx, load := startTraffic(t)
		_, victimsLoad := startTraffic(t)
		for _, m := range c.others(victim) {
			load.add(ctx, m.addr, keys, 2000)
		}
		victimsLoad.add(ctx, victim.addr, keys, 1000)
		// These calls wait for no other node, so they show how long the victim goes on deciding.
		ownerOf := owners(victim.client(), keys)
		victimsLoad.add(ctx, victim.addr, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return ownerOf[key] != victim.addr }), 2000)
		time.Sleep(200 * time.Millisecond)
		shares := strings.Count(c.logs(), "share has changed")
		began := time.Now()
		f.cause(c, victim, random)
		c.awaitSettled()
		others := load.end()
		result := auditOf(finalReading(c.members[0], keys, slices.Concat(others, victimsLoad.end())))
		summary := fmt.Sprintf("round %d, %s of %s: %d calls forgotten, the oldest from %s before; settled after %s",
			round, f.name, victim.addr, len(result.forgotten), result.oldestBefore(began), time.Since(began).Round(time.Millisecond))
		t.Log(summary)
		failed := slices.IndexFunc(others, func(a answer) bool { return a.err != nil })
		switch {
		case result.overlap > 0:
			t.Fatalf("two nodes decided for one key for %s", result.overlap)
		case len(result.forgotten) > 0 && result.oldestBefore(began) > lagBound(f.lag):
			t.Fatal("too much was forgotten")
		case f.harmless && failed >= 0:
			t.Fatalf("a call failed: %v", others[failed].err)
		case f.quiet && strings.Count(c.logs(), "share has changed") != shares:
			t.Fatal("slots moved")
		}
	}
}

func (c *cluster) logs() (all string) {
	for _, m := range c.members {
		all += m.log()
	}
	return all
}

func TestFullLoadCausesNoFailover(t *testing.T) {
	benchmark, c := need(t, "redis-benchmark"), newCluster(t, nil)
	shares := strings.Count(c.logs(), "share has changed")
	var wg sync.WaitGroup
	for _, m := range c.members {
		wg.Go(func() {
			if output, code := run(t, benchmark, "-p", port(m.addr), "-n", "400000", "-P", "16", "-r", "100000", "-q", "THROTTLE", "__rand_int__", "99", "1/h"); code != 0 {
				t.Error(output)
			}
		})
	}
	wg.Wait()
	if strings.Count(c.logs(), "share has changed") != shares {
		t.Fatal("slots moved")
	}
}

var besideRedis = flag.Bool("redis-cluster", false, "measure the failover of Redis Cluster, to compare")

func TestRedisClusterForComparison(t *testing.T) {
	if !*besideRedis {
		t.Skip("it measures Redis, not limitd; run it with -redis-cluster")
	}
	for _, nodeTimeout := range []string{"15000", "2000"} {
		t.Run(nodeTimeout, func(t *testing.T) {
			var nodes []*process
			var addrs []string
			for range 6 {
				addr := "127.0.0.1:" + freePort(t)
				p := startProcess(t, exec.Command(need(t, "redis-server"), "--bind", "127.0.0.1", "--port", port(addr), "--save", "", "--dir", t.TempDir(),
					"--cluster-enabled", "yes", "--cluster-port", freePort(t), "--cluster-node-timeout", nodeTimeout))
				p.awaitLog("Ready to accept connections")
				nodes, addrs = append(nodes, p), append(addrs, addr)
			}
			run(t, need(t, "redis-cli"), slices.Concat([]string{"--cluster", "create"}, addrs, []string{"--cluster-replicas", "1", "--cluster-yes"})...)
			for _, replica := range nodes[3:] {
				replica.awaitLog("Finished with success")
			}
			// The key b is in the first node's slots, and c in the second's.
			survivor := connect(t, redis.Options{Addr: addrs[1]})
			time.Sleep(2 * time.Second)
			killed, othersStopped := time.Now(), time.Duration(0)
			nodes[0].stop(syscall.SIGKILL)
			for moved := false; !moved; time.Sleep(10 * time.Millisecond) {
				reply := survivor.do("INCR b")
				moved = strings.HasPrefix(reply, "MOVED") && !strings.HasSuffix(reply, addrs[0])
				if strings.HasPrefix(survivor.do("INCR c"), "CLUSTERDOWN") {
					othersStopped += 10 * time.Millisecond
				}
				if time.Since(killed) > time.Minute {
					t.Fatal("there was no failover")
				}
			}
			t.Logf("decided again after %s; other slots stopped for about %s", time.Since(killed), othersStopped)
		})
	}
}
