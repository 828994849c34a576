package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// fleet is three edges.
type fleet struct {
	t       *testing.T
	edges   []*server
	clients []client
}

func startFleet(t *testing.T, upstream string, flags ...string) *fleet {
	f := &fleet{t: t}
	for range 3 {
		e := startLimitd(t, append([]string{"--upstream", upstream}, flags...)...)
		f.edges, f.clients = append(f.edges, e), append(f.clients, e.client())
	}
	f.await("edges:3")
	return f
}

// restartable is an upstream that keeps its address and its data.
type restartable struct {
	*server
	flags []string
}

func startUpstream(t *testing.T, flags ...string) *restartable {
	u := &restartable{flags: slices.Concat(flags, []string{"--listen", "127.0.0.1:" + freePort(t), "--data-dir", t.TempDir()})}
	u.server = startLimitd(t, u.flags...)
	return u
}

func (u *restartable) restart() {
	u.process = startProcess(u.t, exec.Command(limitdProgram, append(anyPorts, u.flags...)...))
	u.awaitLog("msg=ready")
}

// freeze returns once every thread has stopped.
func (u *restartable) freeze() {
	u.signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(u.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(u.t, err)
}

// await waits until each edge's INFO has those lines.
func (f *fleet) await(lines ...string) {
	f.t.Helper()
	for _, c := range f.clients {
		eventually(f.t, fmt.Sprint("an edge had ", lines), func() bool {
			info := c.do("INFO edge")
			return !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(info, "\n"+line+"\r") })
		})
	}
}

func (f *fleet) awaitSettled() {
	f.t.Helper()
	f.await("upstream_status:up", "edge_unreported:0", "edge_hot_limits:0")
}

// sum adds up a field of INFO.
func (f *fleet) sum(field string) (total int) {
	for _, c := range f.clients {
		n, err := strconv.Atoi(regexp.MustCompile(`\n` + field + `:(\d+)`).FindStringSubmatch(c.do("INFO edge"))[1])
		must(f.t, err)
		total += n
	}
	return total
}

// admits sends a call that many times, to the edges in turn, and counts those that pass.
func (f *fleet) admits(call string, times int) (passed int) {
	f.t.Helper()
	for i := range times {
		reply := f.clients[i%len(f.clients)].do("%s", call)
		passed += strings.Count(reply, "[1 ")
		if reply[0] != '[' {
			f.t.Fatalf("%s: %s", call, reply)
		}
	}
	return passed
}

// outcome is what a load got.
type outcome struct {
	calls, passed atomic.Int64
	// slow counts the calls that took over 100 ms.
	slow    atomic.Int64
	mu      sync.Mutex
	longest time.Duration
}

// load calls each edge at its rate a second, from four connections.
func (f *fleet) load(call string, rates []int, d time.Duration) *outcome {
	const connections = 4
	var callers sync.WaitGroup
	o, start := new(outcome), time.Now()
	for i, rate := range rates {
		for range connections {
			callers.Go(func() {
				for n := 1; time.Since(start) < d; n++ {
					sent := time.Now()
					reply := f.clients[i].do("%s", call)
					o.note(time.Since(sent))
					o.passed.Add(int64(strings.Count(reply, "[1 ")))
					if reply[0] != '[' {
						f.t.Errorf("%s: %s", call, reply)
						return
					}
					time.Sleep(time.Until(start.Add(time.Duration(n*connections) * time.Second / time.Duration(rate))))
				}
			})
		}
	}
	callers.Wait()
	return o
}

func (o *outcome) note(took time.Duration) {
	o.calls.Add(1)
	if took > 100*time.Millisecond {
		o.slow.Add(1)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.longest = max(o.longest, took)
}

// used reads a limit's usage.
func (c client) used(call string) int {
	c.t.Helper()
	var allowed, limit, remaining int
	reply := c.do("%s PEEK", call)
	if _, err := fmt.Sscanf(reply, "[%d %d %d", &allowed, &limit, &remaining); err != nil {
		c.t.Fatalf("%s: %s", call, reply)
	}
	return limit - remaining
}

func (c client) awaitUsed(call string, want int) {
	c.t.Helper()
	for start := time.Now(); c.used(call) != want; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 5*time.Second {
			c.t.Fatalf("%s: the upstream has counted %d, want %d", call, c.used(call), want)
		}
	}
}
