//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

// load is how calls are sent. Each connection sends a pipeline, and the next once all of its
// replies have come.
type load struct {
	connections, pipeline int
	// keys is how many there are. They are picked at random, unless one of the next three is set.
	keys int
	// sequential takes them in turn, zipf takes the nth 1/n times as often as the first, and fresh takes none twice.
	sequential, zipf, fresh bool
	// A run ends after duration or calls, whichever is set and comes first.
	duration time.Duration
	calls    int
	// rate, if set, is the calls a second. Pipelines then fall due at even times, however slow the replies. Each takes
	// the connection that has been free longest, and its latency counts from when it was due.
	rate float64
	// resp3 starts each connection with HELLO 3.
	resp3 bool
	// reconnect has each pipeline open a connection of its own.
	reconnect bool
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

func (m measurement) percentUnusual() float64 { return 100 * float64(m.unusual) / float64(m.calls) }

// generator makes the load on one thread, with epoll and prepared bytes, so that it costs less
// than the servers that it drives.
type generator struct {
	load
	*template
	measurement
	server       *process
	port, poller int
	// clients has those that send, and then those that listen. free is the places of those that wait to be due.
	clients []*client
	free    []int
	// unheard is the bytes of messages that listeners are still to get.
	unheard  int
	ids      int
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
	replyTimeout = 20 * time.Second
	// firstFreshKey is above all other keys.
	firstFreshKey = 1 << 31
)

var errNoReply = errors.New("no reply")

// drive puts a load on a server.
func drive(p *process, w *workload, l load) (measurement, error) {
	g, err := connect(p, w, l)
	if err != nil {
		return measurement{}, err
	}
	defer g.close()
	return g.measure(w, l)
}

// connect returns a generator with the connections for w, which the caller must close.
func connect(p *process, w *workload, l load) (_ *generator, err error) {
	g := &generator{server: p, port: p.port, input: make([]byte, 0, 1<<20)}
	if g.poller, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, err
	}
	// A first call shows that the server has set the connection up.
	greeting := &ping
	if w.wire != nil {
		g.port, greeting = p.httpPort, nil
	} else if l.resp3 {
		greeting = &workload{call: "HELLO 3", replies: []string{"%"}}
	}
	for i := 0; i < l.connections+w.listeners && err == nil; i++ {
		if i == l.connections {
			greeting = &workload{call: "SUBSCRIBE " + channel, replies: []string{"*3 "}}
		}
		g.clients = append(g.clients, nil)
		err = g.open(i)
		if err == nil && greeting != nil {
			err = g.greet(g.clients[i], greeting.compile())
		}
	}
	if err != nil {
		g.close()
		return nil, fmt.Errorf("connecting to %s: %w", p.program, err)
	}
	return g, nil
}

// open puts a new connection in that place.
func (g *generator) open(place int) (err error) {
	if old := g.clients[place]; old != nil {
		old.close()
	}
	if g.clients[place], err = dial(g.port, g.server.secure); err != nil {
		return err
	}
	return watch(g.poller, g.clients[place].fd, place)
}

func (g *generator) greet(c *client, t *template) error {
	input, err := g.input[:0], c.write(t.call)
	c.blocking = true
	for size := 0; size == 0 && err == nil; {
		var n int
		if n, err = c.read(input[len(input):cap(input)]); err == nil {
			input = input[:len(input)+n]
			size, _, err = t.check(input, &c.scan)
		}
	}
	c.blocking = false
	return err
}

func (g *generator) close() {
	for _, c := range g.clients {
		if c != nil {
			c.close()
		}
	}
	unix.Close(g.poller)
}

// measure makes one run.
func (g *generator) measure(w *workload, l load) (measurement, error) {
	l.keys, l.duration, l.calls = cmp.Or(w.keys, l.keys), cmp.Or(l.duration, maxRunTime), cmp.Or(l.calls, math.MaxInt32)
	g.load, g.template, g.ids, g.random = l, w.compile(), w.ids, rand.NewPCG(uint64(nextID), 1)
	g.requests, g.sent, g.free = bytes.Repeat(g.call, l.pipeline), 0, nil
	g.measurement = measurement{latency: hdrhistogram.New(1, 60e6, 3)}

	serverBefore, loadBefore := g.server.cpuTime(), cpuTime(os.Getpid())
	if err := g.run(); err != nil {
		return measurement{}, fmt.Errorf("%s on %s: %w", w.label, g.server.program, err)
	}
	g.serverCPU, g.loadCPU = g.server.cpuTime()-serverBefore, cpuTime(os.Getpid())-loadBefore
	return g.measurement, nil
}

