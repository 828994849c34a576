package commands

import (
	"errors"
	"net"

	"limitd/replication/edge"
)

func (h *Host) newHub() *edge.Hub {
	config := edge.HubConfig{Store: h.Store, Decider: h.Decider, Ready: h.Ready, NewExecutor: h.newEdgeExecutor, Log: h.Log}
	if h.Cluster != nil {
		config.Cluster = h.Cluster
	}
	return edge.NewHub(config)
}

func startEdgeLink(c *call) error {
	hub, passwords := c.host.Hub, c.host.Passwords
	secret, admin := passwords.User, passwords.Admin == ""
	switch {
	case c.host.Edge != nil:
		return errors.New("this node is an edge")
	case len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "admin"):
		return errSyntax
	case len(c.args) == 2 && !admin:
		secret, admin = passwords.Admin, true
	}
	c.closing, c.takeOver = true, func(conn net.Conn) { hub.Serve(conn, secret, admin) }
	return c.okUnless(nil)
}

// newEdgeExecutor returns what runs an edge's forwarded commands. In a cluster, it routes them as a client's.
func (h *Host) newEdgeExecutor() edge.Executor {
	x := &executor{session: &Session{host: h, servesEdge: true, peer: Peer{Addr: "edge"}}}
	return func(request, reply []byte, admin bool) []byte {
		most := User
		if admin {
			most = Admin
		}
		return x.run(request, reply, most)
	}
}

// checkFromEdge returns the reason why a command that an edge has sent may not run.
func (c *call) checkFromEdge() error {
	switch cmd := c.command; {
	case c.host.Cluster != nil && cmd.flags&(reads|writes) != 0 && cmd.flags&runsScript == 0 && cmd.keys.first == 0:
		return errorf("ERR %s would cover only one node of this edge's upstream cluster; send it to each node", cmd.title())
	case c.goesUpstream() || cmd.family == &transactionFamily || c.transaction.open && cmd.flags&notQueued == 0:
		return nil
	}
	return errorf("ERR an edge does not forward %s", c.command.title())
}
