// Package app puts a whole node together from its parts, and runs it.
//
// It reads no flags and handles no signals. Its clock, disk and network are given to it, so tests can run many nodes in
// one process.
package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"limitd/commands"
	"limitd/commands/all"
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/policy"
	"limitd/persist"
	"limitd/replication/cluster"
	"limitd/replication/edge"
	"limitd/replication/rpc"
	"limitd/server/node"
	"limitd/server/respserver"
	"limitd/server/web"
)

// drainTimeout is how long a stop waits for clients to take their last replies.
const drainTimeout = 5 * time.Second

// Config describes a node.
type Config struct {
	Engine engine.Config
	// Snapshots has no Path on a node without a data directory. New fills in its clock and its log.
	Snapshots  persist.Config
	PolicyFile string
	Passwords  node.Passwords
	Version    string
	Log        *slog.Logger

	// HTTP is nil if that port is off. Port is the number of the RESP port.
	RESP, HTTP                net.Listener
	Port                      int
	TLS                       *tls.Config
	MaxClients, ClientCeiling int
	Web                       web.Options

	// At most one of Cluster and Edge is set. New fills in its store, its decider and its log.
	Cluster *cluster.Config
	Edge    *edge.Config
	// A node that is neither has Security for its replicas, and follows Primary if that is set.
	Security rpc.Security
	Primary  string
	// DialPrimary, if not nil, takes the place of Security.Connect.
	DialPrimary func(ctx context.Context, address string) (net.Conn, error)
}

// App is a node that is ready to Run.
type App struct {
	Config
	Store      *engine.Store
	host       *commands.Host
	metrics    *web.Metrics
	policyFile *policy.Loader
	// snapshots is nil without a data directory.
	snapshots        *persist.Dir
	skipLastSnapshot atomic.Bool

	// ctx ends when the node is to stop.
	ctx  context.Context
	stop context.CancelFunc
}

// New does all that can fail for a wrong setting, before any client is served. The node stops when ctx ends.
func New(ctx context.Context, config Config) (*App, error) {
	a := &App{Config: config, metrics: web.NewMetrics()}
	a.ctx, a.stop = context.WithCancel(ctx)
	if err := a.openDataDir(); err != nil {
		return nil, err
	}
	a.Store = engine.New(a.Engine)
	n := &node.Node{
		Store: a.Store, Decider: decide.New(a.Store), Snapshots: a.snapshots,
		Passwords: a.Passwords, Version: a.Version, Port: a.Port, Log: a.Log,
	}
	n.Clients.Max.Store(int64(a.MaxClients))
	n.SetLoading(a.snapshots != nil || a.Primary != "" || a.Edge != nil)
	a.host = commands.NewHost(n, commands.Config{
		Table: all.Table, ClientCeiling: a.ClientCeiling, Shutdown: a.shutdown, ObserveLatency: a.metrics.ObserveLatency,
	})
	if a.PolicyFile != "" {
		a.policyFile = policy.NewLoader(a.PolicyFile, a.Store.Policies(), a.Log)
		a.host.ReloadPolicies = a.policyFile.Reload
		a.metrics.PolicyFile = a.policyFile
	}
	n.Backend = a.chooseBackend()
	if a.policyFile != nil {
		return a, a.policyFile.Load()
	}
	return a, nil
}

func (a *App) shutdown(save bool) {
	a.skipLastSnapshot.Store(!save)
	a.stop()
}

func (a *App) openDataDir() (err error) {
	if a.Snapshots.Path == "" {
		return nil
	}
	a.Snapshots.Clock, a.Snapshots.Log = a.Engine.Clock, a.Log
	if a.snapshots, err = persist.Open(a.Snapshots); err != nil {
		return err
	}
	a.Engine.Clock = a.snapshots.Clock
	return nil
}

