package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/server/node"
)

const gatePath = "/v1/gate/"

// A header's value is its own key, so that overrides and LIMIT can name it. One that starts as
// any of these do gets escapePrefix before it, and so reaches no other key.
const (
	addressPrefix = "ip:"
	globalPrefix  = "global:"
	escapePrefix  = "header:"
)

var limitWord, peekWord = []byte("LIMIT"), []byte("PEEK")

// gate serves /v1/gate.
func (s *site) gate(x *exchange, w http.ResponseWriter, r *http.Request) outcome {
	if !s.OpenGate && !s.proves(r, node.User) {
		return askForPassword(w)
	}
	name := policyInPath(r.URL)
	gate := s.host.Store.Policies().Gate(name)
	words, err := s.appendKey(append(x.words[:0], name...), r, name, &gate)
	if err != nil {
		return gateFailure(w, &gate, err)
	}
	x.words, x.args = words, append(x.args[:0], limitWord, words[len(name):], words[:len(name)])

	if !s.traffic.roomToHold() && s.wouldBeHeld(x) {
		x.decision.Allowed = false
		return x.answer(w, gate.Status, queueFull)
	}
	err = s.decide(x)
	if err == nil && x.decision.Allowed && x.decision.Wait > 0 {
		err = s.hold(x, w, r)
	}
	switch {
	case err != nil:
		return gateFailure(w, &gate, err)
	case !x.decision.Allowed:
		return x.answer(w, gate.Status, rateLimited)
	}
	// There is no body. Proxies do not read it, and then cannot use the connection again.
	x.setHeaders(w.Header())
	return allowed
}

// policyInPath returns the first segment after gatePath, in which a slash can be escaped.
func policyInPath(u *url.URL) string {
	if rest, ok := strings.CutPrefix(u.RawPath, gatePath); ok {
		escaped, _, _ := strings.Cut(rest, "/")
		name, _ := url.PathUnescape(escaped) // the server has refused a bad escape
		return name
	}
	name, _, _ := strings.Cut(u.Path[len(gatePath):], "/")
	return name
}

func (s *site) appendKey(dst []byte, r *http.Request, name string, gate *policy.Gate) ([]byte, error) {
	switch gate.Key {
	case policy.Globally:
		return append(append(dst, globalPrefix...), name...), nil
	case policy.ByHeader:
		values := r.Header[gate.Header]
		if gate.Header == "Host" {
			values = []string{strings.ToLower(r.Host)} // the server keeps it apart from the others
		}
		if len(values) > 1 {
			// The application might go by another of them than the limit does.
			return nil, fmt.Errorf("the header %s is sent more than once", gate.Header)
		}
		if len(values) == 1 && values[0] != "" {
			value := values[0]
			if strings.HasPrefix(value, addressPrefix) || strings.HasPrefix(value, globalPrefix) || strings.HasPrefix(value, escapePrefix) {
				dst = append(dst, escapePrefix...)
			}
			return append(dst, value...), nil
		}
	}
	return appendAddress(append(dst, addressPrefix...), s.TrustedProxies.client(r)), nil
}

// wouldBeHeld says, without charging, whether the call would have to wait for its turn.
func (s *site) wouldBeHeld(x *exchange) bool {
	x.args = append(x.args, peekWord)
	err := s.decide(x)
	x.args = x.args[:len(x.args)-1]
	return err == nil && x.decision.Allowed && x.decision.Wait > 0
}

// hold returns when the request's turn in a leaky bucket has come. If the client leaves first,
// it turns the decision into a denial, since one that only closed its own half still reads.
func (s *site) hold(x *exchange, w http.ResponseWriter, r *http.Request) error {
	s.traffic.held.Add(1)
	defer s.traffic.held.Add(-1)
	wait := time.Duration(x.decision.Wait) * time.Microsecond
	turn := time.After(wait)
	left := r.Context().Done()
	if l, ok := w.(*lane); ok {
		var stop func()
		left, stop = l.watch()
		defer stop()
	} else {
		// Neither can fail but on a connection that has gone. net/http notices that only once
		// the body has been read.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(wait + replyTimeout))
		_, _ = io.CopyN(io.Discard, r.Body, maxBodySize)
	}
	select {
	case <-turn:
		x.quota.Refill = max(0, x.quota.Refill-x.decision.Wait)
	case <-left:
		x.decision.Allowed = false
	case <-s.running.Done():
		return errStopping
	}
	return nil
}

// gateFailure follows on_error if limitd cannot decide. Its denial has the policy's status, which
// is the one that the proxy is set up to pass on.
func gateFailure(w http.ResponseWriter, gate *policy.Gate, err error) outcome {
	switch result := outcomeOf(err); {
	case errors.Is(err, limiter.ErrNoLeaseID):
		return result.reply(w, "the gate takes no policy with ACQUIRE, since it never learns when to release the lease")
	case result != unavailable:
		return result.reply(w, err.Error())
	case gate.DenyOnError:
		return result.replyAs(gate.Status, w, "The rate limiter is unavailable. Try again in 1 s.")
	}
	return unavailable
}
