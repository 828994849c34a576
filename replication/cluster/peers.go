package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"limitd/replication/link"
)

// What a connection between nodes is for.
const (
	forRaft byte = iota + 1
	forCalls
	forStream
)

const (
	dialTimeout = 500 * time.Millisecond
	// redialDelay is how long a failed dial answers for the next ones.
	redialDelay = 100 * time.Millisecond
	// callTimeout bounds a call between nodes. A script can take a second of it.
	callTimeout = 5 * time.Second
	// maxConnections bounds the calls under way to one peer.
	maxConnections = 128
)

// errNotSent is wrapped by the error of a call that is sure not to have run.
var errNotSent = errors.New("the node cannot be reached")

// peer is the connections for calls to one address.
type peer struct {
	turns     chan struct{}
	published outgoing

	mu sync.Mutex
	// conns has true for those that are idle.
	conns    map[*link.Conn]bool
	idle     []*link.Conn
	failure  error
	failedAt time.Time
}

type peers struct {
	mu        sync.Mutex
	byAddress map[string]*peer
}

func (all *peers) at(address string) *peer {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byAddress == nil {
		all.byAddress = map[string]*peer{}
	}
	if all.byAddress[address] == nil {
		all.byAddress[address] = &peer{turns: make(chan struct{}, maxConnections), conns: map[*link.Conn]bool{}}
	}
	return all.byAddress[address]
}

func (all *peers) hangUp() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range all.byAddress {
		p.hangUp(true)
	}
}

// hangUp closes the connections, which ends the calls on them.
func (p *peer) hangUp(busyToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn, idle := range p.conns {
		if idle || busyToo {
			conn.Close()
			delete(p.conns, conn)
		}
	}
	p.idle = nil
}

func (c *Cluster) dial(address string, purpose byte) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	conn, err := c.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = c.Security.Call(conn, purpose)
	if !stop() || err != nil {
		conn.Close()
		return nil, errors.Join(ctx.Err(), err)
	}
	return conn, nil
}

func (c *Cluster) dialForCalls(address string) (*link.Conn, error) {
	raw, err := c.dial(address, forCalls)
	if err != nil {
		return nil, err
	}
	const noRelay = 0
	conn := link.New(raw)
	if err = conn.Send(append(link.Start(nil), askShortAnswers, noRelay)); err == nil {
		_, err = conn.Receive(dialTimeout)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// call is one message to a peer, on a connection of its own until its answer has been read.
type call struct {
	peer    *peer
	conn    *link.Conn
	hasTurn bool
}

func (c *Cluster) connection(p *peer, address string) (*link.Conn, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		conn := p.idle[last]
		p.idle, p.conns[conn] = p.idle[:last], false
		return conn, nil
	}
	failure, recent := p.failure, time.Since(p.failedAt) < redialDelay
	p.mu.Unlock()
	if recent {
		return nil, failure
	}
	conn, err := c.dialForCalls(address)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failure, p.failedAt = err, time.Now()
		return nil, err
	}
	p.conns[conn] = false
	return conn, nil
}

// send starts a call. The caller must finish it.
func (c *Cluster) send(address string, message []byte) (call, error) {
	p := c.peers.at(address)
	select {
	case p.turns <- struct{}{}:
	default:
		select {
		case p.turns <- struct{}{}:
		case <-time.After(callTimeout):
			return call{}, fmt.Errorf("%w: it is too busy", errNotSent)
		}
	}
	started, err := c.sendAtOnce(address, message)
	started.hasTurn = err == nil
	if !started.hasTurn {
		<-p.turns
	}
	return started, err
}

// sendAtOnce is send for a call that must not wait behind clients' calls.
func (c *Cluster) sendAtOnce(address string, message []byte) (call, error) {
	p := c.peers.at(address)
	conn, err := c.connection(p, address)
	if err != nil {
		return call{}, fmt.Errorf("%w: %w", errNotSent, err)
	}
	started := call{peer: p, conn: conn}
	if err = conn.SetWriteDeadline(time.Now().Add(callTimeout)); err == nil {
		err = conn.Send(message)
	}
	if err != nil {
		started.end(err)
		// A message that is not whole is never run.
		return call{}, fmt.Errorf("%w: %w", errNotSent, err)
	}
	return started, nil
}

// finish waits for the answer, which is valid only while read runs.
func (c call) finish(patience time.Duration, read func(answer []byte) error) error {
	answer, err := c.conn.ReceiveWithin(nil, patience, func([]byte) bool { return false })
	if err == nil {
		err = read(answer.Body)
	}
	answer.Release()
	c.end(err)
	return err
}

func (c call) end(err error) {
	p := c.peer
	p.mu.Lock()
	if _, open := p.conns[c.conn]; open && err == nil {
		p.idle, p.conns[c.conn] = append(p.idle, c.conn), true
	} else {
		c.conn.Close()
		delete(p.conns, c.conn)
	}
	p.mu.Unlock()
	if err != nil {
		p.hangUp(false) // the idle ones are as dead
	}
	if c.hasTurn {
		<-p.turns
	}
}
