package simnet

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// Network joins named hosts by connections that behave as TCP's do: bytes arrive whole and in order, or the connection breaks.
//
// A delay is a hash of the seed, the connection and the time, and not a draw from a shared generator. So it does not depend on
// the order in which the goroutines of one instant happen to run.
type Network struct {
	seed     uint64
	maxDelay time.Duration

	// mu guards the network and all of its connections. Nobody waits while holding it.
	mu        sync.Mutex
	listeners map[address]*listener
	links     map[[2]string]*link
}

// link is the way from one host to another.
type link struct {
	holds   int
	streams map[*stream]bool
	// dials counts the connections that were opened at the instant lastDial.
	dials    int
	lastDial time.Time
}

// NewNetwork returns a network in which bytes take up to maxDelay to arrive. If that is 0, no time passes at all.
func NewNetwork(seed uint64, maxDelay time.Duration) *Network {
	return &Network{seed: seed, maxDelay: maxDelay, listeners: map[address]*listener{}, links: map[[2]string]*link{}}
}

func (n *Network) link(from, to string) *link {
	name := [2]string{from, to}
	if n.links[name] == nil {
		n.links[name] = &link{streams: map[*stream]bool{}}
	}
	return n.links[name]
}

// Hold stops all traffic from one host to another, in that direction alone, as a partition does. After release, what was held
// arrives late. Holds may overlap.
func (n *Network) Hold(from, to string) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.link(from, to)
	l.holds++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		l.holds--
		for s := range l.streams {
			s.postpone()
		}
	}
}

// Reset breaks every connection between two hosts. The bytes that are on their way, or held, are lost.
func (n *Network) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range []*link{n.link(a, b), n.link(b, a)} {
		for s := range l.streams {
			s.reset()
		}
	}
}

// Process is one run of a program on a host. It owns the listeners and connections that it has opened.
type Process struct {
	network *Network
	host    string
	killed  bool
	conns   map[*conn]bool
}

// NewProcess starts a process on a host.
func (n *Network) NewProcess(host string) *Process {
	return &Process{network: n, host: host, conns: map[*conn]bool{}}
}

// Kill closes all that the process has open, and lets it open nothing more. What it has written still arrives.
func (p *Process) Kill() {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.killed = true
	for c := range p.conns {
		c.close()
	}
	for _, l := range p.network.listeners {
		if l.process == p {
			l.close()
		}
	}
}

// address is a host and a port, as in "a:6379".
type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

func (p *Process) address(port int) address {
	return address(net.JoinHostPort(p.host, strconv.Itoa(port)))
}

// Dial opens a connection, which takes a round trip.
func (p *Process) Dial(ctx context.Context, to string) (net.Conn, error) {
	client, server, err := p.newPair(address(to))
	if err == nil {
		err = p.handshake(ctx, client, server)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: address(to), Err: err}
	}
	return client, nil
}

// newPair returns the two ends of a new connection. The server's end belongs to no process yet.
func (p *Process) newPair(to address) (client, server *conn, err error) {
	const clientPort = 50_000
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	host, _, err := net.SplitHostPort(string(to))
	if err != nil {
		return nil, nil, err
	}
	if p.killed {
		return nil, nil, net.ErrClosed
	}
	out := n.link(p.host, host)
	if now := time.Now(); !now.Equal(out.lastDial) {
		out.lastDial = now
		out.dials = 0
	}
	out.dials++
	id := xxh3.HashStringSeed(fmt.Sprint(p.host, to, out.lastDial.UnixNano(), out.dials), n.seed)
	requests := newStream(n, out, id)
	replies := newStream(n, n.link(host, p.host), ^id)
	client = &conn{network: n, in: replies, out: requests, local: p.address(clientPort), remote: to}
	server = &conn{network: n, in: requests, out: replies, local: to, remote: client.local}
	if n.maxDelay > 0 {
		client.writeTime = time.Duration(1 + id%1000)
	}
	p.adopt(client)
	return client, server, nil
}

func (p *Process) adopt(c *conn) {
	c.process = p
	p.conns[c] = true
}

// handshake sends a byte each way. The dialling goroutine does the work of both ends.
func (p *Process) handshake(ctx context.Context, client, server *conn) error {
	abandon := func() {
		client.Close()
		server.Close()
	}
	stopWatching := context.AfterFunc(ctx, abandon)
	err := sendByte(client, server)
	if err == nil {
		err = sendByte(server, client)
	}
	if !stopWatching() {
		return ctx.Err()
	}
	if err == nil {
		err = p.network.offer(server)
	}
	if err != nil {
		abandon()
	}
	return err
}

func sendByte(from, to *conn) error {
	one := []byte{0}
	if _, err := from.Write(one); err != nil {
		return err
	}
	_, err := to.Read(one)
	return err
}

// offer hands the server's end of a connection to the listener at its address.
func (n *Network) offer(server *conn) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[server.local]
	if l == nil || len(l.backlog) == cap(l.backlog) {
		return syscall.ECONNREFUSED
	}
	l.process.adopt(server)
	l.backlog <- server
	return nil
}

type listener struct {
	process *Process
	address address
	backlog chan *conn
}

// Listen opens a port. It panics if the port is taken.
func (p *Process) Listen(port int) net.Listener {
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{process: p, address: p.address(port), backlog: make(chan *conn, 256)}
	if n.listeners[l.address] != nil {
		panic("simnet: something listens on " + l.address + " already")
	}
	n.listeners[l.address] = l
	return l
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	c, open := <-l.backlog
	if !open {
		return nil, net.ErrClosed
	}
	return c, nil
}

func (l *listener) Close() error {
	l.process.network.mu.Lock()
	defer l.process.network.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	listeners := l.process.network.listeners
	if listeners[l.address] != l {
		return
	}
	delete(listeners, l.address)
	close(l.backlog)
	for c := range l.backlog {
		c.close()
	}
}
