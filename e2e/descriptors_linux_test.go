package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestClientsCannotTakeTheDescriptorsOfSnapshots(t *testing.T) {
	s := startAfter(t, "ulimit -n 512", "--data-dir", t.TempDir())
	w, c := newWitness(s), &crowd{server: s, refusal: regexp.MustCompile("max number of clients")}
	defer c.leave()
	w.during(func() {
		for range 1000 {
			c.listen(c.dial(s.addr))
			c.dial(s.httpAddr)
			w.expect("SET k v", "OK")
		}
		w.expect("SAVE", "OK")
	})
	eventually(t, "a client was refused", func() bool { return c.refusedWith() != "" })
	expectAll(t, w.do("INFO persistence"), "snapshot_failures:0")
	s.awaitLog("refusing HTTP connections")
}

func TestRunningOutOfDescriptors(t *testing.T) {
	dir := t.TempDir()
	s := startLimitd(t, "--data-dir", dir, "--snapshot-interval", "20ms")
	w, pid := newWitness(s), s.cmd.Process.Pid
	var usual unix.Rlimit
	must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual))
	// Each limit lets a snapshot fail at another step.
	for _, limit := range []uint64{3, 12, 14, 16} {
		c := &crowd{server: s}
		w.during(func() {
			must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: usual.Max}, nil))
			eventually(t, "snapshots failed", func() bool {
				c.dial(s.addr)
				c.dial(s.httpAddr)
				return strings.Contains(w.do("INFO persistence"), "too many open files")
			})
			s.awaitLog("cannot accept connections")
			c.leave()
			must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil))
			eventually(t, "snapshots resumed", func() bool { return w.do("SAVE") == "OK" })
		})
		s.client().expect("PING", "PONG")
		if status, _ := s.get("/readyz"); status != 200 {
			t.Fatal("/readyz gave", status)
		}
	}
	w.expect("SAVE", "OK")
	s.stop(syscall.SIGKILL)
	startLimitd(t, "--data-dir", dir).client().expect(witnessCall+" PEEK", fmt.Sprintf("[1 %d %d ", witnessLimit, witnessLimit-w.calls))
}
