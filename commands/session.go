package commands

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"limitd/commands/broker"
	"limitd/engine/budget"
	"limitd/engine/limiter"
	"limitd/internal/resp"
	"limitd/server/node"
)

// Peer is a session's connection.
type Peer struct {
	Addr, LocalAddr string
	// Kill closes the connection from any goroutine, without waiting.
	Kill func()
	// Notify says, from any goroutine, that TakeMessages has something. It must not wait.
	Notify func()
	// Send writes replies from within Run, ahead of those in the batch. The next write reports a failure.
	Send func(replies []byte)
	// Blocked comes before a command waits. ctx ends if the client goes meanwhile, and done ends the watch.
	Blocked func() (ctx context.Context, done func())
	// IdleBytes is the memory that the connection takes while it is idle.
	IdleBytes int
}

// Profile is the part of a session that other sessions can see.
type Profile struct {
	Name, LibName, LibVersion string
	User                      string
	DB                        int
	RESP3                     bool
	LastCommand               *Command
	LastActive                limiter.Micros
	Commands                  uint64
	Subscriptions             int
}

// origin is who a session's commands come from.
type origin uint8

const (
	fromClient origin = iota
	// fromPeer is another node of the cluster. It has placed the command here, so this node passes it on to no other.
	fromPeer
	// fromEdge is an edge, whose commands are placed as a client's are.
	fromEdge
)

// Session is the state of one client. One goroutine at a time may use it.
type Session struct {
	Profile
	Host   *Host
	Peer   Peer
	ID     int64
	Opened limiter.Micros
	Role   node.Role
	// Subscriber has the session's channels, and the messages that wait for it.
	Subscriber broker.Subscriber
	// Script is how other sessions see and stop this one's running script.
	Script ScriptState

	origin      origin
	transaction transaction
	closing     bool
	takeOver    func(net.Conn)

	// shown is a copy of the profile as of the last batch.
	mu    sync.Mutex
	shown Profile
}

// ScriptState is safe for concurrent use.
type ScriptState struct {
	// Phase is 0 unless a script runs. Killed says that it is to stop.
	Phase  atomic.Int32
	Killed atomic.Bool
}

// ErrTooManyClients is the error of a connection past the limit.
var ErrTooManyClients = errors.New("max number of clients reached")

// Open starts a session, which the caller must Close.
func (h *Host) Open(peer Peer) (*Session, error) {
	s := &Session{Host: h, Peer: peer, Opened: h.Store.Now().Mono}
	s.Subscriber.Init(h.Broker, broker.Client{Addr: peer.Addr, Notify: peer.Notify, Kill: peer.Kill})
	s.LastActive = s.Opened
	s.Reset()
	s.ShowProfile()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Clients.Open.Load() >= h.Clients.Max.Load() {
		h.Clients.Refused.Add(1)
		return nil, ErrTooManyClients
	}
	if !h.Store.Budget().Take(budget.Connections, peer.IdleBytes) {
		h.Clients.Refused.Add(1)
		return nil, fmt.Errorf("%w: %w", ErrTooManyClients, budget.ErrSpent)
	}
	h.Clients.Open.Add(1)
	s.ID = h.Clients.Accepted.Add(1)
	h.sessions[s.ID] = s
	return s, nil
}

// Close ends the session.
func (s *Session) Close() {
	s.Subscriber.Close()
	s.endTransaction()
	h := s.Host
	h.Store.Budget().Add(budget.Connections, -s.Peer.IdleBytes)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sessions, s.ID)
	h.Clients.Open.Add(-1)
}

// Reset ends the transaction, and gives the session the role and the options of a new one.
func (s *Session) Reset() {
	s.endTransaction()
	s.Role = s.Host.Passwords.Anonymous()
	s.User, s.Name = "default", ""
	s.DB = 0
	s.RESP3 = false
}

// ShowProfile lets other sessions see the profile as it is now, and adds the session's new commands to the node's.
func (s *Session) ShowProfile() {
	s.Subscriptions = s.Subscriber.Count()
	s.Host.Clients.CountCommands(s.ID, s.Commands-s.shown.Commands)
	s.mu.Lock()
	s.shown = s.Profile
	s.mu.Unlock()
}

// ShownProfile is for other sessions.
func (s *Session) ShownProfile() Profile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown
}

// Authenticated says whether the client may run commands.
func (s *Session) Authenticated() bool { return s.Role != node.Unauthenticated }

// Limits returns the bounds on the client's next command.
func (s *Session) Limits() *resp.Limits {
	if s.Authenticated() {
		return &resp.Authenticated
	}
	return &resp.Unauthenticated
}

// Forwarded says whether the session's commands come from another node.
func (s *Session) Forwarded() bool { return s.origin != fromClient }

// OnlyAnswers says that the session is open and authenticated, that it gets no messages, and that it has no other server to
// wait for in the usual course of a command. Such sessions can be served together.
func (s *Session) OnlyAnswers() bool {
	return !s.closing && s.Authenticated() && s.Subscriber.Count() == 0 && !s.Host.Forwards()
}

// Quit ends the session once the replies so far are sent. The connection then closes, or goes to takeOver if that is not nil.
func (s *Session) Quit(takeOver func(net.Conn)) {
	s.closing = true
	s.takeOver = takeOver
}

// Closing says whether Quit has been called.
func (s *Session) Closing() bool { return s.closing }

// TakeOver returns what was given to Quit.
func (s *Session) TakeOver() func(net.Conn) { return s.takeOver }

// TakeMessages is the subscriber's Take, in the session's protocol. It must not run beside Run.
func (s *Session) TakeMessages(out *resp.Writer) (taken bool, rest []byte) {
	return s.Subscriber.Take(out, s.RESP3)
}

// MessagesSent says that the client has the messages that were taken.
func (s *Session) MessagesSent() { s.Subscriber.Sent() }
