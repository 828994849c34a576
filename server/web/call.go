package web

import (
	"encoding/json"
	"fmt"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication/backend"
)

// call is one decision: its request and its result. Calls are pooled, since a request is large.
type call struct {
	request  decide.Request
	decision decide.Decision
	quota    decide.Quota
}

var calls = sync.Pool{New: func() any { return new(call) }}

// decide runs a limit command, or a chain of them, in database 0.
func (s *Server) decide(c *call, args [][]byte) error {
	r := &c.request
	if err := r.Parse(args); err != nil {
		return err
	}
	if !s.node.Ready() {
		return errNotReady
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	r.At = s.node.Store.Now()
	r.Quota = &c.quota
	return backend.Decide(s.node.Backend, r, &c.decision)
}

// mustWait says whether the call was given a later turn in a leaky bucket.
func (c *call) mustWait() bool { return c.decision.Allowed && c.decision.Wait > 0 }

// maxFieldInteger is the largest integer of a structured header field, one below the largest limit.
const maxFieldInteger = 999_999_999_999_999

// setHeaders describes the decision, unless no limit was enforced.
func (c *call) setHeaders(header *fasthttp.ResponseHeader) {
	if !c.quota.Enforced {
		return
	}
	d := &c.decision
	header.Add("X-RateLimit-Limit", itoa(d.Limit))
	header.Add("X-RateLimit-Remaining", itoa(d.Remaining))
	header.Add("X-RateLimit-Reset", seconds(c.request.At.Wall+d.Reset))

	name := quotePolicyName(c.request.Terms[c.quota.Term].Policy)
	window := `;qu="concurrent-requests"`
	if c.quota.Span > 0 {
		window = ";w=" + seconds(c.quota.Span)
	}
	header.Add("RateLimit-Policy", name+";q="+itoa(min(d.Limit, maxFieldInteger))+window)
	header.Add("RateLimit", name+";r="+itoa(min(d.Remaining, maxFieldInteger))+";t="+seconds(c.quota.Refill))
	if !d.Allowed && d.Wait != limiter.Never {
		header.Add("Retry-After", seconds(d.Wait))
	}
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func seconds(t limiter.Micros) string { return itoa(t.CeilTo(limiter.Second)) }

// quotePolicyName returns a structured field's string, which can hold only ASCII.
func quotePolicyName(name []byte) string {
	if name == nil {
		return `"default"`
	}
	text := []byte{'"'}
	for _, c := range name {
		switch {
		case c == '"' || c == '\\':
			text = append(text, '\\', c)
		case c < ' ' || c > '~':
			text = fmt.Appendf(text, "%%%02X", c)
		default:
			text = append(text, c)
		}
	}
	return string(text) + `"`
}

// decisionBody is the JSON of a decision.
type decisionBody struct {
	Allowed   bool        `json:"allowed"`
	Limit     int64       `json:"limit"`
	Remaining int64       `json:"remaining"`
	WaitMS    int64       `json:"wait_ms"`
	ResetMS   int64       `json:"reset_ms"`
	Position  json.Number `json:"position,omitempty"`
	// The rest is for a denial. RetryAfter is null if the call can never pass.
	Error      string          `json:"error,omitempty"`
	Message    string          `json:"message,omitempty"`
	RetryAfter json.RawMessage `json:"retry_after,omitempty"`
}

// reply writes the decision with its headers and body. result is allowed, or the kind of denial.
func (c *call) reply(r *fasthttp.RequestCtx, status int, result outcome) outcome {
	d := &c.decision
	body := decisionBody{
		Allowed:   d.Allowed,
		Limit:     d.Limit,
		Remaining: d.Remaining,
		WaitMS:    d.Wait.CeilTo(limiter.Millisecond),
		ResetMS:   d.Reset.CeilTo(limiter.Millisecond),
	}
	if c.request.IsChain() {
		body.Position = json.Number(itoa(int64(d.Position)))
	}
	if !d.Allowed {
		body.Error = outcomes[result].name
		body.Message = "This request costs more than the limit allows."
		body.RetryAfter = []byte("null")
		if d.Wait != limiter.Never {
			body.Message = "Too many requests. Try again in " + seconds(d.Wait) + " s."
			body.RetryAfter = []byte(seconds(d.Wait))
		}
	}
	c.setHeaders(&r.Response.Header)
	writeJSON(r, status, &body)
	return result
}
