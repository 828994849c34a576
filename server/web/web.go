// Package web serves limitd's HTTP port: decisions, the status page, metrics and health checks.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"limitd/engine/limiter"
	"limitd/server/node"
)

// Every wait and buffer of a request has a bound.
const (
	requestTimeout = 10 * time.Second
	replyTimeout   = 20 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderSize  = 64 << 10
	maxBodySize    = 64 << 10
	// maxKeptBody is the largest buffer for a body that is used again.
	maxKeptBody = 4 << 10
)

// MinClients is the lowest bound on connections that leaves room for each of their uses.
const MinClients = 4

// Options is the settings of the HTTP port.
type Options struct {
	// MaxClients bounds the connections. Requests that the gate holds may take half of them, and
	// kept-alive ones three quarters, so neither shuts out a probe or a scrape.
	MaxClients     int
	TrustedProxies Proxies
	// OpenGate serves the gate without the password.
	OpenGate bool
}

// Server serves the HTTP port.
type Server struct {
	http    fasthttp.Server
	tls     *tls.Config
	options Options
	node    *node.Node
	// pages has the handlers of the paths that take only GET.
	pages   map[string]fasthttp.RequestHandler
	started limiter.Micros
	// anonymous is the role of a request without a password.
	anonymous node.Role
	// running ends at Shutdown.
	running context.Context
	stop    context.CancelFunc

	connections, refused, held atomic.Int64
	checks, gateRequests       outcomeCounts
}

// NewServer returns the server for the HTTP port. tlsConfig is nil for plain HTTP.
func NewServer(n *node.Node, metrics *Metrics, tlsConfig *tls.Config, options Options) *Server {
	s := &Server{tls: tlsConfig, options: options, node: n, started: n.Store.Now().Mono, anonymous: n.Passwords.Anonymous()}
	s.running, s.stop = context.WithCancel(context.Background())
	s.pages = map[string]fasthttp.RequestHandler{"/metrics": metrics.handler(s), "/healthz": healthy, "/readyz": s.ready}
	s.addStatusPage()
	fasthttp.SetBodySizePoolLimit(maxKeptBody, maxKeptBody)
	s.http = fasthttp.Server{
		Handler:            s.serve,
		ErrorHandler:       refuseMalformed,
		ReadTimeout:        requestTimeout,
		WriteTimeout:       replyTimeout,
		IdleTimeout:        idleTimeout,
		ReadBufferSize:     maxHeaderSize,
		MaxRequestBodySize: maxBodySize,
		Concurrency:        2 * options.MaxClients, // the listener enforces the bound
		// The gate decides without the body, whatever its size and type.
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		CloseOnShutdown:              true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		SecureErrorLogMessage:        true,
		// These are clients' faults, such as failed handshakes, and can come at any rate.
		Logger: slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
	}
	return s
}

// Serve serves a listener's connections, with TLS if that is on, until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if s.tls != nil {
		return s.http.Serve(tls.NewListener(meteredListener{listener, s, tlsConnBytes}, s.tls))
	}
	return s.http.Serve(meteredListener{listener, s, plainConnBytes})
}

// Shutdown answers the requests under way, held ones by their policy's on_error, and closes the connections.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	return s.http.ShutdownWithContext(ctx)
}

func (s *Server) serve(r *fasthttp.RequestCtx) {
	defer s.finish(r)
	r.Response.Header.DisableNormalizing() // which would change the spelling of RateLimit
	if int(s.connections.Load()) > s.options.MaxClients*3/4 {
		r.SetConnectionClose()
	}
	// The gate's path can end in the end user's. Tidied up, /v1/gate/api/../lax would name another policy.
	path := string(r.URI().PathOriginal())
	switch page := s.pages[path]; {
	case strings.HasPrefix(path, gatePath):
		s.gateRequests[s.gate(r, path[len(gatePath):])].Add(1)
	case path == checkPath:
		s.checks[s.check(r)].Add(1)
	case page == nil:
		writeText(r, http.StatusNotFound, "there is no such page")
	case r.IsGet() || r.IsHead():
		page(r)
	default:
		r.Response.Header.Set("Allow", "GET, HEAD")
		writeText(r, http.StatusMethodNotAllowed, "use GET")
	}
}

// finish keeps a handler's panic from ending the process. It also drops the buffers of the request's line and headers, in
// which an idle connection would keep the largest value that each has ever had.
func (s *Server) finish(r *fasthttp.RequestCtx) {
	if cause := recover(); cause != nil {
		s.node.Complain("closing an HTTP connection after an internal fault", "cause", cause, "stack", string(debug.Stack()))
		r.Error("limitd has had an internal fault", http.StatusInternalServerError)
		r.SetConnectionClose()
	}
	// Small ones are dropped only now and then, since making them anew costs a sixth of a request.
	const small, oneIn = 1 << 10, 16
	if len(r.Request.Header.RawHeaders())+len(r.RequestURI()) > small || rand.N(oneIn) == 0 {
		*r.URI() = fasthttp.URI{}
		r.Request.Header = fasthttp.RequestHeader{}
	}
}

// refuseMalformed answers a request that could not be read.
func refuseMalformed(r *fasthttp.RequestCtx, err error) {
	switch _, isLong := errors.AsType[*fasthttp.ErrSmallBuffer](err); {
	case isLong:
		tooLarge.replyAs(http.StatusRequestHeaderFieldsTooLarge, r, "the request line and the headers are longer than 64 KiB")
	case errors.Is(err, os.ErrDeadlineExceeded):
		badRequest.replyAs(http.StatusRequestTimeout, r, "the request has not come whole within 10 s")
	default:
		badRequest.reply(r, "cannot read the request: "+err.Error())
	}
}

func writeText(r *fasthttp.RequestCtx, status int, line string) {
	r.SetStatusCode(status)
	r.SetContentType("text/plain; charset=utf-8")
	r.SetBodyString(line + "\n")
}

func healthy(r *fasthttp.RequestCtx) { writeText(r, http.StatusOK, "ok") }

func (s *Server) ready(r *fasthttp.RequestCtx) {
	if !s.node.Ready() {
		writeText(r, http.StatusServiceUnavailable, errNotReady.Error())
		return
	}
	healthy(r)
}
