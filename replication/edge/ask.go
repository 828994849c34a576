package edge

import (
	"limitd/internal/wire"
	"limitd/replication/remote"
)

// ask waits for an answer for as long as the session lasts.
func (s *session) ask(l *line, kind byte, question []byte) (wire.Reader, error) {
	x := newExchange()
	l.send(&x, kind, question)
	select {
	case <-x.done:
		return wire.NewReader(x.answer), x.err
	case <-s.lost:
		return wire.Reader{}, ErrUncertain
	}
}

// runErrands returns how each errand ended.
func (e *Edge) runErrands(s *session, errands [][]byte) (results []error, err error) {
	e.requests.Add(int64(len(errands)))
	answers, err := s.ask(s.calls, askDecisions, appendList(nil, errands))
	if err != nil {
		return nil, err
	}
	answers.Varint() // the time
	for range errands {
		var a remote.Answer
		a.Read(answers.Field(), remote.Form{Errand: true})
		results = append(results, a.Err)
	}
	return results, nil
}

// Forward has the upstream run commands in order, and returns the replies to at least the first. Those without one have not
// run: the upstream stops when its answer grows large.
func (e *Edge) Forward(commands [][]byte) (replies [][]byte, err error) {
	s := e.session.Load()
	if s == nil {
		return nil, ErrDown
	}
	answers, err := s.ask(s.commands, askCommands, appendList(nil, commands))
	for more := true; more && err == nil && len(replies) < len(commands); more = answers.More() {
		if replies = append(replies, answers.Field()); len(replies[len(replies)-1]) == 0 {
			err = ErrUncertain
		}
	}
	return replies, err
}
