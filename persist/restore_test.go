package persist_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"limitd/internal/fakeclock"
)

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

const returnOne = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"

// randomCommand draws from everything that changes what is stored.
func randomCommand(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	key, id := fmt.Sprint("k", random.IntN(30)), random.IntN(1500)
	switch n := random.IntN(1000); {
	case n < 1:
		return pick("FLUSHDB", "DEL leases", "POLICY DEL api", "POLICY MODE api shadow", "RENAME leases k1")
	case n < 10:
		return pick("SELECT 0", "SELECT 0", "SELECT 15", "POLICY SET api SLIDE 5 1m AND ACQUIRE 3 20s",
			"POLICY SET api FOR "+key+" LEAK 3 0.1", "POLICY DEL api FOR "+key)
	case n < 50:
		return pick("DEL "+key, "RENAME k0 "+key)
	case n < 500:
		// Enough leases for their key to be stored as patches.
		return fmt.Sprintf("ACQUIRE leases 5000 %d ID %d AND SLIDE leases 1000 1s", 30+random.IntN(100), id)
	case n < 550:
		return fmt.Sprint("RELEASE leases ", id)
	case n < 570:
		return pick("EXPIRE "+pick("hash", "zset", "list", key)+pick(" 3", " 60", " 600"), "PERSIST "+pick("hash", "zset", "list"),
			"SET "+key+" text", "INCREX "+key+" PX 2500", "HSET "+key+" a b", "ZADD "+key+" 1.5 a", "RPUSH "+key+" a",
			fmt.Sprint("SCRIPT LOAD \"return ", id%2, "\""), "EVALSHA "+returnOne+" 0")
	case n < 800:
		// These have long entries, so they are large and are stored as patches.
		long := fmt.Sprintf("%0200d", id%200)
		return pick("HSET hash "+long+" "+key, "HSET hash "+long+" 1", "HDEL hash "+long, fmt.Sprint("ZADD zset ", id, " ", long), "ZINCRBY zset 0.5 "+long,
			"ZREMRANGEBYRANK zset 30 31", "RPUSH list "+long, "LPUSH list "+long+" "+key, "LREM list -1 "+long, "LTRIM list 1 150")
	}
	return pick("THROTTLE "+key+" 9 0.3", "SLIDE "+key+" 50 20s", "SLIDE "+key+" 50 20s BUCKETS 7", "LIMIT "+key+" api",
		"WINDOW "+key+" 90 day TZ Asia/Tokyo AND THROTTLE leases 100 1") + pick("", " COST 3", " FORCE", " REFUND", " CLEAR") +
		pick("", fmt.Sprint(" ID ", id%3))
}

// One server is saved and restarted at random, and one never is. No reply may differ.
func TestRestartsChangeNothing(t *testing.T) {
	clock, fs, random := fakeclock.New(fakeclock.Start), vfs.NewCrashableMem(), newRandom(1)
	control, n := start(t, vfs.NewMem(), clock), start(t, fs, clock)
	for batch := range uint64(150) {
		for range random.IntN(300) {
			clock.Advance(time.Duration(random.IntN(10_000)) * time.Microsecond)
			command := randomCommand(random)
			n.expect(command, control.do("%s", command).String())
		}
		n.host.Store.Tend(func() {})
		n.expect("SAVE", "OK")
		if random.IntN(5) == 0 {
			left := afterPowerLoss(fs, batch)
			n.stop()
			clock.Advance(time.Duration(random.IntN(5000)) * time.Millisecond)
			fs, n = left, start(t, left, clock)
			expectSame(t, n.describe(), control.describe())
		}
	}
}

// Each chain, script and transaction charges two keys of different shards, so their usage is equal in any state that existed.
func TestPowerLossLeavesAStateThatExisted(t *testing.T) {
	const pairs = 200
	clock, fs := fakeclock.New(fakeclock.Start), vfs.NewCrashableMem()
	n := start(t, fs, clock)
	var done atomic.Bool
	var acknowledged, saved atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	defer done.Store(true)
	for worker := range uint64(3) {
		c, random := n.connect(t), newRandom(worker)
		wg.Go(func() {
			for !done.Load() {
				switch pair := random.IntN(pairs); worker {
				case 0:
					c.do("WINDOW a%d 1e15 1d AND WINDOW b%[1]d 1e15 1d", pair)
				case 1:
					c.do(`EVAL "for _, key in ipairs(ARGV) do redis.call('WINDOW', key, 1e15, '1d') end" 0 a%d b%[1]d`, pair)
				default:
					c.do("MULTI")
					c.do("WINDOW a%d 1e15 1d", pair)
					c.do("WINDOW b%d 1e15 1d", pair)
					c.do("EXEC")
				}
				acknowledged.Add(1)
			}
		})
	}
	wg.Go(func() {
		for !done.Load() {
			if before := acknowledged.Load(); n.Save() == nil {
				saved.Store(before)
			}
		}
	})
	for crash := uint64(0); crash < 20 || saved.Load() == 0; crash++ {
		atLeast := saved.Load()
		restored := start(t, afterPowerLoss(fs, crash), clock)
		var total int64
		for i := range pairs {
			a, b := restored.do("WINDOW a%d 1e15 1d PEEK", i), restored.do("WINDOW b%d 1e15 1d PEEK", i)
			var remaining int64
			if _, err := fmt.Sscan(a.Items[2].Text, &remaining); err != nil || a.String() != b.String() {
				t.Fatalf("half of a chain: %s and %s", a, b)
			}
			total += 1e15 - remaining
		}
		restored.stop()
		if total < atLeast {
			t.Fatalf("%d calls were saved, and %d are there", atLeast, total)
		}
	}
}

