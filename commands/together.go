package commands

import "limitd/engine"

// OnlyAnswers says that the session is open and authenticated, that it gets no messages, and that it
// has no other server to wait for in the usual course of a command. Such sessions can be served together.
func (s *Session) OnlyAnswers() bool {
	return !s.closing && s.Authenticated() && s.subscriptions == 0 && !s.host.Forwards()
}

// Lookahead loads the records for the commands of several sessions into the cache at once.
type Lookahead struct {
	engine.Lookahead
	command pending
}

// Expect adds a command that the session is about to run to a look-ahead.
func (s *Session) Expect(ahead *Lookahead, args [][]byte) {
	ahead.command.args = args
	if ahead.command.prepare() {
		s.expect(&ahead.Lookahead, &ahead.command)
	}
}
