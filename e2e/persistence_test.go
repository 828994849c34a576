package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var kills = flag.Int("kills", 3, "how many times to kill the server under load")

const (
	busyKeys = 100_000
	// unlimited is a limit that is never reached, so that usage counts the calls.
	unlimited = 1_000_000_000
)

// acknowledgement is the usage that a reply showed for a pair of keys.
type acknowledgement struct {
	at   time.Time
	pair int
	used int64
}

// callPairs sends one pipeline of chains that each name two keys, and returns what each has used.
func callPairs(c client, pairs []int) (used []int64, err error) {
	pipeline := c.Pipeline()
	for _, pair := range pairs {
		args := []any{"WINDOW", fmt.Sprint("a", pair), unlimited, "3650d", "AND", "WINDOW", fmt.Sprint("b", pair), unlimited, "3650d"}
		pipeline.Do(c.t.Context(), args...)
	}
	replies, err := pipeline.Exec(c.t.Context())
	for _, reply := range replies {
		if fields, err := reply.(*redis.Cmd).Int64Slice(); err == nil {
			used = append(used, unlimited-fields[2])
		}
	}
	return used, err
}

// loadUntilItEnds keeps all keys busy until the server is gone.
func loadUntilItEnds(s *server, seed uint64) (wait func() []acknowledgement) {
	var wg sync.WaitGroup
	var mu sync.Mutex
	var all []acknowledgement
	for worker := range uint64(4) {
		c, random := s.client(), rand.New(rand.NewPCG(seed, worker))
		wg.Go(func() {
			defer c.Close()
			for start, pairs := time.Now(), make([]int, 200); time.Since(start) < waitLimit; {
				for i := range pairs {
					pairs[i] = random.IntN(busyKeys / 2)
				}
				used, err := callPairs(c, pairs)
				mu.Lock()
				for i, n := range used {
					all = append(all, acknowledgement{time.Now(), pairs[i], n})
				}
				mu.Unlock()
				if err != nil {
					return
				}
			}
		})
	}
	return func() []acknowledgement {
		wg.Wait()
		return all
	}
}

// restoredUsage reads every key, and checks that no chain is half there.
func restoredUsage(s *server) []int64 {
	c := s.client()
	defer c.Close()
	pipeline := c.Pipeline()
	for pair := range busyKeys / 2 {
		for _, half := range []string{"a", "b"} {
			pipeline.Do(s.t.Context(), "WINDOW", fmt.Sprint(half, pair), unlimited, "3650d", "PEEK")
		}
	}
	replies, err := pipeline.Exec(s.t.Context())
	must(s.t, err)
	used := make([]int64, busyKeys/2)
	for i, reply := range replies {
		fields, _ := reply.(*redis.Cmd).Int64Slice()
		if i%2 == 1 && used[i/2] != unlimited-fields[2] {
			s.t.Fatalf("pair %d has used %d and %d", i/2, used[i/2], unlimited-fields[2])
		}
		used[i/2] = unlimited - fields[2]
	}
	return used
}

func TestAKillLosesAtMostASecond(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	s := startLimitd(t, "--data-dir", dir)
	var oldestLoss time.Duration
	calls := 0
	for run := range uint64(*kills) {
		wait := loadUntilItEnds(s, run)
		time.Sleep(time.Second + time.Duration(random.Int64N(int64(time.Second))))
		killed := time.Now()
		s.stop(syscall.SIGKILL)
		acknowledged := wait()
		s = startLimitd(t, "--data-dir", dir)
		used := restoredUsage(s)
		for _, a := range acknowledged {
			if used[a.pair] < a.used {
				oldestLoss = max(oldestLoss, killed.Sub(a.at))
			}
		}
		calls += len(acknowledged)
		if oldestLoss > time.Second || len(acknowledged) == 0 {
			t.Fatalf("run %d of %d calls lost one that was %s old", run, len(acknowledged), oldestLoss)
		}
	}
	t.Logf("%d kills under %d calls: the oldest that was lost was %s old", *kills, calls, oldestLoss)
}

func TestACleanStopLosesNothing(t *testing.T) {
	flags := []string{"--data-dir", t.TempDir(), "--snapshot-interval", "1h"}
	s := startLimitd(t, flags...)
	wait, c := loadUntilItEnds(s, 1), s.client()
	eventually(t, "the load began", func() bool { return len(c.do("DBSIZE")) >= 5 })
	if code := s.stop(syscall.SIGTERM); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	acknowledged := wait()
	used := restoredUsage(startLimitd(t, flags...))
	for _, a := range acknowledged {
		if used[a.pair] < a.used {
			t.Fatalf("pair %d had used %d, and has %d", a.pair, a.used, used[a.pair])
		}
	}
}

