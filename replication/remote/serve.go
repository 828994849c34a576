package remote

import (
	"errors"
	"sync"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/internal/wire"
	"limitd/replication/backend"
)

// Local is the backend.Decider that asks no other node. It gives engine.ErrNotServed for a key that this one does not serve.
type Local struct{ *decide.Decider }

// TryDecide always decides.
func (l Local) TryDecide(r *decide.Request, d *decide.Decision) (decided bool, err error) {
	return true, l.Decide(r, d)
}

// DecideAll decides calls in their order. Once one is not served, neither are later ones on its shards, which would overtake it.
func (l Local) DecideAll(calls []*backend.Call) {
	var refused engine.ShardSet
	for _, call := range calls {
		call.Err = engine.ErrNotServed
		if call.Request.Shards()&refused == 0 {
			call.Err = l.Decide(call.Request, call.Decision)
		}
		if errors.Is(call.Err, engine.ErrNotServed) {
			refused |= call.Request.Shards()
		}
	}
}

// maxUnanswered bounds the calls of a message that are held in memory at once.
const maxUnanswered = 256

// server is the memory to answer a message.
type server struct {
	// slots starts with the calls that have been read and not answered.
	slots      []*slot
	unanswered int
	// waiting has those among them that are for DecideAll.
	waiting []*backend.Call
	// queued has the shards of those, and failed the shards of calls that could not be decided just now.
	queued, failed engine.ShardSet
}

type slot struct {
	incoming
	backend.Call
}

var servers = sync.Pool{New: func() any { return new(server) }}

// Serve decides the calls of a message, those on one shard in their order, and appends the answers. Once a call cannot be
// decided just now, no later one on its shards is run. So the sender can repeat them all, and keep their order.
func Serve(answers, message []byte, decider backend.Decider, at engine.Instant) []byte {
	s := servers.Get().(*server)
	s.failed = 0
	for in := wire.NewReader(message); in.More(); {
		if s.unanswered == len(s.slots) {
			call := new(slot)
			call.Call = backend.Call{Request: &call.request, Decision: &call.decision}
			s.slots = append(s.slots, call)
		}
		call := s.slots[s.unanswered]
		s.unanswered++
		call.Err = call.read(&in)
		if call.Err == nil {
			call.request.At = at
			s.start(&call.Call, decider)
		}
		if len(s.waiting) == 0 || s.unanswered == maxUnanswered || !in.More() {
			answers = s.finish(answers, decider)
		}
	}
	servers.Put(s) // not after a panic
	return answers
}

func (s *server) start(call *backend.Call, decider backend.Decider) {
	shards := call.Request.Shards()
	decided := false
	call.Tried = shards&s.queued == 0
	if shards&s.failed != 0 {
		decided = true
		call.Err = engine.ErrNotServed
	} else if call.Tried {
		decided, call.Err = decider.TryDecide(call.Request, call.Decision)
	}
	if decided {
		s.noteFailure(call)
	} else {
		s.queued |= shards
		s.waiting = append(s.waiting, call)
	}
}

func (s *server) noteFailure(call *backend.Call) {
	if errors.Is(call.Err, engine.ErrUnavailable) {
		s.failed |= call.Request.Shards()
	}
}

func (s *server) finish(answers []byte, decider backend.Decider) []byte {
	if len(s.waiting) > 0 {
		decider.DecideAll(s.waiting)
	}
	for _, call := range s.waiting {
		s.noteFailure(call)
	}
	for _, call := range s.slots[:s.unanswered] {
		answers = call.appendAnswer(answers, call.Err)
	}
	s.waiting = s.waiting[:0]
	s.queued = 0
	s.unanswered = 0
	return answers
}
