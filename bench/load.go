//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"limitd/internal/sys"
)

// load is how calls are sent. Each connection sends a pipeline, and the next once all of its
// replies have come.
type load struct {
	connections, pipeline int
	// keys is how many there are. They are picked at random, or in turn if sequential is set.
	keys       int
	sequential bool
	// A run ends after duration or calls, whichever is set and comes first.
	duration time.Duration
	calls    int
}

// measurement is the outcome of one run.
type measurement struct {
	calls int
	// unusual counts the replies with another start than the workload's first, such as denials.
	unusual                     int
	elapsed, serverCPU, loadCPU time.Duration
	// latency has the microseconds from sending a pipeline to its last reply.
	latency *hdrhistogram.Histogram
}

func (m measurement) microsPerCall(cpu time.Duration) float64 {
	return float64(cpu.Nanoseconds()) / 1000 / float64(m.calls)
}

func (m measurement) perSecond() float64 { return float64(m.calls) / m.elapsed.Seconds() }

// client is one connection of a generator.
type client struct {
	socket *sys.Socket
	// unchecked is the start of a reply.
	unchecked []byte
	awaited   int
	sentAt    time.Duration
}

// generator makes the load on one thread, with epoll and prepared bytes, so that it costs less
// than the servers that it drives.
type generator struct {
	load
	*template
	measurement
	ids      int
	clients  []client
	requests []byte
	input    []byte
	start    time.Time
	sent     int
	busy     int
	random   *rand.PCG
}

// nextID keeps ids apart from one run to the next.
var nextID uint32

const (
	maxRunTime   = 15 * time.Minute
	replyTimeout = 30 * time.Second
)

// drive puts a load on a server.
func drive(p *process, w *workload, l load) (measurement, error) {
	if w.keys > 0 {
		l.keys = w.keys
	}
	if l.duration == 0 {
		l.duration = maxRunTime
	}
	if l.calls == 0 {
		l.calls = math.MaxInt32
	}
	g := &generator{load: l, template: w.compile(), ids: w.ids, input: make([]byte, 1<<20), random: rand.NewPCG(uint64(nextID), 1)}
	g.requests, g.latency = bytes.Repeat(g.call, l.pipeline), hdrhistogram.New(1, 60e6, 3)
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return measurement{}, err
	}
	defer unix.Close(poller)
	port := p.port
	if w.wire != nil {
		port = p.httpPort
	}
	for i := range l.connections {
		fd, err := connect(port)
		if err != nil {
			return measurement{}, err
		}
		defer unix.Close(fd)
		g.clients = append(g.clients, client{socket: sys.NewSocket(uintptr(fd))})
		if err := unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(i)}); err != nil {
			return measurement{}, err
		}
	}

	serverBefore, loadBefore := cpuTime(p.pid()), cpuTime(os.Getpid())
	if err := g.run(poller); err != nil {
		return measurement{}, fmt.Errorf("%s on %s: %w", w.label, p.program, err)
	}
	g.serverCPU, g.loadCPU = cpuTime(p.pid())-serverBefore, cpuTime(os.Getpid())-loadBefore
	return g.measurement, nil
}

// connect returns a non-blocking socket that Go's own poller does not watch.
func connect(port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	return fd, errors.Join(
		unix.Connect(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte(net.IPv4(127, 0, 0, 1).To4())}),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetNonblock(fd, true))
}

func (g *generator) run(poller int) error {
	g.start = time.Now()
	for i := range g.clients {
		if err := g.send(&g.clients[i]); err != nil {
			return err
		}
	}
	for events := make([]unix.EpollEvent, 256); g.busy > 0; {
		n, err := unix.EpollWait(poller, events, int(replyTimeout.Milliseconds()))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return errors.Join(errors.New("no reply"), err)
		}
		for _, event := range events[:n] {
			if err := g.receive(&g.clients[event.Fd]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *generator) send(c *client) error {
	c.awaited, c.sentAt = min(g.pipeline, g.load.calls-g.sent), g.elapsed
	if c.awaited == 0 || g.elapsed >= g.duration {
		return nil
	}
	for i := range c.awaited {
		random := g.random.Uint64()
		key, id := random>>32*uint64(g.keys)>>32, uint64(nextID)
		if g.sequential {
			key = uint64(g.sent % g.keys)
		}
		if g.ids > 0 {
			id = uint64(uint32(random)) * uint64(g.ids) >> 32
		}
		g.fill(g.requests[i*len(g.call):], uint32(key), uint32(id))
		g.sent++
		nextID++
	}
	g.busy++
	requests := g.requests[:c.awaited*len(g.call)]
	if n, err := c.socket.Write(requests); n < len(requests) {
		return errors.Join(errors.New("a pipeline does not fit the socket's buffer"), err)
	}
	return nil
}

func (g *generator) receive(c *client) error {
	input := append(g.input[:0], c.unchecked...)
	for more := true; more; {
		var n int
		var err error
		if n, more, err = c.socket.Read(input[len(input):cap(input)]); err != nil && !errors.Is(err, sys.ErrWouldBlock) {
			return err
		}
		input = input[:len(input)+n]
	}
	if len(input) == 0 {
		return nil
	}
	for ; c.awaited > 0; c.awaited-- {
		size, kind, err := g.check(input)
		if size == 0 {
			c.unchecked = append(c.unchecked[:0], input...)
			return err
		}
		input = input[size:]
		g.measurement.calls++
		g.unusual += min(kind, 1)
	}
	if c.unchecked = c.unchecked[:0]; len(input) > 0 {
		return fmt.Errorf("a reply is too long, by %q", input[:min(len(input), 200)])
	}
	g.busy--
	g.elapsed = time.Since(g.start)
	return errors.Join(g.latency.RecordValue((g.elapsed - c.sentAt).Microseconds()), g.send(c))
}
