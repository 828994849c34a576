package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/engine/limiter"
	"limitd/internal/resp"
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
	// Price is the memory that the connection takes while it is idle.
	Price int
}

// profile is the part of a session that other sessions can see.
type profile struct {
	name, libName, libVersion string
	user                      string
	db                        int
	resp3                     bool
	lastCommand               *command
	lastActive                limiter.Micros
	commands                  uint64
	subscriptions             int
}

// Session is the state of one client. One goroutine at a time may use it.
type Session struct {
	profile
	host    *Host
	peer    Peer
	id      int64
	opened  limiter.Micros
	role    Role
	closing bool
	// takeOver, if not nil, is to have the connection once it is closing.
	takeOver func(net.Conn)
	// isExecutor says that the session runs what other nodes of a cluster send, and servesEdge what edges do.
	isExecutor, servesEdge bool

	transaction    transaction
	running        scriptState
	subscribed     map[string]*subscription
	subscribedSize int
	subscribedHold budget.Hold
	inbox          inbox

	// shown is a copy of the profile as of the last batch.
	mu    sync.Mutex
	shown profile
}

// clients is the open sessions.
type clients struct {
	max atomic.Int64

	mu       sync.Mutex
	sessions map[int64]*Session
	// accepted is also the last id.
	accepted, refused int64
	// pastCommands counts those of closed sessions.
	pastCommands uint64
}

// ErrTooManyClients is the error of a connection past the limit.
var ErrTooManyClients = errors.New("max number of clients reached")

// Open starts a session, which the caller must Close.
func (h *Host) Open(peer Peer) (*Session, error) {
	s := &Session{host: h, peer: peer, opened: h.Store.Now().Mono}
	s.lastActive = s.opened
	s.reset()
	s.publish()

	all := &h.clients
	all.mu.Lock()
	defer all.mu.Unlock()
	if int64(len(all.sessions)) >= all.max.Load() {
		all.refused++
		return nil, ErrTooManyClients
	}
	if !h.Store.Budget().Take(budget.Connections, peer.Price) {
		all.refused++
		return nil, fmt.Errorf("%w: %w", ErrTooManyClients, budget.ErrSpent)
	}
	all.accepted++
	s.id, all.sessions[all.accepted] = all.accepted, s
	return s, nil
}

// Close ends the session.
func (s *Session) Close() {
	s.leaveAll()
	s.dropMessages()
	s.endTransaction()
	s.host.Store.Budget().Add(budget.Connections, -s.peer.Price)
	all := &s.host.clients
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.sessions, s.id)
	all.pastCommands += s.commands
}

func (s *Session) reset() {
	s.role, s.user, s.name, s.db, s.resp3 = s.host.Passwords.Anonymous(), "default", "", 0, false
}

func (s *Session) publish() {
	s.mu.Lock()
	s.shown = s.profile
	s.mu.Unlock()
}

func (s *Session) published() profile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown
}

// Authenticated says whether the client may run commands.
func (s *Session) Authenticated() bool { return s.role != Stranger }

// Limits returns the bounds on the client's next command.
func (s *Session) Limits() *resp.Limits {
	if s.Authenticated() {
		return &resp.Authenticated
	}
	return &resp.Unauthenticated
}

// Closing says that the connection is to close once the replies so far are sent.
func (s *Session) Closing() bool { return s.closing }

// TakeOver returns what is to have the connection, in place of closing it, or nil.
func (s *Session) TakeOver() func(net.Conn) { return s.takeOver }

// list returns the open sessions, oldest first.
func (all *clients) list() []*Session {
	all.mu.Lock()
	sessions := slices.Collect(maps.Values(all.sessions))
	all.mu.Unlock()
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return sessions
}
