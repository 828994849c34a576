package edge

import (
	"limitd/internal/wire"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

const askDecisions = methodDecide

type exchange struct {
	done   chan struct{}
	answer []byte
	err    error
}

func newExchange() exchange { return exchange{done: make(chan struct{}, 1)} }

type line struct{ *rpc.Conn }

func (l line) send(x *exchange, method rpc.Method, request []byte) {
	call := l.Start(method, request)
	go func() {
		defer call.Release()
		if x.err = call.Result(0); x.err != nil {
			x.err = rpc.Classify(x.err, ErrDown, ErrUncertain)
		}
		x.answer = append(x.answer[:0], call.Answer...)
		x.done <- struct{}{}
	}()
}

// runErrands returns how each errand ended.
func (e *Edge) runErrands(s *session, errands [][]byte) (results []error, err error) {
	e.requests.Add(int64(len(errands)))
	var request []byte
	for _, errand := range errands {
		request = wire.AppendField(request, errand)
	}
	call := s.calls.Start(methodDecide, request)
	defer call.Release()
	if err := s.await(call); err != nil {
		return nil, rpc.Classify(err, ErrDown, ErrUncertain)
	}
	answers := wire.NewReader(call.Answer)
	answers.Varint() // the time
	for range errands {
		var a remote.Answer
		a.Read(answers.Field(), remote.Form{Errand: true})
		results = append(results, a.Err)
	}
	return results, nil
}
