// Package web serves limitd's HTTP port: decisions, the status page, metrics and health checks.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"limitd/engine/limiter"
	"limitd/server/node"
)

// Every wait and buffer of a request has a bound.
const (
	requestTimeout = 10 * time.Second
	// replyTimeout counts from the end of the head, and outlasts a body that is slow to come.
	replyTimeout  = 2 * requestTimeout
	idleTimeout   = 2 * time.Minute
	maxHeaderSize = 64 << 10
	maxBodySize   = 64 << 10
)

// Options is the settings of the HTTP port.
type Options struct {
	// MaxClients bounds the connections. It is at least MinClients.
	MaxClients     int
	TrustedProxies Proxies
	// OpenGate serves the gate without the password.
	OpenGate bool
}

// site answers every path of the port.
type site struct {
	Options
	host    *node.Node
	mux     *http.ServeMux
	traffic traffic
	started limiter.Micros
	secure  bool
	// anonymous is the role of a request without a password.
	anonymous node.Role
	// running ends when the server starts to shut down.
	running context.Context
	server  *http.Server
	lanes   sync.WaitGroup
}

// Server serves the HTTP port.
type Server struct {
	*http.Server
	site *site
	stop func()
}

// Shutdown answers the requests under way, held ones by their on_error, and closes the connections.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	if err := s.Server.Shutdown(ctx); err != nil {
		return err
	}
	lanesEnded := make(chan struct{})
	go func() {
		s.site.lanes.Wait()
		close(lanesEnded)
	}()
	select {
	case <-lanesEnded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NewServer returns the server for the HTTP port. tlsConfig is nil for plain HTTP.
func NewServer(host *node.Node, metrics *Metrics, tlsConfig *tls.Config, options Options) *Server {
	running, stop := context.WithCancel(context.Background())
	s := &site{Options: options, host: host, mux: http.NewServeMux(), anonymous: host.Passwords.Anonymous(), running: running}
	s.started = host.Store.Now().Mono
	s.traffic.maxConnections, s.traffic.host, s.secure = int64(options.MaxClients), host, tlsConfig != nil
	s.mux.Handle("GET /metrics", metrics.handler(host, &s.traffic))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !host.Ready() {
			http.Error(w, errLoading.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	s.mux.HandleFunc(checkPath, func(w http.ResponseWriter, r *http.Request) { s.serveDecision(checkEndpoint, w, r) })
	s.routeStatusPage()

	s.server = &http.Server{
		Handler: s, TLSConfig: tlsConfig.Clone(), ConnState: s.traffic.track, ConnContext: markReturned, Protocols: new(http.Protocols),
		ReadTimeout: requestTimeout, WriteTimeout: replyTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderSize,
		// These are clients' faults, such as failed handshakes, and can come at any rate.
		ErrorLog: slog.NewLogLogger(host.Log.Handler(), slog.LevelDebug),
	}
	// Without HTTP/2, the bound on connections is a bound on requests too.
	s.server.Protocols.SetHTTP1(true)
	return &Server{s.server, s, stop}
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.traffic.crowded() {
		w.Header().Set("Connection", "close")
	} else if s.serveInLane(w, r) {
		return
	}
	// The gate's path can end in the end user's. The mux would tidy that up, and answer
	// /v1/gate/api/../lax with a redirect to another policy.
	if strings.HasPrefix(r.URL.Path, gatePath) {
		s.serveDecision(gateEndpoint, w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}
