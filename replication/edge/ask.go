package edge

import (
	"limitd/internal/wire"
	"limitd/replication/backend"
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

// Forward has the upstream run commands in order. It returns once the first is done. Those that are left have not run: the
// upstream stops when its answer grows large. The caller releases the others, and calls again.
func (e *Edge) Forward(commands []backend.Command) {
	x := newExchange()
	if err := e.askCommands(&x, commands); err != nil {
		for i := range commands {
			commands[i].Err = err
		}
		return
	}
	replies, done := wire.NewReader(x.answer), 0
	for ; replies.More() && done < len(commands); done++ {
		switch c, reply := &commands[done], replies.Field(); {
		case !replies.OK() && x.message.Dropped > 0:
			c.LoseReply()
		case len(reply) == 0:
			c.Err = ErrUncertain
		default:
			c.Reply = reply
		}
	}
	if done == 0 {
		commands[0].Err = backend.ErrNoRoomForCommand
	}
	commands[max(0, done-1)].Answer = x.message
}

func (e *Edge) askCommands(x *exchange, commands []backend.Command) error {
	s := e.session.Load()
	if s == nil {
		return ErrDown
	}
	var question []byte
	for i := range commands {
		question = wire.AppendField(question, commands[i].Request)
	}
	x.forCommands = true
	s.commands.send(x, askCommands, question)
	select {
	case <-x.done:
		return x.err
	case <-s.lost:
		go func() {
			<-x.done
			x.message.Release()
		}()
		return ErrUncertain
	}
}
