package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	allFloods     = flag.Bool("floods", false, "run each flood by itself on an empty and a full server, with and without snapshots")
	containerSize = flag.Int("container", 256, "the MiB of memory that a flooded server has")
)

// crowd is the connections of a flood.
type crowd struct {
	*server
	// refusal matches the line by which the server turns the flood away.
	refusal *regexp.Regexp
	readers sync.WaitGroup

	mu      sync.Mutex
	conns   []net.Conn
	refused string
}

func (c *crowd) note(line []byte) {
	if c.refusal.Match(line) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refused = strings.TrimSpace(string(line))
	}
}

func (c *crowd) refusedWith() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refused
}

func (c *crowd) dial(address string) net.Conn {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		c.mebibytes("VmRSS") // says so if the server is dead
		c.t.Fatal(err)
	}
	must(c.t, conn.SetDeadline(time.Now().Add(2*patience)))
	c.conns = append(c.conns, conn)
	return conn
}

// listen looks for the refusal in all that comes on conn.
func (c *crowd) listen(conn net.Conn) net.Conn {
	c.readers.Go(func() {
		for r := bufio.NewReader(conn); ; {
			line, err := r.ReadSlice('\n')
			if len(line) > 0 && (line[0] == '-' || line[0] == 'H') {
				c.note(line)
			}
			if err != nil && len(line) == 0 {
				return
			}
		}
	})
	return conn
}

func (c *crowd) leave() {
	for _, conn := range c.conns {
		conn.Close()
	}
	c.readers.Wait()
}

// pour sends commands on one connection until one is refused, and then a quarter as many again.
func (c *crowd) pour(command func(i int) string) {
	out := bufio.NewWriterSize(c.listen(c.dial(c.addr)), 64<<10)
	for i, end := 0, -1; i != end; i++ {
		if _, err := out.WriteString(command(i)); err != nil {
			return
		}
		if end < 0 && c.refusedWith() != "" {
			end = i + i/4 + 1
		}
	}
}

// gather opens that many connections, and sends a text on each. A write fails once the server has closed its connection.
func (c *crowd) gather(count int, address string, text func(i int) string) {
	for i := range count * *containerSize / 256 {
		_, _ = io.WriteString(c.listen(c.dial(address)), text(i))
	}
}

// ignore opens that many connections at once that send a text and read nothing.
func (c *crowd) ignore(count int, text func(i int) string) {
	for range count {
		must(c.t, c.dial(c.addr).(*net.TCPConn).SetReadBuffer(4<<10))
	}
	for i, conn := range c.conns[len(c.conns)-count:] {
		_, _ = io.WriteString(conn, text(i))
	}
}

func frame(args ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b.String()
}

var padding = strings.Repeat("x", 8_000_000)

func always(text string) func(int) string { return func(int) string { return text } }

func numbered(format string) func(int) string {
	return func(i int) string { return fmt.Sprintf(format+"\r\n", i) }
}

func words(count int, format string, i int) (all []string) {
	for j := range count {
		all = append(all, fmt.Sprintf(format, i, j))
	}
	return all
}

// A flood asks for several times the memory that there is.
type flood struct {
	name string
	// refusal is in a reply, or else in the log or a count of errors that has risen.
	refusal string
	run     func(*crowd)
}

const (
	noMemory  = "^-OOM "
	noBuffers = "^-(OOM|ERR) .*(memory|at most|limit)"
	// largeKey has a value of 2 MB.
	largeKey = "large"
)

