package commands

import (
	"limitd/engine"
	"limitd/internal/resp"
)

// OnlyAnswers says that the session is open and authenticated, that it gets no messages, and that it
// has no other server to wait for in the usual course of a command. Such sessions can be served together.
func (s *Session) OnlyAnswers() bool {
	return !s.closing && s.Authenticated() && s.subscriptions == 0 && s.host.Decider == engine.Decider(s.host.Store)
}

// Lookahead loads the records for the commands of several sessions into the cache at once.
type Lookahead struct {
	engine.Lookahead
	first pending
}

// Expect adds input to a look-ahead, if it is a single command. It leaves input as it is.
func (s *Session) Expect(ahead *Lookahead, input []byte) {
	if len(input) == 0 || input[0] != '*' {
		return
	}
	p := &ahead.first
	args, size, err := new(resp.Framer).Next(input, s.Limits(), p.args[:0])
	if p.args = args; err == nil && size == len(input) && len(args) > 0 && p.prepare() {
		s.host.Store.Expect(&ahead.Lookahead, s.db, &p.key)
	}
}
