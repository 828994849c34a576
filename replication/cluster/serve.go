package cluster

import (
	"context"
	"errors"
	"net"
	"sync"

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
	// askShortAnswers has answers to askForward stop at remote.EnoughReplies, for the rest of the connection. A node of the
	// first release does not ask, since it would wait for a handover after each. It answers this call with an error.
	askShortAnswers
)

func (c *Cluster) accept() {
	context.AfterFunc(c.ctx, func() { c.Listener.Close() })
	for c.ctx.Err() == nil {
		if conn, err := c.Listener.Accept(); err == nil {
			if !c.tasks.Go(func() { c.servePeer(conn) }) {
				conn.Close()
			}
		} else {
			sleep(c.ctx, redialDelay)
		}
	}
}

func (c *Cluster) servePeer(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { conn.Close() })()
	defer func() {
		if cause := recover(); cause != nil {
			c.Log.Error("closing a peer's connection after an internal fault", "cause", cause)
		}
	}()
	switch purpose, err := c.Security.Answer(conn); {
	case err != nil: // the other side gets the same error, and logs it
	case purpose == forRaft:
		c.serveRaft(conn)
	case purpose == forCalls:
		c.serveCalls(link.New(conn))
	case purpose == forStream:
		c.receiveStream(link.New(conn))
	}
}

// caller is what lasts from one call on a connection to the next.
type caller struct {
	decider      remote.Server
	shortAnswers bool
}

func (c *Cluster) serveCalls(conn *link.Conn) {
	isFromClients := func(start []byte) bool { return start[0] == askForward || start[0] == askPublish }
	for from := new(caller); ; {
		message, err := conn.ReceiveWithin(c.Store.Budget(), 0, isFromClients)
		if err != nil || !c.answerCall(conn, message, from) {
			return
		}
	}
}

// answerBuffers spare the many idle connections one each.
var answerBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *Cluster) answerCall(conn *link.Conn, message *link.Message, from *caller) (ok bool) {
	defer message.Release()
	buffer := answerBuffers.Get().(*[]byte)
	defer answerBuffers.Put(buffer)
	answer, err := c.serveCall(message, link.Start(*buffer), from)
	if err != nil {
		c.Log.Error("closing a peer's connection", "peer", conn.RemoteAddr(), "cause", err)
		return false
	}
	if cap(answer) <= link.Small {
		*buffer = answer
	}
	defer link.Hold(c.Store.Budget(), answer).Release()
	return conn.Send(answer) == nil
}

var errMalformedCall = errors.New("a call from another node is malformed")

func (c *Cluster) serveCall(message *link.Message, answer []byte, from *caller) ([]byte, error) {
	r := wire.NewReader(message.Body)
	switch kind := r.Byte(); kind {
	case askForward:
		answer = c.serveForward(r.Rest(), answer, from.shortAnswers)
	case askShortAnswers:
		from.shortAnswers = true
	case askDecision:
		from.decider.Read(r.Rest())
		answer = from.decider.Answer(answer, c.decideHere)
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
	if !r.OK() && message.Dropped == 0 {
		return nil, errMalformedCall
	}
	return answer, nil
}
