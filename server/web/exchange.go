package web

import (
	"net/http"
	"sync"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/replication/backend"
)

// endpoint is a path that decides.
type endpoint uint8

const (
	checkEndpoint endpoint = iota
	gateEndpoint
)

var endpointNames = [...]string{checkEndpoint: "check", gateEndpoint: "gate"}

// exchange is the working memory of one request for a decision.
type exchange struct {
	request  decide.Request
	decision decide.Decision
	quota    decide.Quota
	args     [][]byte
	// words holds the gate's arguments, and text the headers and then the body.
	words, text []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (s *site) serveDecision(e endpoint, w http.ResponseWriter, r *http.Request) {
	x := exchanges.Get().(*exchange)
	var result outcome
	if e == gateEndpoint {
		result = s.gate(x, w, r)
	} else {
		result = s.check(x, w, r)
	}
	s.traffic.requests[e][result].Add(1)
	exchanges.Put(x)
}

// decide runs the limit commands in x.args, in database 0.
func (s *site) decide(x *exchange) error {
	r := &x.request
	if err := r.Parse(x.args); err != nil {
		return err
	}
	if !s.host.Ready() {
		return errLoading
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	r.At, r.Quota = s.host.Store.Now(), &x.quota
	return backend.Decide(s.host.Backend, r, &x.decision)
}
