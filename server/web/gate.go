package web

import (
	"context"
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

var (
	limitWord = []byte("LIMIT")
	peekWord  = []byte("PEEK")
)

// gate serves /v1/gate.
func (s *Server) gate(w http.ResponseWriter, r *http.Request) outcome {
	if !s.options.OpenGate && !s.hasRole(r, node.User) {
		return askForPassword(w)
	}
	name := policyInPath(r.URL)
	gate := s.node.Store.Policies().Gate(name)
	key, err := s.gateKey(r, name, &gate)
	if err != nil {
		return gateFailure(w, &gate, err)
	}
	args := [][]byte{limitWord, []byte(key), []byte(name)}
	c := calls.Get().(*call)
	defer calls.Put(c)

	// With no room to hold a request, peek first, so that one that is turned away is not charged.
	if int(s.held.Load()) >= s.options.MaxClients/2 {
		err = s.decide(c, append(args, peekWord))
		if err == nil && c.mustWait() {
			c.decision.Allowed = false
			return c.reply(w, gate.Status, queueFull)
		}
	}
	err = s.decide(c, args)
	if err == nil && c.mustWait() {
		err = s.hold(c, w, r)
	}
	switch {
	case err != nil:
		return gateFailure(w, &gate, err)
	case !c.decision.Allowed:
		return c.reply(w, gate.Status, rateLimited)
	}
	// There is no body. Proxies do not read it, and then cannot use the connection again.
	c.setHeaders(w.Header())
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

// gateKey returns the key that a policy's gate gives to a request.
func (s *Server) gateKey(r *http.Request, name string, gate *policy.Gate) (string, error) {
	var values []string
	switch {
	case gate.Key == policy.Globally:
		return globalPrefix + name, nil
	case gate.Key == policy.ByHeader && gate.Header == "Host":
		values = []string{strings.ToLower(r.Host)} // net/http keeps it apart from the others
	case gate.Key == policy.ByHeader:
		values = r.Header[gate.Header]
	}
	switch {
	case len(values) > 1:
		// The application might go by another of them than the limit does.
		return "", fmt.Errorf("the header %s is sent more than once", gate.Header)
	case len(values) == 0 || values[0] == "":
		return addressPrefix + subscriber(s.options.TrustedProxies.client(r)), nil
	}
	for _, prefix := range []string{addressPrefix, globalPrefix, escapePrefix} {
		if strings.HasPrefix(values[0], prefix) {
			return escapePrefix + values[0], nil
		}
	}
	return values[0], nil
}

// hold returns when the request's turn in a leaky bucket has come. If the client leaves first,
// it turns the decision into a denial, since one that only closed its own half still reads.
func (s *Server) hold(c *call, w http.ResponseWriter, r *http.Request) error {
	s.held.Add(1)
	defer s.held.Add(-1)
	wait := time.Duration(c.decision.Wait) * time.Microsecond
	turn := time.After(wait)
	// net/http notices that the client has left only once the body has been read. If either
	// call fails, the connection has gone, and that ends the request's context.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(wait + replyTimeout))
	_, _ = io.Copy(io.Discard, r.Body)
	select {
	case <-turn:
		c.quota.Refill = max(0, c.quota.Refill-c.decision.Wait)
	case <-r.Context().Done():
		if errors.Is(context.Cause(r.Context()), errStopping) {
			return errStopping
		}
		c.decision.Allowed = false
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