func TestTimeAcrossARestart(t *testing.T) {
	for name, c := range map[string]struct {
		stepBefore, downFor time.Duration
		want                string
	}{
		"downtime counts":                  {0, 4 * time.Second, "6000"},
		"a clock set back refills nothing": {0, -time.Hour, "10000"},
		"an earlier step does not count":   {time.Hour, time.Second, "9000"},
	} {
		t.Run(name, func(t *testing.T) {
			clock, fs := fakeclock.New(fakeclock.Start), vfs.NewMem()
			n := start(t, fs, clock)
			n.do("THROTTLE k 10 1 COST 10")
			must(t, n.Save())
			clock.StepWall(c.stepBefore)
			must(t, n.Save())
			n.stop()
			start(t, fs, fakeclock.New(fakeclock.Start.Add(c.stepBefore+c.downFor))).expect("PTTL k", c.want)
		})
	}
}

func TestABackupIsOneSnapshot(t *testing.T) {
	clock, fs := fakeclock.New(fakeclock.Start), vfs.NewCrashableMem()
	n := start(t, fs, clock)
	n.do("SLIDE k 10 1m")
	want, path := n.describe(), n.do("BACKUP").Text
	n.expect("BACKUP", `"`+path)
	n.do("FLUSHALL")
	n.expect("SAVE", "OK")
	restored, err := tryStart(t, afterPowerLoss(fs, 0), path, clock, 1<<30)
	must(t, err)
	expectSame(t, restored.describe(), want)
}

var keep = flag.String("keep", "", "write a data directory of the present format, and what it holds, to this `path` in testdata")

// keptAt is a time soon after the kept directories were written.
var keptAt = fakeclock.Start.Add(time.Second)

func writeKeptDirectory(t *testing.T, path string) {
	clock, random := fakeclock.New(fakeclock.Start), newRandom(2)
	n, err := tryStart(t, vfs.Default, path, clock, 1<<30)
	must(t, err)
	for i := range 3000 {
		clock.Advance(100 * time.Microsecond)
		if command := randomCommand(random); !strings.Contains(command, "POLICY") && !strings.Contains(command, "SELECT") {
			n.do("%s", command)
		}
		if i == 2900 {
			must(t, n.Save())
		}
	}
	for _, command := range []string{
		"SELECT 15", "SET text value PX 90000", "HSET fields b 1 a 2", "ZADD members 1.5 a", "RPUSH elements a b", "LEAK k 5 0.125 ID retried", "POLICY SET api SLIDE 5 1m", "POLICY SET pro THROTTLE 9 1/h", "POLICY MODE pro off",
		"POLICY SET api FOR k USE pro", "LIMIT k api", `SCRIPT LOAD "return 1"`, "CONFIG SET mode shadow",
	} {
		n.do("%s", command)
	}
	clock.Advance(keptAt.Sub(fakeclock.Start) - 300*time.Millisecond)
	must(t, os.WriteFile(path+".txt", []byte(n.describe()), 0o644))
	n.stop()
}

// Every directory that a release wrote stays here, and must open in every later one.
func TestKeptDirectoriesOpen(t *testing.T) {
	if *keep != "" {
		writeKeptDirectory(t, *keep)
	}
	descriptions, err := filepath.Glob("testdata/*.txt")
	must(t, err)
	if len(descriptions) == 0 {
		t.Fatal("no directory is kept")
	}
	for _, description := range descriptions {
		want, err := os.ReadFile(description)
		must(t, err)
		path := t.TempDir()
		must(t, os.CopyFS(path, os.DirFS(strings.TrimSuffix(description, ".txt"))))
		n, err := tryStart(t, vfs.Default, path, fakeclock.New(keptAt), 1<<30)
		must(t, err)
		expectSame(t, n.describe(), string(want))
		n.expect("CONFIG SET mode enforce", "OK")
		n.expect("EVALSHA "+returnOne+" 0", "1")
		n.do("SELECT 15")
		n.expect("LEAK k 5 0.125 ID retried", "[1 5 4 0 8000]")
		n.stop()
	}
}

func TestAFullServerStartsAgainWithTheSameCap(t *testing.T) {
	clock, fs := fakeclock.New(fakeclock.Start), vfs.NewMem()
	for range 2 {
		n, err := tryStart(t, fs, dataDir, clock, 1<<20)
		must(t, err)
		n.do(`EVAL "for i = 1, 100 do redis.call('SET', i, string.rep('x', 20000)) end" 0`)
		n.expect("DBSIZE", "100")
		must(t, n.Save())
		n.stop()
	}
}
