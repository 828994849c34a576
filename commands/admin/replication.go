package admin

import (
	"context"
	"math"
	"net"
	"time"

	"limitd/commands"
	"limitd/replication"
	"limitd/replication/backend"
	"limitd/replication/edge"
)

var replicationFamily = &commands.Family{
	Group: "server", Title: "Replication",
	Notes: "[Replication](replication.md) explains primaries and replicas. A cluster needs none of these.",
	Commands: []*commands.Command{
		{Name: "replicaof", Syntax: "<host port|NO ONE>", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: withReplication(replicaOf),
			Summary: "Makes the server a replica, whose data the primary's replaces, or a primary again."},
		{Name: "wait", Syntax: "numreplicas timeout", Locks: commands.Unlocked, Run: withReplication(wait),
			Summary: "Waits until replicas have all earlier changes, and counts those that do.",
			Notes:   "The timeout is in milliseconds. 0, or any longer one, waits a minute."},
		{Name: "role", Locks: commands.NoLocks, Flags: commands.NoScript | commands.WhileLoading | commands.Fast, Run: role, Summary: "Gives the server's role.",
			Notes: "limitd has no replication offsets, and gives 0 for them."},
		{Name: replication.SyncCommand, Locks: commands.Unlocked, Flags: commands.BeforeAuth, Run: withReplication(startStream),
			Summary: "Is how a replica asks for its stream."},
		{Name: edge.SyncCommand, Syntax: "[ADMIN]", Locks: commands.Unlocked, Flags: commands.BeforeAuth, Run: startEdgeLink,
			Summary: "Is how an edge connects to its upstream."},
	},
}

func withReplication(run func(*commands.Call, backend.Replication) error) commands.Handler {
	return func(c *commands.Call) error {
		role, err := c.Host.Backend.Replication()
		if err != nil {
			return commands.NotAllowed(c.Command, err)
		}
		return run(c, role)
	}
}

func replicaOf(c *commands.Call, role backend.Replication) error {
	if commands.Is(c.Args[1], "no") && commands.Is(c.Args[2], "one") {
		role.Follow("")
		return c.OK()
	}
	if port, err := commands.ParseInt(c.Args[2]); err != nil || port < 1 || port > math.MaxUint16 {
		return commands.Error("ERR Invalid master port")
	}
	wasPrimary := c.Host.Backend.Check(backend.Writes) == nil
	role.Follow(net.JoinHostPort(string(c.Args[1]), string(c.Args[2])))
	if wasPrimary {
		// A pool that kept its connections would get READONLY for good. Closed ones make it look for the primary.
		kill(c, clientsThat(c, func(s *commands.Session) bool { return s != c.Session }))
	}
	return c.OK()
}

func wait(c *commands.Call, role backend.Replication) error {
	const longest = time.Minute
	enough, enoughErr := commands.ParseInt(c.Args[1])
	timeout, timeoutErr := commands.ParseInt(c.Args[2])
	switch {
	case c.Host.Backend.Check(backend.Writes) != nil:
		return commands.Error("ERR WAIT cannot be used with replica instances.")
	case enoughErr != nil || timeoutErr != nil:
		return commands.ErrNotInteger
	case timeout < 0:
		return commands.Error("ERR timeout is negative")
	case timeout == 0 || timeout > longest.Milliseconds():
		timeout = longest.Milliseconds()
	}
	connected, done := c.Peer.Blocked()
	defer done()
	ctx, cancel := context.WithTimeout(connected, time.Duration(timeout)*time.Millisecond)
	defer cancel()
	return c.Int(role.Wait(ctx, int(min(enough, math.MaxInt32))))
}

func startStream(c *commands.Call, role backend.Replication) error {
	if c.Host.Backend.Check(backend.Writes) != nil {
		return replication.ErrIsReplica
	}
	c.Quit(role.ServeReplica)
	return c.OK()
}

func startEdgeLink(c *commands.Call) error {
	server, err := c.Host.Backend.EdgeServer()
	if err != nil {
		return commands.NotAllowed(c.Command, err)
	}
	if !commands.NoneOrOneOf(c.Args[1:], "admin") {
		return commands.ErrSyntax
	}
	passwords := c.Host.Passwords
	// Without an admin password, every user is an admin.
	secret, admin := passwords.User, passwords.Admin == ""
	if len(c.Args) == 2 && !admin {
		secret, admin = passwords.Admin, true
	}
	c.Quit(func(conn net.Conn) { server.Serve(conn, secret, admin) })
	return c.OK()
}

func role(c *commands.Call) error {
	reply := c.Host.Backend.Status().RoleReply
	if reply == nil {
		reply = []any{"master", int64(0), []any{}}
	}
	return c.Reply(reply)
}
