package cluster

import (
	"context"
	"errors"
	"net"

	"limitd/replication/backend"
	"limitd/replication/rpc"
)

// The methods by which nodes call each other.
const (
	methodDecide rpc.Method = iota + 1
	methodGreet
	methodRenewLease
	methodPropose
	methodRemove
	methodAwaitApplied
	methodCountEdges

	methodForward = (iota + 1) | rpc.Budgeted
	methodPublish
)

// maxConcurrentCalls bounds those that one connection has running here.
const maxConcurrentCalls = 128

var errMalformedCall = errors.New("a call from another node is malformed")

func (c *Cluster) accept() {
	context.AfterFunc(c.ctx, func() { c.Listener.Close() })
	for c.ctx.Err() == nil {
		conn, err := c.Listener.Accept()
		if err != nil {
			sleep(c.ctx, redialDelay)
		} else if !c.tasks.Go(func() { c.servePeer(conn) }) {
			conn.Close()
		}
	}
}

func (c *Cluster) servePeer(socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(c.ctx, func() { socket.Close() })()
	switch purpose, err := c.Security.Accept(socket); {
	case err != nil:
		c.peers.mismatches.Note(c.Log, socket.RemoteAddr().String(), err)
	case purpose == forRaft:
		c.serveRaft(socket)
	case purpose == forStream:
		c.receiveStream(socket)
	default:
		config := rpc.Config{Handlers: c.handlers(), MaxConcurrent: maxConcurrentCalls, Budget: c.Store.Budget(), Log: c.Log}
		<-rpc.New(c.ctx, socket, config).Done()
	}
}

func (c *Cluster) handlers() map[rpc.Method]rpc.Handler {
	handlers := map[rpc.Method]rpc.Handler{
		methodDecide:  {Mode: rpc.Quick, Serve: c.serveDecisions},
		methodForward: {Mode: rpc.Quick, Serve: c.executors.Serve},
		methodPublish: {Mode: rpc.Ordered, Serve: c.servePublished},
	}
	for method := methodGreet; method <= methodCountEdges; method++ {
		handlers[method] = rpc.Handler{Serve: func(request, _ []byte) ([]byte, error) { return c.serveControl(method, request) }}
	}
	return handlers
}

func (c *Cluster) servePublished(message, answer []byte) ([]byte, error) {
	backend.DeliverMessage(c.host, message)
	return answer, nil
}
