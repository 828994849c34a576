package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"limitd/cmd/limitd/app"
	"limitd/cmd/limitd/collector"
	"limitd/engine"
)

// reservedDescriptors are kept from RESP clients, for files and refusals.
const reservedDescriptors = 256

// serve runs the server until a signal or a SHUTDOWN.
func serve(o *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A log pipe that closes must not end the server.
	signal.Ignore(syscall.SIGPIPE)

	config := app.Config{Version: buildVersion(), PolicyFile: o.policies, Web: o.web, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	cert, err := o.configure(&config)
	if err != nil {
		return err
	}
	node, err := app.New(ctx, config)
	if err != nil {
		return err
	}
	go collector.Run(ctx, node.Store, o.available)
	go func() {
		for range hangups {
			node.ReloadPolicies()
			cert.reload(config.Log)
		}
	}()
	return node.Run()
}

// configure reads the files and opens the ports that the options name. The certificate is nil if TLS is off.
func (o *options) configure(config *app.Config) (cert *certificate, err error) {
	if config.Passwords, err = o.passwords(); err != nil {
		return nil, err
	}
	if config.TLS, cert, err = o.serverTLS(); err != nil {
		return nil, err
	}
	if err := o.measureMemory(); err != nil {
		return nil, err
	}
	config.Engine = engine.Config{Clock: engine.SystemClock(), MaxMemory: o.maxMemory, Available: o.available, WhenFull: o.whenFull}
	if o.dataDir != "" {
		config.Snapshots.Interval = o.snapshotInterval
		if config.Snapshots.Path, err = filepath.Abs(o.dataDir); err != nil {
			return nil, err
		}
	}
	open := config.Passwords.User != "" || o.noAuth
	if config.RESP, config.Port, err = listen("--listen", o.listen, open); err != nil {
		return nil, err
	}
	if o.http != "off" {
		if config.HTTP, _, err = listen("--http", o.http, open); err != nil {
			return nil, err
		}
	}
	o.shareDescriptors(config)
	return cert, o.setUpPeering(config, open)
}

// shareDescriptors bounds the connections by the limit on open files, of which HTTP gets at most a quarter.
func (o *options) shareDescriptors(config *app.Config) {
	all := descriptorLimit()
	left := all - reservedDescriptors
	if config.HTTP != nil {
		config.Web.MaxClients = min(o.web.MaxClients, all/4)
		left -= config.Web.MaxClients
	}
	config.ClientCeiling = max(left, all/2)
	config.MaxClients = min(o.maxClients, config.ClientCeiling)
	if config.Web.MaxClients < o.web.MaxClients {
		config.Log.Warn("the limit on open files (ulimit -n) allows fewer connections than --max-http-clients", "max_http_clients", config.Web.MaxClients)
	}
	if config.MaxClients < o.maxClients {
		config.Log.Warn("the limit on open files (ulimit -n) allows fewer connections than --max-clients", "max_clients", config.MaxClients)
	}
}
