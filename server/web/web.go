// Package web serves limitd's HTTP port: decisions, the status page, metrics and health checks.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"limitd/engine/limiter"
	"limitd/server/node"
)

// Every wait and buffer of a request has a bound.
const (
	requestTimeout = 10 * time.Second
	// replyTimeout counts from the end of the headers, and outlasts a body that is slow to come.
	replyTimeout  = 2 * requestTimeout
	idleTimeout   = 2 * time.Minute
	maxHeaderSize = 64 << 10
	maxBodySize   = 64 << 10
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

// Server serves the HTTP port. Shutdown answers the requests under way, held ones by their
// policy's on_error, and closes the connections.
type Server struct {
	*http.Server
	options Options
	node    *node.Node
	mux     http.ServeMux
	started limiter.Micros
	// anonymous is the role of a request without a password.
	anonymous node.Role

	connections, refused, held atomic.Int64
	checks, gateRequests       outcomeCounts
}

// NewServer returns the server for the HTTP port. tlsConfig is nil for plain HTTP.
func NewServer(n *node.Node, metrics *Metrics, tlsConfig *tls.Config, options Options) *Server {
	s := &Server{options: options, node: n, started: n.Store.Now().Mono, anonymous: n.Passwords.Anonymous()}
	s.mux.Handle("GET /metrics", metrics.handler(s))
	s.mux.HandleFunc("GET /healthz", healthy)
	s.mux.HandleFunc("GET /readyz", s.ready)
	s.routeStatusPage()

	running, stop := context.WithCancelCause(context.Background())
	s.Server = &http.Server{
		Handler:        http.HandlerFunc(s.route),
		BaseContext:    func(net.Listener) context.Context { return running },
		TLSConfig:      tlsConfig.Clone(),
		Protocols:      new(http.Protocols),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   replyTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderSize,
		// These are clients' faults, such as failed handshakes, and can come at any rate.
		ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
	}
	// Without HTTP/2, the bound on connections is a bound on requests too.
	s.Protocols.SetHTTP1(true)
	s.RegisterOnShutdown(func() { stop(errStopping) })
	return s
}

// Serve serves a listener's connections, with TLS if that is on, until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if s.TLSConfig != nil {
		return s.ServeTLS(meteredListener{listener, s, tlsConnBytes}, "", "")
	}
	return s.Server.Serve(meteredListener{listener, s, plainConnBytes})
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if int(s.connections.Load()) > s.options.MaxClients*3/4 {
		w.Header().Set("Connection", "close")
	}
	switch {
	// The gate's path can end in the end user's. The mux would tidy that up, and answer
	// /v1/gate/api/../lax with a redirect to another policy.
	case strings.HasPrefix(r.URL.Path, gatePath):
		s.gateRequests[s.gate(w, r)].Add(1)
	case r.URL.Path == checkPath:
		s.checks[s.check(w, r)].Add(1)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func healthy(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if !s.node.Ready() {
		http.Error(w, errNotReady.Error(), http.StatusServiceUnavailable)
		return
	}
	healthy(w, r)
}
