package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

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
		answer = decider.Answer(answer, r.Rest(), c.decideHere)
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

// control is the answer to a call that is not a client's.
type control struct {
	Error string
	Value []byte
}

// serveControl answers such a call. One for the leader that reaches another node may go one hop further.
func (c *Cluster) serveControl(kind, mayRelay byte, body []byte) []byte {
	value, err := c.control(kind, body)
	if address := c.leaderAddress(); errors.Is(err, errNotLeader) && mayRelay != 0 && address != "" {
		value, err = c.askEncoded(address, kind, 0, body)
	}
	if err != nil {
		return encode(control{Error: err.Error()})
	}
	return encode(control{Value: value})
}

func handle[Question, Answer any](body []byte, f func(*Question) (Answer, error)) ([]byte, error) {
	var q Question
	if err := decode(body, &q); err != nil {
		return nil, err
	}
	a, err := f(&q)
	return encode(a), err
}

func (c *Cluster) control(kind byte, body []byte) ([]byte, error) {
	switch kind {
	case askGreeting:
		return encode(greeting{c.self, c.inCluster()}), nil
	case askEdges:
		return encode(c.Edges()), nil
	case askLease:
		return handle(body, c.grantLease)
	case askProposal:
		return handle(body, c.propose)
	case askRemoval:
		return handle(body, c.startRemoval)
	case askApplied:
		return handle(body, func(index *uint64) (bool, error) { return c.awaitApplied(*index), nil })
	}
	return nil, fmt.Errorf("unknown call %d", kind)
}

func (c *Cluster) leaderAddress() string {
	address, _ := c.raft.LeaderWithID()
	return string(address)
}

func (c *Cluster) askEncoded(address string, kind, mayRelay byte, body []byte) ([]byte, error) {
	if address == c.PeerAddress {
		return c.control(kind, body)
	}
	patience, send := callTimeout, c.send
	if kind == askLease {
		send = c.sendAtOnce
	}
	if kind == askLease || kind == askApplied || kind == askEdges {
		patience = 400 * time.Millisecond
	}
	var answer control
	started, err := send(address, append(append(link.Start(nil), kind, mayRelay), body...))
	if err == nil {
		err = started.finish(patience, func(b []byte) error { return decode(b, &answer) })
	}
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Value, err
}

func (c *Cluster) ask(address string, kind byte, question, answer any) error {
	value, err := c.askEncoded(address, kind, 1, encode(question))
	if err != nil {
		return err
	}
	return decode(value, answer)
}
