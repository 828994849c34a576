// Package admin is the commands on connections, and those with which operators and their tools run a server.
package admin

import (
	"limitd/commands"
	"limitd/replication/backend"
)

// RedisVersion is the Redis whose behaviour limitd follows. Clients pick features by it.
const RedisVersion = "8.8.0"

// Families is this package's part of the command table.
var Families = []*commands.Family{connectionFamily, serverFamily, snapshotFamily, replicationFamily, clusterFamily}

// lockFree returns the row of a command that needs no shard.
func lockFree(name, syntax string, flags commands.Flags, run commands.Handler, summary string) *commands.Command {
	return &commands.Command{Name: name, Syntax: syntax, Locks: commands.NoLocks, Flags: flags, Run: run, Summary: summary}
}

// either returns one of two words.
func either(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

// redisRole returns master, or the word for a replica, which differs from one command to the next.
func redisRole(h *commands.Host, replica string) string {
	return either(h.Backend.Check(backend.Writes) == nil, "master", replica)
}

func hasCluster(h *commands.Host) bool { return h.Backend.Role().RedisMode == "cluster" }
