package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/policy"
	"limitd/persist"
	"limitd/replication"
	"limitd/replication/cluster"
	"limitd/server"
	"limitd/server/web"
)

const (
	// drainTimeout is how long a stop waits for clients to take their last replies.
	drainTimeout = 5 * time.Second
	// reservedDescriptors are kept from RESP clients, for files and refusals.
	reservedDescriptors = 256
)

// node is a running limitd.
type node struct {
	*options
	log        *slog.Logger
	store      *engine.Store
	host       *commands.Host
	metrics    *web.Metrics
	policyFile *policy.Loader
	tls        *tls.Config
	cert       *certificate
	// snapshots is nil without --data-dir.
	snapshots        *persist.Dir
	skipLastSnapshot atomic.Bool
	// At most one of replication and cluster is set, and neither on an edge.
	replication *replication.Node
	cluster     *cluster.Cluster
	// policyText is the file as it was read before the cluster could take it.
	policyText []byte
	// httpListener is nil if HTTP is off.
	respListener, httpListener net.Listener
}

// serve runs the server until a signal or a SHUTDOWN.
func serve(o *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A log pipe that closes must not end the server.
	signal.Ignore(syscall.SIGPIPE)

	n := &node{options: o, log: slog.New(slog.NewTextHandler(os.Stderr, nil)), metrics: web.NewMetrics()}
	shutdown := func(save bool) {
		n.skipLastSnapshot.Store(!save)
		stop()
	}
	if err := n.setUp(ctx, shutdown); err != nil {
		return err
	}
	go tuneCollector(ctx, n.store, n.available)
	drain := n.startServers()
	if err := n.load(ctx); err != nil {
		drain()
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	go n.store.Maintain(ctx)
	failed, err := n.startPeering(ctx)
	if err != nil {
		drain()
		return err
	}

	for ctx.Err() == nil {
		select {
		case <-hangups:
			n.reload()
		case <-failed:
			stop()
		case <-ctx.Done():
		}
	}
	stop() // a second signal now ends the process at once
	n.log.Info("stopping")
	return errors.Join(n.stopPeering(drain), n.lastSnapshot())
}

// becomeReady opens the node to its clients.
func (n *node) becomeReady(ctx context.Context) {
	n.host.SetLoading(false)
	if n.policyFile != nil {
		go n.policyFile.Watch(ctx)
	}
	n.logReady()
}

// setUp does all that can fail for a wrong setting, before any client is served.
func (n *node) setUp(ctx context.Context, shutdown func(save bool)) error {
	passwords, err := n.passwords()
	if err != nil {
		return err
	}
	if n.tls, n.cert, err = n.serverTLS(); err != nil {
		return err
	}
	if err := n.measureMemory(); err != nil {
		return err
	}
	clock, err := n.openDataDir()
	if err != nil {
		return err
	}
	n.store = engine.New(engine.Config{Clock: clock, MaxMemory: n.maxMemory, Available: n.available, WhenFull: n.whenFull})
	config := commands.Config{
		Store: n.store, Snapshots: n.snapshots, Passwords: passwords, Version: buildVersion(), Log: n.log,
		Shutdown: shutdown, ObserveLatency: n.metrics.ObserveLatency,
	}
	if n.policies != "" {
		n.policyFile = policy.NewLoader(n.policies, n.store.Policies(), n.log)
		if n.peering.listen != "" {
			n.policyFile.Install = n.offerPolicies
		}
		if err := n.policyFile.Load(); err != nil {
			return err
		}
		config.ReloadPolicies, n.metrics.PolicyFile = n.policyFile.Reload, n.policyFile
	}

	open := passwords.User != "" || n.noAuth
	if n.respListener, err = listen("--listen", n.listen, open); err != nil {
		return err
	}
	if n.http != "off" {
		if n.httpListener, err = listen("--http", n.http, open); err != nil {
			return err
		}
	}
	config.Port = n.respListener.Addr().(*net.TCPAddr).Port
	config.ClientCeiling = max(descriptorLimit()-n.reserveForHTTP()-reservedDescriptors, descriptorLimit()/2)
	config.MaxClients = min(n.maxClients, config.ClientCeiling)
	if config.MaxClients < n.maxClients {
		n.log.Warn("the limit on open files (ulimit -n) allows fewer connections than --max-clients", "max_clients", config.MaxClients)
	}
	if err := n.setUpPeering(ctx, &config, open); err != nil {
		return err
	}
	n.host = commands.NewHost(config)
	n.host.SetLoading(n.snapshots != nil || n.peering.primary != "" || config.Edge != nil)
	return nil
}

// startServers returns the function that stops them gracefully.
func (n *node) startServers() (drain func()) {
	respServer, webServer := server.New(n.host, n.respListener, n.tls), web.NewServer(n.host, n.metrics, n.tls, n.web)
	go respServer.Serve()
	if n.httpListener != nil {
		go n.serveHTTP(webServer)
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		n.host.Hub.Close()
		respServer.Shutdown(ctx)
		if webServer.Shutdown(ctx) != nil {
			_ = webServer.Close() // the process is about to end
		}
	}
}

func (n *node) serveHTTP(s *web.Server) {
	if err := s.Serve(n.httpListener); !errors.Is(err, http.ErrServerClosed) {
		n.log.Error("the HTTP port has failed", "cause", err)
	}
}

func (n *node) logReady() {
	httpAddress := "off"
	if n.httpListener != nil {
		httpAddress = n.httpListener.Addr().String()
	}
	n.log.Info("ready", "resp", n.respListener.Addr().String(), "http", httpAddress, "tls", n.tls != nil,
		"max_memory", n.store.MaxMemory(), "version", n.host.Version)
}

// reload reads the policy file and the certificate again. What fails stays as it was.
func (n *node) reload() {
	if n.policyFile != nil {
		_ = n.policyFile.Reload() // it logs
	}
	if n.cert == nil {
		return
	}
	if err := n.cert.load(); err != nil {
		n.log.Error("the new certificate is refused; the old one stays", "cause", err)
	} else {
		n.log.Info("read the certificate")
	}
}
