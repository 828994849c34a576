package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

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

// gate serves /v1/gate. The rest of the path starts with a policy's name, in which a slash can be escaped.
func (s *Server) gate(r *fasthttp.RequestCtx, rest string) outcome {
	if !s.options.OpenGate && !s.hasRole(r, node.User) {
		return askForPassword(r)
	}
	escaped, _, _ := strings.Cut(rest, "/")
	name, err := url.PathUnescape(escaped)
	if err != nil {
		return badRequest.reply(r, err.Error())
	}
	gate := s.node.Store.Policies().Gate(name)
	key, err := s.gateKey(r, name, &gate)
	if err != nil {
		return gateFailure(r, &gate, err)
	}
	args := [][]byte{limitWord, []byte(key), []byte(name)}
	c := calls.Get().(*call)
	defer calls.Put(c)

	// With no room to hold a request, peek first, so that one that is turned away is not charged.
	if int(s.held.Load()) >= s.options.MaxClients/2 {
		err = s.decide(c, append(args, peekWord))
		if err == nil && c.mustWait() {
			c.decision.Allowed = false
			return c.reply(r, gate.Status, queueFull)
		}
	}
	err = s.decide(c, args)
	if err == nil && c.mustWait() {
		err = s.hold(c, r)
	}
	switch {
	case err != nil:
		return gateFailure(r, &gate, err)
	case !c.decision.Allowed:
		return c.reply(r, gate.Status, rateLimited)
	}
	// There is no body. Proxies do not read it, and then cannot use the connection again.
	c.setHeaders(&r.Response.Header)
	return allowed
}

// gateKey returns the key that a policy's gate gives to a request.
func (s *Server) gateKey(r *fasthttp.RequestCtx, name string, gate *policy.Gate) (string, error) {
	var values []string
	switch {
	case gate.Key == policy.Globally:
		return globalPrefix + name, nil
	case gate.Key == policy.ByHeader && gate.Header == "Host":
		values = []string{strings.ToLower(string(r.Request.Header.Host()))}
	case gate.Key == policy.ByHeader:
		// Peek would hide that User-Agent, or one of a few others, is sent twice.
		for header, value := range r.Request.Header.AllInOrder() {
			if string(header) == gate.Header {
				values = append(values, string(value))
			}
		}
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
func (s *Server) hold(c *call, r *fasthttp.RequestCtx) error {
	s.held.Add(1)
	defer s.held.Add(-1)
	turn := time.Now().Add(time.Duration(c.decision.Wait) * time.Microsecond)
	// Only a read tells that the client has left. It ends with a time-out otherwise, at the turn or at a stop.
	conn := r.Conn()
	_ = conn.SetReadDeadline(turn) // the read fails if this has
	defer context.AfterFunc(s.running, func() { _ = conn.SetReadDeadline(time.Now()) })()
	discarded, err := io.Copy(io.Discard, conn)
	if discarded > 0 {
		r.SetConnectionClose() // that was a body or a later request
	}
	switch {
	case s.running.Err() != nil:
		return errStopping
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.quota.Refill = max(0, c.quota.Refill-c.decision.Wait)
	default:
		c.decision.Allowed = false
	}
	return nil
}

// gateFailure follows on_error if limitd cannot decide. Its denial has the policy's status, which
// is the one that the proxy is set up to pass on.
func gateFailure(r *fasthttp.RequestCtx, gate *policy.Gate, err error) outcome {
	switch result := outcomeOf(err); {
	case errors.Is(err, limiter.ErrNoLeaseID):
		return result.reply(r, "the gate takes no policy with ACQUIRE, since it never learns when to release the lease")
	case result != unavailable:
		return result.reply(r, err.Error())
	case gate.DenyOnError:
		return result.replyAs(gate.Status, r, "The rate limiter is unavailable. Try again in 1 s.")
	}
	return unavailable
}
