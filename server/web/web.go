// Package web serves limitd's HTTP port.
package web

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"limitd/commands"
)

// Every wait and buffer of a request has a bound.
const (
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderSize  = 64 << 10
)

// NewServer returns the server for the HTTP port. tlsConfig is nil for plain HTTP.
func NewServer(host *commands.Host, metrics *Metrics, tlsConfig *tls.Config) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.handler(host))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !host.Ready() {
			http.Error(w, "loading", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return &http.Server{
		Handler: mux, TLSConfig: tlsConfig.Clone(),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderSize,
		// These are clients' faults, such as failed handshakes, and can come at any rate.
		ErrorLog: slog.NewLogLogger(host.Log.Handler(), slog.LevelDebug),
	}
}
