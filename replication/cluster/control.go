package cluster

// Control calls are those that no client's command is in: leases, proposals and the like. A request starts with a byte that says
// whether a node which does not lead may pass it on to the leader. What follows is gob, but for the calls that an idle cluster
// makes all the time, since gob is slow to start.

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"limitd/replication/rpc"
)

// shortCallTimeout bounds the calls on the connection for leases.
const shortCallTimeout = 400 * time.Millisecond

const (
	noRelay byte = iota
	mayRelay
)

// ask makes a control call whose request and answer are gob.
func (c *Cluster) ask(address string, method rpc.Method, request, answer any) error {
	encoded, err := c.callControl(address, method, mayRelay, encode(request))
	if err != nil {
		return err
	}
	return decode(encoded, answer)
}

func (c *Cluster) callControl(address string, method rpc.Method, relay byte, request []byte) ([]byte, error) {
	if address == c.PeerAddress {
		return c.control(method, request)
	}
	purpose, timeout := forLeases, shortCallTimeout
	if method == methodPropose || method == methodRemove || method == methodGreet {
		purpose, timeout = forProposals, callTimeout
	}
	call := c.conn(address, purpose).StartLarge(method, []byte{relay}, request)
	defer call.Release()
	if err := call.Result(timeout); err != nil {
		return nil, err
	}
	return slices.Clone(call.Answer), nil
}

func (c *Cluster) serveControl(method rpc.Method, request []byte) ([]byte, error) {
	if len(request) == 0 {
		return nil, errMalformedCall
	}
	relay, request := request[0], request[1:]
	answer, err := c.control(method, request)
	if address := c.leaderAddress(); errors.Is(err, errNotLeader) && relay == mayRelay && address != "" {
		return c.callControl(address, method, noRelay, request)
	}
	return answer, err
}

// control answers a call on this node.
func (c *Cluster) control(method rpc.Method, request []byte) ([]byte, error) {
	if !c.tasks.Enter() {
		return nil, context.Cause(c.ctx)
	}
	defer c.tasks.Leave()
	switch method {
	case methodRenewLease:
		return c.serveLease(request)
	case methodCountEdges:
		return binary.AppendUvarint(nil, uint64(c.CountEdges())), nil
	case methodGreet:
		return encode(greeting{c.self, c.inCluster()}), nil
	case methodPropose:
		return serveGob(request, c.propose)
	case methodRemove:
		return serveGob(request, c.startRemoval)
	case methodAwaitApplied:
		return serveGob(request, func(index *uint64) (bool, error) { return c.awaitApplied(*index), nil })
	}
	return nil, errMalformedCall
}

func serveGob[Request, Answer any](encoded []byte, serve func(*Request) (Answer, error)) ([]byte, error) {
	var request Request
	if err := decode(encoded, &request); err != nil {
		return nil, err
	}
	answer, err := serve(&request)
	return encode(answer), err
}

func (c *Cluster) leaderAddress() string {
	address, _ := c.raft.LeaderWithID()
	return string(address)
}
