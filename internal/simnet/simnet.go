// Package simnet is a network in memory for tests, which can be slow, silent or cut. Under Simulate it takes no real time.
package simnet

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Path is the way to one server. Its zero value has no delay and refuses connections.
type Path struct {
	mu    sync.Mutex
	serve func(net.Conn)
	delay time.Duration
	// held has, for each direction, what ends its silence, or nil.
	held  [2]chan struct{}
	conns []net.Conn
	cut   chan struct{}
}

// Direction is a way that bytes go.
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

// Listen has serve run for each new connection, which is then closed.
func (p *Path) Listen(serve func(net.Conn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serve = serve
	if p.cut == nil {
		p.cut = make(chan struct{})
	}
}

// SetDelay sets the time that bytes take each way.
func (p *Path) SetDelay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Hold keeps all bytes in those directions back until Resume.
func (p *Path) Hold(directions ...Direction) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range directions {
		if p.held[d] == nil {
			p.held[d] = make(chan struct{})
		}
	}
}

// Resume delivers what was held.
func (p *Path) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for d, held := range p.held {
		p.held[d] = nil
		if held != nil {
			close(held)
		}
	}
}

// Cut ends every connection, drops what is on its way, and refuses new ones until Listen.
func (p *Path) Cut() {
	p.mu.Lock()
	for _, conn := range p.conns {
		conn.Close()
	}
	if p.cut != nil {
		close(p.cut)
	}
	p.conns, p.serve, p.cut = nil, nil, nil
	p.mu.Unlock()
	p.Resume()
}

// Dial connects to the server.
func (p *Path) Dial() (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.serve == nil {
		return nil, errors.New("connection refused")
	}
	client, near := net.Pipe()
	far, server := net.Pipe()
	p.conns = append(p.conns, near, far)
	go p.carry(near, far, ToServer, p.cut)
	go p.carry(far, near, ToClient, p.cut)
	go func(serve func(net.Conn)) {
		defer server.Close()
		serve(server)
	}(p.serve)
	return client, nil
}

type packet struct {
	bytes []byte
	due   time.Time
}

func (p *Path) state(d Direction) (delay time.Duration, held chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delay, p.held[d]
}

func (p *Path) carry(from io.Reader, to io.WriteCloser, d Direction, cut chan struct{}) {
	underWay := make(chan packet, 1<<10)
	defer close(underWay)
	go func() {
		defer to.Close()
		for packet := range underWay {
			select {
			case <-time.After(time.Until(packet.due)):
			case <-cut:
			}
			if _, held := p.state(d); held != nil {
				<-held
			}
			_, _ = to.Write(packet.bytes) // what is sent to a closed end is lost
		}
	}()
	for buf := make([]byte, 16<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		delay, _ := p.state(d)
		underWay <- packet{append([]byte(nil), buf[:n]...), time.Now().Add(delay)}
	}
}