func TestPoliciesAndScriptsAreOnDiskBeforeTheirOK(t *testing.T) {
	flags := []string{"--data-dir", t.TempDir(), "--snapshot-interval", "1h"}
	s := startLimitd(t, flags...)
	expectRefusal(t, "another process is using it", flags...)
	for _, step := range [][3]string{
		{"POLICY SET api SLIDE 7 1m", "LIMIT k api PEEK", "[1 7 "},
		{"POLICY SET api FOR k SLIDE 0 1m", "LIMIT k api PEEK", "[0 0 "},
		{"POLICY MODE api shadow", "LIMIT k api PEEK", "[1 0 "},
		{"POLICY DEL api", "LIMIT k api", "ERR unknown policy"},
		{"SCRIPT LOAD return(7)", "EVALSHA bc70ae583496ef68242126e5f723b4224435af02 0", "7"},
		{"CONFIG SET mode off", "SLIDE k 0 1", "[1 0 "},
	} {
		s.client().do("%s", step[0])
		s.stop(syscall.SIGKILL)
		s = startLimitd(t, flags...)
		s.client().expect(step[1], step[2])
	}
}

func TestClientsWaitWhileItLoads(t *testing.T) {
	benchmark, dir := need(t, "redis-benchmark"), t.TempDir()
	s := startLimitd(t, "--data-dir", dir)
	run(t, benchmark, "-p", port(s.addr), "-n", "1500000", "-P", "100", "-r", "1000000000", "-q", "SLIDE", "__rand_int__", "1", "1h")
	keys, c := s.client().do("DBSIZE"), s.client()
	s.stop(syscall.SIGTERM)

	s.process = startProcess(t, exec.Command(limitdProgram, "--data-dir", dir, "--listen", s.addr, "--http", s.httpAddr))
	s.awaitLog("msg=loading")
	c.expect("SLIDE k 1 1", "LOADING")
	if status, _ := s.get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz gave %d", status)
	}
	expectAll(t, c.do("INFO persistence"), "loading:1")
	s.awaitLog("msg=ready")
	c.expect("DBSIZE", keys)
}

func TestBackupAndRestore(t *testing.T) {
	s := startLimitd(t, "--data-dir", t.TempDir())
	wait, c := loadUntilItEnds(s, 1), s.client()
	c.expect("SLIDE spent 1 1h", "[1 ")
	backup, elsewhere := c.do("BACKUP"), filepath.Join(t.TempDir(), "restored")
	c.expect("DEL spent", "1")
	if output, code := run(t, "cp", "-R", backup, elsewhere); code != 0 {
		t.Fatal(output)
	}
	s.stop(syscall.SIGKILL)
	wait()
	restored := startLimitd(t, "--data-dir", elsewhere)
	restored.client().expect("SLIDE spent 1 1h", "[0 ")
	restoredUsage(restored)
}

func (s *server) metric(name string) float64 {
	_, text := s.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(text)
	if match == nil {
		s.t.Fatalf("no metric %s", name)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	must(s.t, err)
	return value
}

func TestAFullDisk(t *testing.T) {
	disk := t.TempDir()
	missing(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk).Run())
	t.Cleanup(func() { must(t, exec.Command("umount", disk).Run()) })
	filler, flags := filepath.Join(disk, "filler"), []string{"--data-dir", filepath.Join(disk, "data"), "--snapshot-interval", "50ms"}
	fill := func() {
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); err == nil {
			t.Fatal("the disk did not fill")
		}
	}
	s := startLimitd(t, flags...)
	c := s.client()
	c.expect("SLIDE before 1 1h", "[1 ")
	c.expect("SAVE", "OK")

	fill()
	c.expect("SLIDE during 1 1h", "[1 ")
	s.awaitLog(`level=ERROR msg="snapshots are failing.*no space left`)
	eventually(t, "it tried again", func() bool { return s.metric("limitd_snapshot_failures_total") >= 2 })
	expectAll(t, c.do("INFO persistence"), "rdb_last_bgsave_status:err")
	c.expect("SLIDE during 1 1h", "[0 ")
	if s.metric("limitd_snapshot_failing") != 1 || s.metric("limitd_snapshot_exposure_seconds") < 0.9 {
		t.Error("the metrics do not show the failure")
	}
	must(t, os.Remove(filler))
	s.awaitLog("snapshots work again")

	fill()
	c.expect("SLIDE lost 1 1h", "[1 ")
	if code := s.stop(syscall.SIGTERM); code == 0 || !strings.Contains(s.log(), "the last snapshot failed") {
		t.Errorf("exit code %d", code)
	}
	c = startLimitd(t, flags...).client()
	c.expect("EXISTS before during", "2")
	c.expect("EXISTS lost", "0")
}

func TestWithoutADataDirNothingTouchesTheDisk(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command(limitdProgram, anyPorts...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	p := startProcess(t, cmd)
	c := connect(t, redis.Options{Addr: p.awaitLog(`resp=(\S+)`)[1]})
	c.expect("POLICY SET api SLIDE 1 1h", "OK")
	c.expect("SAVE", "ERR limitd keeps nothing on disk")
	p.stop(syscall.SIGTERM)
	if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
		t.Fatal(files, err)
	}
}
