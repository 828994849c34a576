package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"limitd/engine"
	"limitd/engine/policy"
)

// outcome is how a request ended. Its name is the error field of the body, and a metric's label.
type outcome uint8

const (
	allowed outcome = iota
	rateLimited
	queueFull
	unavailable
	badRequest
	unauthorized
	forbidden
	unknownPolicy
	wrongMethod
	tooLarge
)

// outcomeCounts counts the requests to one path.
type outcomeCounts [len(outcomes)]atomic.Uint64

var outcomes = [...]struct {
	name   string
	status int
}{
	allowed:       {"allowed", http.StatusOK},
	rateLimited:   {"rate_limited", http.StatusTooManyRequests},
	queueFull:     {"queue_full", http.StatusTooManyRequests},
	unavailable:   {"unavailable", http.StatusServiceUnavailable},
	badRequest:    {"bad_request", http.StatusBadRequest},
	unauthorized:  {"unauthorized", http.StatusUnauthorized},
	forbidden:     {"forbidden", http.StatusForbidden},
	unknownPolicy: {"unknown_policy", http.StatusNotFound},
	wrongMethod:   {"method_not_allowed", http.StatusMethodNotAllowed},
	tooLarge:      {"too_large", http.StatusRequestEntityTooLarge},
}

var (
	errNotReady = errors.New("limitd is loading its data, is a replica, is out of touch with its cluster, or is stuck")
	errStopping = errors.New("limitd is stopping")
)

// outcomeOf tells what limitd cannot decide from what the caller got wrong. Only the first may
// fail open, or an end user could pass the gate by sending nonsense.
func outcomeOf(err error) outcome {
	switch {
	case errors.Is(err, engine.ErrOutOfMemory), errors.Is(err, engine.ErrUnavailable), errors.Is(err, errNotReady), errors.Is(err, errStopping):
		return unavailable
	case errors.Is(err, policy.ErrUnknown):
		return unknownPolicy
	}
	return badRequest
}

// reply answers with an error, under o's usual status.
func (o outcome) reply(r *fasthttp.RequestCtx, message string) outcome {
	return o.replyAs(outcomes[o].status, r, message)
}

func (o outcome) replyAs(status int, r *fasthttp.RequestCtx, message string) outcome {
	if o == unavailable {
		r.Response.Header.Set("Retry-After", "1")
	}
	// The message may quote the request.
	r.Response.Header.Set("X-Content-Type-Options", "nosniff")
	writeJSON(r, status, map[string]string{"error": outcomes[o].name, "message": message})
	return o
}

func writeJSON(r *fasthttp.RequestCtx, status int, body any) {
	r.SetContentType("application/json")
	r.SetStatusCode(status)
	_ = json.NewEncoder(r).Encode(body) // it writes to memory
}
