package cluster

// A node keeps one connection to each other node for each purpose. It is opened at the first call, and again after a failure.

import (
	"context"
	"net"
	"sync"
	"time"

	"limitd/replication/backend"
	"limitd/replication/rpc"
)

// What a connection between nodes is for.
const (
	forRaft byte = iota + 1
	forStream
	// forLeases carries nothing large or slow, and forProposals the other calls that are no client's.
	forLeases
	forProposals
	forDecisions
	// forCommands carries published messages too.
	forCommands
)

const (
	dialTimeout = 500 * time.Millisecond
	// redialDelay is the least time between two dials for one connection.
	redialDelay = 100 * time.Millisecond
	// callTimeout bounds a call between nodes. A script can take a second of it.
	callTimeout = 5 * time.Second
)

type peers struct {
	mu    sync.Mutex
	conns map[peerKey]peerConn
	// mismatches is for both directions.
	mismatches rpc.MismatchLog
}

type peerKey struct {
	address string
	purpose byte
}

type peerConn struct {
	*rpc.Conn
	dialled time.Time
}

// conn never waits. If the node cannot be reached, calls fail with rpc.ErrNotSent.
func (c *Cluster) conn(address string, purpose byte) *rpc.Conn {
	c.peers.mu.Lock()
	defer c.peers.mu.Unlock()
	key := peerKey{address, purpose}
	if p, known := c.peers.conns[key]; known && (p.Err() == nil || time.Since(p.dialled) < redialDelay) {
		return p.Conn
	}
	open := func(ctx context.Context) (net.Conn, error) { return c.dial(ctx, address, purpose) }
	conn := rpc.Dial(c.ctx, open, rpc.Config{WriteTimeout: callTimeout, Budget: c.Store.Budget()})
	c.peers.conns[key] = peerConn{conn, time.Now()}
	return conn
}

func (c *Cluster) dial(ctx context.Context, address string, purpose byte) (net.Conn, error) {
	conn, err := c.Security.Open(ctx, c.Dial, rpc.Target{Address: address, Purpose: purpose}, dialTimeout)
	c.peers.mismatches.Note(c.Log, address, err)
	return conn, err
}

// hangUp has later calls to a node use new connections. Those that are open fail if it is down, and otherwise go on.
func (p *peers) hangUp(n *Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for purpose := forLeases; purpose <= forCommands; purpose++ {
		key := peerKey{n.PeerAddress, purpose}
		conn, known := p.conns[key]
		delete(p.conns, key)
		if known && n.Down {
			conn.Close()
		} else if known {
			conn.Shutdown()
			// The process at its other end may be gone without a word.
			time.AfterFunc(callTimeout, conn.Close)
		}
	}
}

// Publish sends a message to every other node, without waiting. Each gets this node's in order, and at most once.
func (c *Cluster) Publish(channel, text []byte) {
	message := backend.EncodeMessage(channel, text)
	for _, n := range c.Topology().Nodes {
		if n.ID != c.self.ID && !n.Down {
			c.conn(n.PeerAddress, forCommands).Send(methodPublish, message)
		}
	}
}
