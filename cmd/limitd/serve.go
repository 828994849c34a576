package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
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

	cert, err := o.configure()
	if err != nil {
		return err
	}
	node, err := app.New(ctx, o.Config)
	if err != nil {
		return err
	}
	go collector.Run(ctx, node.Store, o.Engine.Available)
	go func() {
		for range hangups {
			node.ReloadPolicies()
			cert.reload(o.Log)
		}
	}()
	return node.Run()
}

// configure reads the files and opens the ports that the options name. The certificate is nil if TLS is off.
func (o *options) configure() (cert *certificate, err error) {
	o.Version = buildVersion()
	o.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	o.Engine.Clock = engine.SystemClock()
	if o.Passwords, err = o.passwords(); err != nil {
		return nil, err
	}
	if o.TLS, cert, err = o.serverTLS(); err != nil {
		return nil, err
	}
	if err := o.measureMemory(); err != nil {
		return nil, err
	}
	if o.dataDir != "" {
		if o.Snapshots.Path, err = filepath.Abs(o.dataDir); err != nil {
			return nil, err
		}
	}
	open := o.Passwords.User != "" || o.noAuth
	if o.RESP, o.Port, err = listen("--listen", o.listen, open); err != nil {
		return nil, err
	}
	if o.http != "off" {
		if o.HTTP, _, err = listen("--http", o.http, open); err != nil {
			return nil, err
		}
	}
	o.shareDescriptors()
	return cert, o.setUpPeering(open)
}

// shareDescriptors bounds the connections by the limit on open files, of which HTTP gets at most a quarter.
func (o *options) shareDescriptors() {
	bound := func(flag string, clients *int, most int) {
		if *clients > most {
			*clients = most
			o.Log.Warn("the limit on open files (ulimit -n) allows fewer connections than --"+flag, strings.ReplaceAll(flag, "-", "_"), most)
		}
	}
	all := descriptorLimit()
	left := all - reservedDescriptors
	if o.HTTP != nil {
		bound("max-http-clients", &o.Web.MaxClients, all/4)
		left -= o.Web.MaxClients
	}
	o.ClientCeiling = max(left, all/2)
	bound("max-clients", &o.MaxClients, o.ClientCeiling)
}
