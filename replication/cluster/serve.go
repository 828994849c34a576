package cluster

import (
	"context"
	"errors"
	"net"

	"limitd/internal/wire"
	"limitd/replication/link"
	"limitd/replication/remote"
)

// The first byte of a call says what it asks for.
const (
	askForward byte = iota
	askDecision
	askPublish
	askGreeting
	askLease
	askProposal
	askRemoval
	askApplied
	askEdges
)

func (c *Cluster) accept() {
	context.AfterFunc(c.ctx, func() { c.Listener.Close() })
	for c.ctx.Err() == nil {
		if conn, err := c.Listener.Accept(); err == nil {
			go c.servePeer(conn)
		} else {
			sleep(c.ctx, redialDelay)
		}
	}
}

func (c *Cluster) servePeer(conn net.Conn) {
	purpose, err := c.Security.Answer(conn)
	if err == nil && purpose == forRaft {
		select {
		case c.raftConns <- conn:
			return
		case <-c.ctx.Done():
		}
	}
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { conn.Close() })()
	defer func() {
		if cause := recover(); cause != nil {
			c.Log.Error("closing a peer's connection after an internal fault", "cause", cause)
		}
	}()
	switch {
	case err != nil: // the other side gets the same error, and logs it
	case purpose == forCalls:
		c.serveCalls(link.New(conn))
	case purpose == forStream:
		c.receiveStream(link.New(conn))
	}
}

func (c *Cluster) serveCalls(conn *link.Conn) {
	execute, decider := c.NewExecutor(), new(remote.Server)
	for answer := []byte(nil); ; {
		message, err := conn.Receive(0)
		if err != nil {
			return
		}
		if answer, err = c.serveCall(message, link.Start(answer), execute, decider); err != nil {
			c.Log.Error("closing a peer's connection", "peer", conn.RemoteAddr(), "cause", err)
			return
		}
		if conn.Send(answer) != nil {
			return
		}
	}
}

var errMalformedCall = errors.New("a call from another node is malformed")

func (c *Cluster) serveCall(message, answer []byte, execute Executor, decider *remote.Server) ([]byte, error) {
	r := wire.NewReader(message)
	switch kind := r.Byte(); kind {
	case askForward:
		answer = serveForward(execute, r.Rest(), answer)
	case askDecision:
		decider.Read(r.Rest())
		answer = decider.Answer(answer, c.decideHere)
	case askPublish:
		for r.More() {
			if published := r.Field(); r.OK() {
				c.Deliver(published)
			}
		}
	default:
		if mayRelay := r.Byte(); r.OK() {
			answer = append(answer, c.serveControl(kind, mayRelay, r.Rest())...)
		}
	}
	if !r.OK() {
		return nil, errMalformedCall
	}
	return answer, nil
}
