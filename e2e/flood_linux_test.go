package e2e

import (
	"bufio"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	allFloods     = flag.Bool("floods", false, "run each flood against each kind of node, empty and full")
	containerSize = flag.Int("container", 256, "the MiB of memory that a flooded server has")
)

// manner is how a flood talks to a server.
type manner struct {
	// tag starts its keys.
	tag string
	// secure is nil without TLS.
	secure *tls.Config
}

// eval declares a key only to reach its owner, since scripts on one key run one at a time.
func (m manner) eval(script string) string {
	if m.tag == "" {
		return frame("EVAL", script, "0")
	}
	return frame("EVAL", script, "1", m.tag)
}

// crowd is the connections of a flood.
type crowd struct {
	*server
	manner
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

func (c *crowd) forgetRefusal() {
	c.leave()
	c.refused = ""
}

func (c *crowd) dial(address string) net.Conn {
	conn, err := net.DialTimeout("tcp", address, waitLimit)
	if err != nil {
		c.mebibytes("VmRSS") // says so if the server is dead
		c.t.Fatal(err)
	}
	must(c.t, conn.SetDeadline(time.Now().Add(2*waitLimit)))
	c.conns = append(c.conns, conn)
	if c.secure != nil {
		return tls.Client(conn, c.secure)
	}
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
	conn := c.listen(c.dial(c.addr))
	// Millions of small keys take long through a node that forwards them.
	must(c.t, conn.SetDeadline(time.Now().Add(6*waitLimit)))
	out := bufio.NewWriterSize(conn, 64<<10)
	for i, end := 0, -1; i != end; i++ {
		if _, err := out.WriteString(command(i)); err != nil {
			return
		}
		if end < 0 && c.refusedWith() != "" {
			end = i + i/4 + 1
		}
	}
}

// scaled returns the number of connections that does what count does to a plain server of 256 MiB.
func (c *crowd) scaled(count int) int {
	// Each costs the server four times as much, and takes long to open.
	if c.secure != nil {
		count = min(count, 3000)
	}
	return count * *containerSize / 256
}

// gather opens that many connections, and sends a text on each. A write fails once the server has closed its connection.
func (c *crowd) gather(count int, address string, text func(i int) string) {
	for i := range c.scaled(count) {
		_, _ = io.WriteString(c.listen(c.dial(address)), text(i))
	}
}

// ignore opens that many connections at once that send a text and read nothing.
func (c *crowd) ignore(count int, text func(i int) string) {
	var conns []net.Conn
	for range count {
		conns = append(conns, c.dial(c.addr))
		must(c.t, c.conns[len(c.conns)-1].(*net.TCPConn).SetReadBuffer(4<<10))
	}
	for i, conn := range conns {
		_, _ = io.WriteString(conn, text(i))
	}
}

// rush opens that many connections, and then sends a text on all at once.
func (c *crowd) rush(count int, text string) {
	var writers sync.WaitGroup
	start := make(chan struct{})
	for range c.scaled(count) {
		conn := c.listen(c.dial(c.addr))
		writers.Go(func() {
			<-start
			_, _ = io.WriteString(conn, text)
		})
	}
	close(start)
	writers.Wait()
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

// dataFloods leave a server full.
var dataFloods = []flood{
	{"new keys", noMemory, func(c *crowd) { c.pour(numbered("THROTTLE " + c.tag + "new:%d 9 1/h")) }},
	{"long keys", noMemory, func(c *crowd) { c.pour(numbered("THROTTLE " + c.tag + "%0200d 9 1/h")) }},
	// In a cluster, each tag fills one owner, whatever its replica holds already.
	{"keys under one tag after another", noMemory, func(c *crowd) {
		for tag := range 12 {
			c.forgetRefusal()
			c.pour(numbered(fmt.Sprint("THROTTLE {", tag, "}%0800d 9 1/h")))
		}
	}},
	// While snapshots lag, there may be no memory to read the next one.
	{"large values", noMemory + "|^-ERR the memory for half-sent", func(c *crowd) {
		c.pour(func(i int) string { return frame("SET", fmt.Sprint(c.tag, "value:", i), padding[:1<<20]) })
	}},
	{"one growing hash", noMemory, func(c *crowd) { c.pour(numbered("HSET " + c.tag + "hash %0100d v")) }},
	{"leases", noMemory, func(c *crowd) { c.pour(numbered("ACQUIRE " + c.tag + "leases 1e9 1h ID %d")) }},
	{"ids", noMemory, func(c *crowd) { c.pour(numbered("WINDOW " + c.tag + "retried 1e9 3650d ID %d")) }},
	{"overrides", noMemory, func(c *crowd) { c.pour(numbered("POLICY SET api FOR %0500[1]d SLIDE %[1]d 1m")) }},
}

var clientFloods = []flood{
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
			return c.eval(fmt.Sprint("local n, i = nil, ", i, strings.Repeat(" n=n+n", 39_000)))
		})
	}},
	{"running scripts", noBuffers, func(c *crowd) {
		c.gather(40, c.addr, always(c.eval("local t = {} for i = 1, 1e9 do t[i] = {i} end")))
		c.gather(40, c.addr, always(c.eval("local function f(n) return 1 + (1 + (1 + f(n))) end f(1)")))
	}},
	{"half-sent large commands", noBuffers, func(c *crowd) { c.gather(100, c.addr, always(frame("ECHO", padding)[:6<<20])) }},
	{"half-sent small commands", noBuffers, func(c *crowd) { c.gather(12_000, c.addr, always(frame("ECHO", padding[:20_000])[:16_000])) }},
	{"idle connections", noBuffers, func(c *crowd) { c.gather(15_000, c.addr, always("PING\r\n")) }},
	{"busy connections", noBuffers, func(c *crowd) { c.rush(10_000, strings.Repeat(frame("EXISTS", c.tag+padding[:1000]), 40)) }},
	{"whole large commands", noBuffers, func(c *crowd) { c.rush(100, strings.Repeat(frame("EXISTS", c.tag+padding[:4_000_000]), 3)) }},
	{"whole transactions", noBuffers, func(c *crowd) {
		c.rush(40, "MULTI\r\n"+strings.Repeat(frame("EXISTS", c.tag+padding[:10_000]), 2000)+"EXEC\r\n")
	}},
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
		publisher := c.listen(c.dial(c.addr))
		for i := range 4000 * *containerSize / 256 {
			_, _ = io.WriteString(publisher, frame("PUBLISH", fmt.Sprint(i%40), padding[:200_000]))
		}
	}},
	// If the replies are refused before any has to wait, no client is closed.
	{"unread replies", "closing clients|^errorstat_OOM", func(c *crowd) { c.ignore(150, always(strings.Repeat("GET "+c.tag+largeKey+"\r\n", 20))) }},
	{"unread small replies", "closing clients", func(c *crowd) { c.ignore(150, always(strings.Repeat("GET "+c.tag+"small\r\n", 2000))) }},
	{"huge replies", noBuffers, func(c *crowd) {
		// In a cluster, a key in another slot has each read by itself.
		for _, last := range []string{"\r\n", " other\r\n"} {
			c.gather(4, c.addr, always("MGET"+strings.Repeat(" "+c.tag+largeKey, 120)+last))
		}
	}},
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

