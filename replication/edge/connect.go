package edge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"limitd/replication/link"
)

const dialTimeout = time.Second

// misconfiguration is an error that waiting will not end.
type misconfiguration struct{ error }

func (e *Edge) openLine(address string, purpose byte) (*line, error) {
	ctx, cancel := context.WithTimeout(e.ctx, dialTimeout)
	defer cancel()
	conn, err := e.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	stop, command := context.AfterFunc(ctx, func() { conn.Close() }), SyncCommand
	if e.Admin {
		command += " admin"
	}
	if err = link.Ask(conn, command); err == nil {
		err = e.Security.Call(conn, purpose)
	}
	refusal, refused := errors.AsType[link.Refusal](err)
	switch {
	case !stop():
		err = errors.New("it has not answered for a second")
	case errors.Is(err, link.ErrSecret):
		err = misconfiguration{errors.New("it has another password; give that as --upstream-password")}
	case refused && !strings.HasPrefix(string(refusal), "-LOADING") && !strings.Contains(string(refusal), "max number of clients"):
		err = misconfiguration{fmt.Errorf("%w; an upstream must be the RESP port of a limitd that is no edge", err)}
	case err == nil:
		return newLine(conn, e.Store.Budget(), e.deliver), nil
	}
	conn.Close()
	return nil, err
}

func (e *Edge) askPulse(l *line, x *exchange) {
	l.send(x, askPulse, binary.AppendUvarint(nil, e.id))
}

func (e *Edge) connect(address string) (s *session, err error) {
	s = &session{address: address, lost: make(chan struct{})}
	if s.calls, err = e.openLine(address, forCalls); err != nil {
		return nil, err
	}
	x := newExchange()
	e.askPulse(s.calls, &x)
	select {
	case <-x.done:
		err = e.takePulse(&x)
	case <-time.After(patience):
		err = errSilent
	}
	if err == nil {
		s.commands, err = e.openLine(address, forCommands)
	}
	if err != nil {
		s.calls.conn.Close()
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
		lasting, causes = lasting && misconfigured, append(causes, fmt.Sprintf("%s: %v", address, err))
	}
	err := errors.New(strings.Join(causes, "; "))
	if lasting {
		return nil, misconfiguration{fmt.Errorf("--upstream %w", err)}
	}
	return nil, err
}