func (g *generator) run() error {
	g.start = time.Now()
	for place := range g.connections {
		if err := g.release(place); err != nil {
			return err
		}
	}
	for events := make([]unix.EpollEvent, 256); ; {
		timeout := replyTimeout
		if g.rate > 0 && len(g.free) > 0 && g.due() < g.duration {
			// No timer is fine enough, so the thread spins.
			timeout = 0
			if g.due() <= time.Since(g.start) {
				if err := g.send(g.free[0], g.due()); err != nil {
					return err
				}
				g.free = g.free[1:]
			}
		} else if g.busy == 0 && g.unheard <= 0 {
			return nil
		}
		n, err := unix.EpollWait(g.poller, events, int(timeout.Milliseconds()))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 && timeout > 0 {
			return errors.Join(errNoReply, err)
		}
		for _, event := range events[:n] {
			if err := g.receive(int(event.Fd)); err != nil {
				return err
			}
		}
	}
}

// due returns the time for the next pipeline at a fixed rate.
func (g *generator) due() time.Duration {
	return time.Duration(float64(g.sent) / g.rate * float64(time.Second))
}

// release gives a connection that awaits nothing its next pipeline, now or when that is due.
func (g *generator) release(place int) error {
	if g.rate > 0 {
		g.free = append(g.free, place)
	} else if g.elapsed < g.duration && g.sent < g.load.calls {
		return g.send(place, g.elapsed)
	}
	return nil
}

func (g *generator) pickKey(random uint32) uint32 {
	switch {
	case g.sequential:
		return uint32(g.sent % g.keys)
	case g.zipf:
		return uint32(math.Pow(float64(g.keys+1), float64(random)/(1<<32))) - 1
	case g.fresh:
		return firstFreshKey | nextID
	}
	return uint32(uint64(random) * uint64(g.keys) >> 32)
}

func (g *generator) send(place int, at time.Duration) error {
	if g.reconnect {
		if err := g.open(place); err != nil {
			return err
		}
	}
	c := g.clients[place]
	c.awaited, c.sentAt = min(g.pipeline, g.load.calls-g.sent), at
	for i := range c.awaited {
		random, id := g.random.Uint64(), uint64(nextID)
		if g.ids > 0 {
			id = inDecimal(uint64(uint32(random)) * uint64(g.ids) >> 32)
		}
		g.fill(g.requests[i*len(g.call):], g.pickKey(uint32(random>>32)), uint32(id))
		g.sent++
		nextID++
	}
	g.busy++
	g.unheard += c.awaited * g.messageSize * (len(g.clients) - g.connections)
	return c.write(g.requests[:c.awaited*len(g.call)])
}

// readAll returns what c has not checked yet, with all that has come since.
func (g *generator) readAll(c *client) (input []byte, err error) {
	input = c.unchecked
	if len(input) == 0 {
		input = g.input
	}
	c.more = true
	for n := 1; n > 0 && err == nil; input = input[:len(input)+n] {
		input = slices.Grow(input, 4<<10)
		n, err = c.read(input[len(input):cap(input)])
	}
	return input, err
}

func (g *generator) receive(place int) error {
	c := g.clients[place]
	input, err := g.readAll(c)
	if len(input) == 0 || err != nil {
		return err
	}
	if place >= g.connections {
		g.unheard -= len(input)
		return nil
	}
	for inPlace := len(c.unchecked) > 0; c.awaited > 0; c.awaited, inPlace = c.awaited-1, false {
		size, kind, err := g.check(input, &c.scan)
		if size == 0 {
			if !inPlace {
				input = append(c.unchecked[:0], input...)
			}
			c.unchecked = input
			return err
		}
		input = input[size:]
		g.measurement.calls++
		g.unusual += min(kind, 1)
	}
	c.unchecked = c.unchecked[:0]
	if len(input) > 0 {
		return fmt.Errorf("a reply is too long, by %q", input[:min(len(input), 200)])
	}
	g.busy--
	g.elapsed = time.Since(g.start)
	return errors.Join(g.latency.RecordValue((g.elapsed - c.sentAt).Microseconds()), g.release(place))
}
