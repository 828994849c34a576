package cluster

import (
	"errors"
	"fmt"
	"time"

	"limitd/replication/link"
)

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
	if !c.tasks.Enter() {
		return nil, c.Err()
	}
	defer c.tasks.Leave()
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