var floods = []flood{
	{"new keys", noMemory, func(c *crowd) { c.pour(numbered("THROTTLE new:%d 9 1/h")) }},
	{"long keys", noMemory, func(c *crowd) { c.pour(numbered("THROTTLE %0200d 9 1/h")) }},
	// While snapshots lag, there may be no memory to read the next one.
	{"large values", noMemory + "|^-ERR the memory for half-sent", func(c *crowd) {
		c.pour(func(i int) string { return frame("SET", fmt.Sprint("value:", i), padding[:1<<20]) })
	}},
	{"one growing hash", noMemory, func(c *crowd) { c.pour(numbered("HSET hash %0100d v")) }},
	{"leases", noMemory, func(c *crowd) { c.pour(numbered("ACQUIRE leases 1e9 1h ID %d")) }},
	{"ids", noMemory, func(c *crowd) { c.pour(numbered("WINDOW retried 1e9 3650d ID %d")) }},
	{"overrides", noMemory, func(c *crowd) { c.pour(numbered("POLICY SET api FOR %0500[1]d SLIDE %[1]d 1m")) }},
	{"loaded scripts", noBuffers, func(c *crowd) {
		body := strings.Repeat("n = n + #KEYS ", 2000)
		for i := range 100 {
			c.gather(1, c.addr, always(frame("EVAL", fmt.Sprint("local n = ", i, " ", body), "0")))
		}
		c.pour(func(i int) string { return frame("SCRIPT", "LOAD", fmt.Sprint("local n = ", i, " ", body)) })
	}},
	// One that there is memory to compile fails in its first line.
	{"long scripts", "^-(OOM .*compile|ERR .*nil value)", func(c *crowd) {
		c.gather(10, c.addr, func(i int) string {
			return frame("EVAL", fmt.Sprint("local n, i = nil, ", i, strings.Repeat(" n=n+n", 39_000)), "0")
		})
	}},
	{"running scripts", noBuffers, func(c *crowd) {
		c.gather(40, c.addr, always(frame("EVAL", "local t = {} for i = 1, 1e9 do t[i] = {i} end", "0")))
		c.gather(40, c.addr, always(frame("EVAL", "local function f(n) return 1 + (1 + (1 + f(n))) end f(1)", "0")))
	}},
	{"half-sent large commands", noBuffers, func(c *crowd) { c.gather(100, c.addr, always(frame("ECHO", padding)[:6<<20])) }},
	{"half-sent small commands", noBuffers, func(c *crowd) { c.gather(12_000, c.addr, always(frame("ECHO", padding[:20_000])[:16_000])) }},
	{"idle connections", noBuffers, func(c *crowd) { c.gather(15_000, c.addr, always("PING\r\n")) }},
	{"named connections", noBuffers, func(c *crowd) { c.gather(200, c.addr, always(frame("CLIENT", "SETNAME", padding[:2<<20]))) }},
	{"transactions", noBuffers, func(c *crowd) {
		c.gather(100, c.addr, always("MULTI\r\n"+strings.Repeat(frame("SET", "k", padding[:100]), 30_000)))
	}},
	{"watches", noBuffers, func(c *crowd) {
		c.gather(100, c.addr, func(i int) string { return frame(append([]string{"WATCH"}, words(20_000, "%d:%d", i)...)...) })
	}},
	{"subscriptions", noBuffers, func(c *crowd) {
		c.gather(100, c.addr, func(i int) string { return frame(append([]string{"SUBSCRIBE"}, words(20_000, "%d:%d", i)...)...) })
	}},
	{"unread messages", "closing subscribers", func(c *crowd) {
		c.ignore(40, numbered("SUBSCRIBE %d"))
		c.gather(1, c.addr, always(""))
		for i := range 4000 * *containerSize / 256 {
			_, _ = io.WriteString(c.conns[40], frame("PUBLISH", fmt.Sprint(i%40), padding[:200_000]))
		}
	}},
	// If the replies are refused before any has to wait, no client is closed.
	{"unread replies", "closing clients|^errorstat_OOM", func(c *crowd) { c.ignore(150, always(strings.Repeat("GET "+largeKey+"\r\n", 20))) }},
	{"unread small replies", "closing clients", func(c *crowd) { c.ignore(150, always(strings.Repeat("GET small\r\n", 2000))) }},
	{"huge replies", noBuffers, func(c *crowd) { c.gather(4, c.addr, always("MGET"+strings.Repeat(" "+largeKey, 120)+"\r\n")) }},
	{"idle HTTP connections", "refusing HTTP", func(c *crowd) {
		c.gather(8000, c.httpAddr, always("GET /v1/gate/api HTTP/1.1\r\nHost: limitd\r\n\r\n"))
	}},
	{"half-sent HTTP heads", "refusing HTTP", func(c *crowd) {
		c.gather(4500, c.httpAddr, always("GET /healthz HTTP/1.1\r\n"+strings.Join(words(6000, "%d%d: a\r\n", 0), "")))
	}},
	{"half-sent HTTP bodies", "refusing HTTP", func(c *crowd) {
		c.gather(4500, c.httpAddr, always("POST /v1/check HTTP/1.1\r\nHost: limitd\r\nContent-Length: 65000\r\n\r\n"+padding[:64_000]))
	}},
}

// usualFloods run without -floods, one after another on a full server with snapshots.
var usualFloods = []string{
	"new keys", "large values", "ids", "overrides", "loaded scripts", "running scripts", "half-sent large commands", "idle connections",
	"transactions", "unread replies", "huge replies", "idle HTTP connections",
}

