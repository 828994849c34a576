package commands

import (
	"strings"

	"limitd/replication/backend"
	"limitd/server/node"
)

// check returns the reason why the command may not run.
func (c *Call) check() error {
	switch cmd := c.Command; {
	case c.err != nil:
		return c.err
	// These two come before the password, so that a probe needs none to learn them.
	case !cmd.Has(WhileLoading) && c.Host.Loading() && c.origin != fromPeer:
		return Error("LOADING limitd is loading the dataset in memory")
	case !cmd.Has(WhileLoading) && c.Store.Stuck():
		return Error("ERR this node is stuck on a lock; restart it if that lasts")
	case !c.Authenticated() && !cmd.Has(BeforeAuth):
		return Error("NOAUTH Authentication required.")
	case c.Role != node.Admin && cmd.Has(AdminOnly):
		return Errorf("NOPERM User default has no permissions to run the '%s' command; it needs AUTH admin", cmd.FullName())
	case cmd.Has(Writes|Setting) && c.Host.Backend.Check(backend.Writes) != nil:
		return ErrReadOnly
	case c.origin == fromEdge:
		return c.checkFromEdge()
	case c.Subscriber.Count() > 0 && !c.RESP3 && !cmd.Has(WhileSubscribed):
		return Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", cmd.FullName())
	}
	return nil
}

// checkFromEdge refuses what an edge must not send, since many edges share the session.
func (c *Call) checkFromEdge() error {
	switch cmd := c.Command; {
	case cmd.Has(Reads|Writes) && !cmd.HasKeys() && c.Host.Backend.Check(backend.WholeKeyspace) != nil:
		return Errorf("ERR %s would cover only one node of this edge's upstream cluster; send it to each node", cmd.Title())
	case cmd.Has(routed) || cmd.Family == Transactions || c.transaction.open && !cmd.Has(NotQueued):
		return nil
	}
	return Errorf("ERR an edge does not forward %s", c.Command.Title())
}

// refuse answers a command that does not get to run, which dooms an open transaction.
func (c *Call) refuse(err error) {
	c.transaction.refused = c.transaction.open
	if Is(c.Args[0], "exec") {
		c.endTransaction()
		err = Errorf("EXECABORT Transaction discarded because of: %s", strings.TrimPrefix(ReplyText(err), "ERR "))
	}
	c.fail(err)
	if c.err != nil && c.Authenticated() {
		c.CountUnsupported(c.err)
	}
}
