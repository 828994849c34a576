package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"limitd/replication/link"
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
	execute, decider := c.NewExecutor(), &remoteDecider{}
	for answer := []byte(nil); ; {
		message, err := conn.Receive(0)
		if err != nil {
			return
		}
		switch answer = link.Start(answer); message[0] {
		case askForward:
			answer = serveForward(execute, message[1:], answer)
		case askDecision:
			answer = decider.serve(c, message[1:], answer)
		case askPublish:
			for rest := message[1:]; len(rest) > 0; {
				var published []byte
				published, rest = cutBytes(rest)
				c.Deliver(published)
			}
		default:
			answer = append(answer, c.serveControl(message[0], message[1], message[2:])...)
		}
		if conn.Send(answer) != nil {
			return
		}
	}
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
	if kind == askLease || kind == askApplied {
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
