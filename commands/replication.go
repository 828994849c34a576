package commands

import (
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"time"

	"limitd/replication"
	"limitd/replication/edge"
)

const roleFlags = noScript | noMulti

var replicationFamily = family{
	group: "server", title: "Replication",
	notes: "[Replication](replication.md) explains primaries and replicas. A cluster needs none of these.",
	commands: []*command{
		{name: "replicaof", syntax: "<host port|NO ONE>", arity: 3, flags: roleFlags | adminOnly, run: outsideCluster(replicaOf),
			summary: "Makes the server a replica, whose data the primary's replaces, or a primary again."},
		{name: "wait", syntax: "numreplicas timeout", arity: 3, flags: roleFlags, run: outsideCluster(wait),
			summary: "Waits until replicas have all earlier changes, and counts those that do.",
			notes:   "The timeout is in milliseconds. 0, or any longer one, waits a minute."},
		{name: "role", arity: 1, flags: noScript | whileLoading | fast, run: role, summary: "Gives the server's role.",
			notes: "limitd has no replication offsets, and gives 0 for them."},
		{name: replication.SyncCommand, arity: 1, flags: roleFlags | beforeAuth, run: outsideCluster(startStream),
			summary: "Is how a replica asks for its stream."},
		{name: edge.SyncCommand, syntax: "[ADMIN]", arity: -1, flags: roleFlags | beforeAuth, run: startEdgeLink,
			summary: "Is how an edge connects to its upstream."},
	},
}

const errReadOnly replyError = "READONLY You can't write against a read only replica."

func notOnEdge(c *command) error {
	return errorf("ERR %s is not allowed on an edge; send it to the upstream", c.title())
}

func outsideCluster(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if c.host.Edge != nil {
			return notOnEdge(c.command)
		} else if c.host.Replication == nil {
			return errorf("ERR %s is not allowed in cluster mode", c.command.title())
		}
		return run(c)
	}
}

func (h *Host) isReplica() bool { return h.Replication != nil && h.Replication.IsReplica() }

func (h *Host) roleName(replica string) string {
	if h.isReplica() {
		return replica
	}
	return "master"
}

func replicaOf(c *call) error {
	node := c.host.Replication
	if is(c.args[1], "no") && is(c.args[2], "one") {
		node.Follow("", false)
		return c.okUnless(nil)
	}
	if port, err := parseInt(c.args[2]); err != nil || port < 1 || port > math.MaxUint16 {
		return replyError("ERR Invalid master port")
	}
	demoted := !node.IsReplica()
	node.Follow(net.JoinHostPort(string(c.args[1]), string(c.args[2])), true)
	if demoted {
		// A pool that kept its connections would get READONLY for good. Closed ones make it look for the primary.
		c.kill(c.clientsThat(func(s *Session) bool { return s != c.Session }))
	}
	return c.okUnless(nil)
}

func wait(c *call) error {
	const longest = time.Minute
	want, timeout, err := parsePositions(c.args[1:])
	switch {
	case c.host.isReplica():
		return replyError("ERR WAIT cannot be used with replica instances.")
	case err != nil:
		return err
	case timeout < 0:
		return replyError("ERR timeout is negative")
	case timeout == 0 || timeout > longest.Milliseconds():
		timeout = longest.Milliseconds()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(timeout)*time.Millisecond)
	defer cancel()
	c.out.Int(int64(c.host.Replication.Wait(ctx, int(min(want, math.MaxInt32)))))
	return nil
}

func startStream(c *call) error {
	if c.host.isReplica() {
		return replication.ErrIsReplica
	}
	c.closing, c.takeOver = true, c.host.Replication.ServeReplica
	return c.okUnless(nil)
}

func splitAddress(address string) (host string, port int64) {
	host, portText, _ := net.SplitHostPort(address)
	port, _ = strconv.ParseInt(portText, 10, 64)
	return host, port
}

func (h *Host) replicas() []replication.ReplicaStatus {
	if h.Replication == nil {
		return nil
	}
	return h.Replication.Replicas()
}

func (h *Host) upstream() *replication.UpstreamStatus {
	if h.Replication == nil {
		return nil
	}
	return h.Replication.Upstream()
}

func role(c *call) error {
	if u := c.host.upstream(); u != nil {
		host, port := splitAddress(u.Address)
		c.out.Array(5)
		c.out.String("slave")
		c.out.String(host)
		c.out.Int(port)
		c.out.String([]string{"connect", "sync", "connected"}[oneIf(u.Copying)+2*oneIf(u.Up)])
		c.out.Int(0)
		return nil
	}
	replicas := c.host.replicas()
	c.out.Array(3)
	c.out.String("master")
	c.out.Int(0)
	c.out.Array(len(replicas))
	for _, r := range replicas {
		host, port := splitAddress(r.Address)
		c.out.Strings(host, fmt.Sprint(port), "0")
	}
	return nil
}

func (r *report) replication() {
	r.add("role", r.host.roleName("slave"))
	if u := r.host.upstream(); u != nil {
		host, port := splitAddress(u.Address)
		r.add("master_host", host)
		r.add("master_port", port)
		r.add("master_link_status", []string{"down", "up"}[oneIf(u.Up)])
		r.add("master_sync_in_progress", oneIf(u.Copying))
		if u.Err != nil {
			r.add("master_link_error", oneLine(u.Err))
		}
	}
	replicas := r.host.replicas()
	r.add("connected_slaves", len(replicas))
	for i, replica := range replicas {
		host, port := splitAddress(replica.Address)
		r.add(fmt.Sprint("slave", i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=0,lag=%d,lag_ms=%d",
			host, port, []string{"sync", "online"}[oneIf(replica.Copied)], replica.Lag/time.Second, replica.Lag.Milliseconds()))
	}
}