// flooded is a server in a container, with its default cap.
type flooded struct {
	*server
	witness *witness
}

func startFlooded(t *testing.T, snapshots bool) flooded {
	var flags []string
	if snapshots {
		flags = []string{"--data-dir", t.TempDir()}
	}
	s := startContained(t, *containerSize<<20, flags...)
	s.awaitLog(fmt.Sprint("max_memory=", *containerSize<<20/4*3))
	w := newWitness(s)
	w.expect("POLICY SET api SLIDE 1 1h", "OK")
	w.expect("WINDOW retried 1e9 3650d", "[1 ")
	must(t, w.MSet(t.Context(), largeKey, padding[:2_000_000], "small", padding[:10_000]).Err())
	return flooded{s, w}
}

// withstand returns the refusal.
func (s flooded) withstand(f flood) (refusal string) {
	c := &crowd{server: s.server, refusal: regexp.MustCompile(f.refusal)}
	defer c.leave()
	errorsBefore := s.witness.do("INFO errorstats")
	s.witness.during(func() {
		f.run(c)
		eventually(s.t, "the flood of "+f.name+" was refused", func() bool {
			s.mebibytes("VmRSS")
			if !strings.HasPrefix(f.refusal, "^-") {
				for line := range strings.Lines(s.log()) {
					c.note([]byte(line))
				}
				for line := range strings.Lines(s.witness.do("INFO errorstats")) {
					if !strings.Contains(errorsBefore, line) {
						c.note([]byte(line))
					}
				}
			}
			return c.refusedWith() != ""
		})
		c.leave()
		eventually(s.t, "the flood of "+f.name+" had left", func() bool {
			s.mebibytes("VmRSS")
			return strings.Contains(s.witness.do("INFO clients"), "connected_clients:1\r")
		})
	})
	return c.refusedWith()
}

// fill brings the data to where new keys are refused. Earlier refusals come from snapshots that lag.
func (s flooded) fill() {
	for s.metric("limitd_memory_used_bytes") < 0.89*s.metric("limitd_memory_max_bytes") {
		batch := rand.Int()
		s.withstand(flood{"keys to fill it", noMemory, func(c *crowd) { c.pour(numbered(fmt.Sprint("THROTTLE ", batch, "%0800d 9 1/h"))) }})
	}
}

// recover empties the server, and returns the peak of its resident memory, and what stays of it.
func (s flooded) recover() (peak, rest int) {
	const mostAtRest = 32
	peak = s.mebibytes("VmHWM")
	for _, command := range []string{"FLUSHALL", "SCRIPT FLUSH", "POLICY DEL api"} {
		s.witness.do("%s", command)
	}
	eventually(s.t, "the memory was given back", func() bool { rest = s.mebibytes("RssAnon"); return rest <= mostAtRest })
	c := s.client()
	must(s.t, c.Set(s.t.Context(), largeKey, padding, 0).Err())
	c.expect("THROTTLE new 1 1", "[1 ")
	if status, body := s.get("/readyz"); status != 200 {
		s.t.Errorf("/readyz: %d %s", status, body)
	}
	return peak, rest
}

// The kernel ends a server that takes a third more than its cap, and so fails the test.
func TestFloodsEndInRefusals(t *testing.T) {
	if !*allFloods {
		s := startFlooded(t, true)
		s.fill()
		for _, f := range floods {
			if !slices.Contains(usualFloods, f.name) {
				continue
			}
			start := time.Now()
			refusal := s.withstand(f)
			t.Logf("%s, %.1f s, peak %d MiB: %.150s", f.name, time.Since(start).Seconds(), s.mebibytes("VmHWM"), refusal)
		}
		s.recover()
		return
	}
	for _, f := range floods {
		for _, setting := range []string{"empty", "full", "empty with snapshots", "full with snapshots"} {
			// Ids last ten seconds, in which only a fast and idle machine sends enough to fill an empty server.
			if f.name == "ids" && strings.HasPrefix(setting, "empty") {
				continue
			}
			t.Run(f.name+"/"+setting, func(t *testing.T) {
				s := startFlooded(t, strings.HasSuffix(setting, "snapshots"))
				if strings.HasPrefix(setting, "full") {
					s.fill()
				}
				refusal := s.withstand(f)
				peak, rest := s.recover()
				t.Logf("peak %d MiB, then %d MiB: %.150s", peak, rest, refusal)
			})
		}
	}
}
