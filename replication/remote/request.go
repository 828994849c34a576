package remote

import (
	"errors"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// A request starts with its database, whether it wants a quota, and one of these.
const (
	wholeCall = iota
	partOfChain
	edgeErrand
)

var errMalformedRequest = errors.New("a request from another node is malformed")

func start(dst []byte, db int, quota bool, kind int) transfer {
	t := transfer{bytes: dst}
	number(&t, &db)
	t.flag(&quota)
	number(&t, &kind)
	return t
}

// AppendRequest appends a request.
func AppendRequest(dst []byte, r *engine.Request) []byte {
	switch {
	case r.Errand != nil:
		return AppendErrand(dst, r.DB, r.Terms[0], r.Errand)
	case r.Part != nil:
		t := start(dst, r.DB, r.Quota != nil, partOfChain)
		t.part(r.Part)
		return r.AppendCanonical(wire.AppendField(t.bytes, r.Part.Call))
	}
	return r.AppendCanonical(start(dst, r.DB, r.Quota != nil, wholeCall).bytes)
}

// AppendErrand appends the request of an errand.
func AppendErrand(dst []byte, db int, term limiter.Term, e *engine.Errand) []byte {
	t := start(dst, db, false, edgeErrand)
	t.errand(e)
	// In a call, a term has a policy or a limit.
	t.bytes, term.Policy = wire.AppendField(t.bytes, term.Policy), nil
	call := limiter.Call{Terms: []limiter.Term{term}}
	return call.AppendCanonical(t.bytes)
}

// Server is the memory to answer requests, one at a time.
type Server struct {
	request engine.Request
	answer  Answer
}

func (s *Server) read(message []byte) error {
	from := wire.NewReader(message)
	r, t := &s.request, transfer{from: &from}
	var quota bool
	var kind int
	var policy []byte
	r.Quota, r.Part, r.Errand = nil, nil, nil
	number(&t, &r.DB)
	t.flag(&quota)
	if quota {
		r.Quota = &s.answer.Quota
	}
	number(&t, &kind)
	switch kind {
	case partOfChain:
		r.Part = &s.answer.Part
		t.part(r.Part)
		r.Part.Call = from.Field()
		from.Require(r.Part.Step <= engine.Record)
	case edgeErrand:
		r.Errand = &s.answer.Errand
		t.errand(r.Errand)
		policy = from.Field()
	default:
		from.Require(kind == wholeCall)
	}
	if !from.OK() || uint(r.DB) >= engine.Databases {
		return errMalformedRequest
	}
	if err := r.ParseCanonical(from.Rest()); err != nil {
		return err
	}
	if r.Errand != nil && !r.TakeErrand(policy) {
		return errMalformedRequest
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	return nil
}

// Read takes a request in, and returns the shards that it is about: none if it is malformed.
func (s *Server) Read(message []byte) engine.ShardSet {
	if s.answer.Err = s.read(message); s.answer.Err != nil {
		return 0
	}
	return s.request.Shards()
}

// Errand returns that of the request that was read, or nil.
func (s *Server) Errand() *engine.Errand { return s.request.Errand }

// Answer decides the request that was read, and appends the answer.
func (s *Server) Answer(dst []byte, decide func(*engine.Request, *engine.Decision) error) []byte {
	a := &s.answer
	a.Decision = (engine.Decision{})
	if a.Err == nil {
		a.Err = decide(&s.request, &a.Decision)
	}
	return a.append(dst, FormOf(&s.request))
}