// Run serves until the node is told to stop or cannot go on, and then stops it in good order.
func (a *App) Run() error {
	ended := make(chan error, 1)
	go func() { ended <- a.serve() }()
	ticks := time.Tick(engine.LockCheckInterval)
	toldToStop := a.ctx.Done()
	// A stop takes every shard, so a node that is stuck ends without one.
	for a.ctx.Err() == nil || !a.Store.Stuck() {
		select {
		case err := <-ended:
			return err
		case <-toldToStop:
			toldToStop = nil
		case <-ticks:
			a.checkLocks()
		}
	}
	return errors.New("stopped without a last snapshot, because a shard is stuck")
}

func (a *App) checkLocks() {
	switch changed := a.Store.CheckLocks(); {
	case changed && a.Store.Stuck():
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a strings.Builder never fails
		a.Log.Error("a shard has stayed locked for 5 s, so this node is not ready", "goroutines", stacks.String())
	case changed:
		a.Log.Warn("no shard is stuck any more")
	}
}

func (a *App) serve() error {
	defer a.stop()
	drain := a.startServers()
	if err := a.load(); err != nil {
		drain()
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	var background sync.WaitGroup
	defer background.Wait()
	// Snapshots go on while a stopping node hands its slots over.
	working, stopWork := context.WithCancel(context.Background())
	defer stopWork()
	background.Go(func() { a.Store.Maintain(working) })
	if a.snapshots != nil {
		background.Go(func() { a.snapshots.Run(working) })
	}
	if err := a.host.Backend.Start(a.host, a.becomeReady); err != nil {
		drain()
		return err
	}
	select {
	case <-a.host.Backend.Failed():
	case <-a.ctx.Done():
	}
	a.stop()
	a.Log.Info("stopping")
	return errors.Join(a.host.Backend.Stop(drain), a.lastSnapshot())
}

// Close gives back the data directory and the memory of a node whose Run has returned.
func (a *App) Close() {
	if a.snapshots != nil {
		a.snapshots.Close()
	}
	a.Store.Close()
}

// ReloadPolicies reads the policy file again, if there is one. It logs a failure, and the old policies then stay.
func (a *App) ReloadPolicies() {
	if a.policyFile != nil {
		_ = a.policyFile.Reload() // it logs
	}
}

// load restores the last snapshot while clients are told to wait.
func (a *App) load() error {
	if a.snapshots == nil {
		return nil
	}
	if err := a.snapshots.Load(a.ctx, a.Store); err != nil {
		return err
	}
	if mode := a.Store.Policies().ServerMode(); mode != policy.Enforce {
		a.Log.Warn("no limit is enforced until CONFIG SET mode enforce", "mode", mode)
	}
	return nil
}

func (a *App) lastSnapshot() error {
	if a.snapshots == nil || a.skipLastSnapshot.Load() {
		return nil
	}
	if err := a.snapshots.Save(); err != nil {
		return fmt.Errorf("the last snapshot failed, so changes of the last %s are lost: %w", a.snapshots.Status().Age, err)
	}
	a.Log.Info("wrote the last snapshot")
	return nil
}

// becomeReady opens the node to its clients.
func (a *App) becomeReady() {
	a.host.SetLoading(false)
	if a.policyFile != nil {
		go a.policyFile.Watch(a.ctx)
	}
	httpAddress := "off"
	if a.HTTP != nil {
		httpAddress = a.HTTP.Addr().String()
	}
	a.Log.Info("ready", "resp", a.RESP.Addr().String(), "http", httpAddress, "tls", a.TLS != nil,
		"max_memory", a.Store.MaxMemory(), "version", a.Version)
}

// startServers returns the function that stops them gracefully.
func (a *App) startServers() (drain func()) {
	respServer := respserver.New(a.host, a.RESP, a.TLS)
	webServer := web.NewServer(a.host.Node, a.metrics, a.TLS, a.Web)
	go respServer.Serve()
	if a.HTTP != nil {
		go func() {
			if err := webServer.Serve(a.HTTP); err != nil {
				a.Log.Error("the HTTP port has failed", "cause", err)
			}
		}()
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		respServer.Shutdown(ctx)
		_ = webServer.Shutdown(ctx) // connections that outlast the time-out end with the process
	}
}
