// Package commandstest makes the hosts that other packages' tests run commands on.
package commandstest

import (
	"cmp"
	"context"
	"log/slog"

	"limitd/commands"
	"limitd/commands/all"
	"limitd/engine/decide"
	"limitd/replication"
	"limitd/replication/rpc"
	"limitd/replication/standalone"
	"limitd/server/node"
)

// NewHost returns the host of a single server that takes 1,000 clients and serves no edges. n needs only its store.
func NewHost(n *node.Node, config commands.Config) *commands.Host {
	n.Decider = decide.New(n.Store)
	n.Log = cmp.Or(n.Log, slog.New(slog.DiscardHandler))
	n.Clients.Max.Store(1000)
	config.Table = all.Table
	n.Backend = standalone.New(n.Store, n.Decider, replication.NewNode(context.Background(), n.Store, rpc.Security{}, n.Log), "")
	host := commands.NewHost(n, config)
	_ = n.Backend.Start(host, func() {}) // a single server always starts
	return host
}
