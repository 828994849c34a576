package edge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"limitd/replication/rpc"
)

const dialTimeout = time.Second

// misconfiguration is an error that waiting will not end.
type misconfiguration struct{ error }

func (e *Edge) open(address string, purpose byte) (*rpc.Conn, error) {
	target := rpc.Target{Address: address, Command: SyncCommand, Purpose: purpose}
	if e.Admin {
		target.Command += " admin"
	}
	socket, err := e.Security.Open(e.ctx, e.Dial, target, dialTimeout)
	refusal, refused := errors.AsType[rpc.Refusal](err)
	switch {
	case errors.Is(err, rpc.ErrSecret):
		return nil, misconfiguration{errors.New("it has another password; give that as --upstream-password")}
	case errors.Is(err, rpc.ErrProtocol):
		return nil, misconfiguration{err}
	case refused && !strings.HasPrefix(string(refusal), "-LOADING") && !strings.Contains(string(refusal), "max number of clients"):
		return nil, misconfiguration{fmt.Errorf("%w; an upstream must be the RESP port of a limitd that is no edge", err)}
	case err != nil:
		return nil, err
	}
	handlers := map[rpc.Method]rpc.Handler{methodPublish: {Mode: rpc.Ordered, Serve: e.servePublished}}
	return rpc.New(e.ctx, socket, rpc.Config{Handlers: handlers, Budget: e.Store.Budget(), Log: e.Log}), nil
}

func (e *Edge) servePublished(message, answer []byte) ([]byte, error) {
	e.deliver(message)
	return answer, nil
}

func (e *Edge) startHeartbeat(conn *rpc.Conn) *rpc.Call {
	return conn.Start(methodHeartbeat, binary.AppendUvarint(nil, e.id))
}

func (e *Edge) connect(address string) (*session, error) {
	calls, err := e.open(address, forCalls)
	if err != nil {
		return nil, err
	}
	s := &session{address: address, calls: calls, lost: make(chan struct{})}
	err = errSilent
	if call := e.startHeartbeat(calls); call.Wait(silentTicks*tick, nil) {
		_, err = e.takeHeartbeat(call)
	}
	if err == nil {
		s.commands, err = e.open(address, forCommands)
	}
	if err != nil {
		calls.Close()
		return nil, err
	}
	return s, nil
}

// connectToAny tries each address once, from the one at next, which it moves on. The error is a misconfiguration only if all are.
func (e *Edge) connectToAny(next *int) (*session, error) {
	var causes []string
	lasting := true
	for range e.Addresses {
		address := e.Addresses[*next%len(e.Addresses)]
		*next++
		s, err := e.connect(address)
		if err == nil {
			e.Log.Info("connected to the upstream", "upstream", address)
			return s, nil
		}
		_, misconfigured := errors.AsType[misconfiguration](err)
		lasting = lasting && misconfigured
		causes = append(causes, fmt.Sprintf("%s: %v", address, err))
	}
	err := errors.New(strings.Join(causes, "; "))
	if lasting {
		return nil, misconfiguration{fmt.Errorf("--upstream %w", err)}
	}
	return nil, err
}