// runFloods sends floods in turn to the same nodes.
func runFloods(t *testing.T, start func(*testing.T) *flooded, full bool, floods []flood) {
	s := startFlooded(t, start)
	if full {
		s.fill()
	}
	for _, f := range floods {
		start := time.Now()
		refusal := s.withstand(f)
		t.Logf("%s, %.1f s, peak %d MiB: %.150s", f.name, time.Since(start).Seconds(), s.peak(), refusal)
	}
	t.Logf("%d MiB stay", s.recover())
}

// The kernel ends a server that takes a third more than its cap, and so fails the test.
func TestFloodsEndInRefusals(t *testing.T) {
	floods := slices.Concat(dataFloods, clientFloods)
	if !*allFloods {
		runFloods(t, withSnapshots, true, slices.DeleteFunc(floods, func(f flood) bool { return !slices.Contains(usualFloods, f.name) }))
		return
	}
	for _, kind := range nodeKinds {
		run := func(level string, floods ...flood) {
			t.Run(kind.name+"/"+level+"/"+floods[0].name, func(t *testing.T) { runFloods(t, kind.start, level == "full", floods) })
		}
		for _, f := range dataFloods {
			// Ids last ten seconds, in which only a fast and idle machine sends enough to fill an empty server.
			if f.name != "ids" {
				run("empty", f)
			}
		}
		for some := range slices.Chunk(clientFloods, kind.inTurn) {
			run("empty", some...)
		}
		for some := range slices.Chunk(floods, kind.inTurn) {
			run("full", some...)
		}
	}
}
