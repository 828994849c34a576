package commands

import (
	"fmt"
	"slices"
	"strings"

	"limitd/engine"
	"limitd/replication/cluster"
)

var clusterFamily = family{
	group: "cluster", title: "Cluster",
	notes: "[Cluster](cluster.md) explains it. A single server answers these with the error by which clients recognise one.",
	commands: []*command{
		{name: "cluster", arity: -2, summary: "Describes and changes the cluster.", subcommands: []*command{
			{name: "health", arity: 2, flags: whileLoading, run: inCluster(clusterHealth), summary: "Says how the cluster is, with a line for each node."},
			{name: "forget", syntax: "node-id", arity: 3, flags: adminOnly | noScript | noMulti, run: inCluster(clusterForget),
				summary: "Has a node hand over its slots and leave for good.", notes: "It replies once that has begun."},
			{name: "info", arity: 2, flags: whileLoading, run: inCluster(clusterInfo), summary: "Gives the cluster's state as fields."},
			{name: "slots", arity: 2, run: inCluster(clusterSlots), summary: "Gives each range of slots with its owner."},
			{name: "shards", arity: 2, run: inCluster(clusterShards), summary: "Gives each node with its slots."},
			{name: "nodes", arity: 2, run: inCluster(clusterNodes), summary: "Gives the same as text."},
			{name: "myid", arity: 2, run: inCluster(clusterMyID), summary: "Gives this node's id."},
			{name: "keyslot", syntax: "key", arity: 3, run: inCluster(clusterKeySlot), summary: "Gives a key's slot."},
		}},
		{name: "readonly", arity: 1, flags: fast, run: inCluster(acknowledge), summary: "Changes nothing, since any node takes any command."},
		{name: "readwrite", arity: 1, flags: fast, run: inCluster(acknowledge), summary: "Changes nothing either."},
	},
}

func inCluster(run func(*call, *cluster.Topology) error) func(*call) error {
	return func(c *call) error {
		if c.host.Cluster == nil {
			return errNoCluster
		}
		return run(c, c.host.Cluster.Topology())
	}
}

func (h *Host) modeName() string {
	if h.Cluster != nil {
		return "cluster"
	}
	return "standalone"
}

// ownShards are those that DBSIZE, SCAN and KEYS cover.
func (h *Host) ownShards() engine.ShardSet {
	if h.Cluster != nil {
		return h.Store.Served()
	}
	return engine.AllShards
}

// checkOwnShards returns an error unless this node decides for all that it owns. The answer lasts while all shards are locked.
func (h *Host) checkOwnShards() error {
	switch c := h.Cluster; {
	case c == nil:
	case !c.Ready():
		return replyError("CLUSTERDOWN this node is not in touch with a majority of the cluster")
	case c.Topology().OwnedBy(c.Self())&^h.Store.Served() != 0:
		return replyError("CLUSTERDOWN some of this node's slots are being handed over")
	}
	return nil
}

func acknowledge(c *call, _ *cluster.Topology) error { return c.okUnless(nil) }

func clusterMyID(c *call, _ *cluster.Topology) error {
	c.out.String(string(c.host.Cluster.Self()))
	return nil
}

func clusterKeySlot(c *call, _ *cluster.Topology) error {
	key := engine.NewKey(c.args[2])
	c.out.Int(int64(key.Slot()))
	return nil
}

func clusterForget(c *call, _ *cluster.Topology) error {
	return c.okUnless(c.host.Cluster.Remove(cluster.NodeID(c.args[2])))
}

// slotRanges returns the first and last slot of each run of shards.
func slotRanges(shards engine.ShardSet) (bounds []int64) {
	for i := range shards.All() {
		if first := int64(i * engine.SlotsPerShard); i > 0 && shards.Has(i-1) {
			bounds[len(bounds)-1] += engine.SlotsPerShard
		} else {
			bounds = append(bounds, first, first+engine.SlotsPerShard-1)
		}
	}
	return bounds
}

func clusterSlots(c *call, t *cluster.Topology) error {
	type run struct {
		bounds []int64
		node   cluster.Node
	}
	var runs []run
	for _, n := range t.Nodes {
		for bounds := range slices.Chunk(slotRanges(t.OwnedBy(n.ID)), 2) {
			runs = append(runs, run{bounds, n})
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return int(a.bounds[0] - b.bounds[0]) })
	c.out.Array(len(runs))
	for _, r := range runs {
		host, port := splitAddress(r.node.ClientAddress)
		c.out.Array(3)
		c.out.Int(r.bounds[0])
		c.out.Int(r.bounds[1])
		c.out.Array(4)
		c.out.String(host)
		c.out.Int(port)
		c.out.String(string(r.node.ID))
		c.out.Map(0)
	}
	return nil
}

func clusterShards(c *call, t *cluster.Topology) error {
	c.out.Array(len(t.Nodes))
	for _, n := range t.Nodes {
		host, port := splitAddress(n.ClientAddress)
		c.out.Map(2)
		c.out.String("slots")
		c.out.Ints(slotRanges(t.OwnedBy(n.ID))...)
		c.out.String("nodes")
		c.out.Array(1)
		c.out.Map(7)
		c.out.StringField("id", string(n.ID))
		c.out.IntField([]string{"port", "tls-port"}[oneIf(c.host.Cluster.Security.TLS != nil)], port)
		c.out.StringField("ip", host)
		c.out.StringField("endpoint", host)
		c.out.StringField("role", "master")
		c.out.IntField("replication-offset", 0)
		c.out.StringField("health", []string{"online", "fail"}[oneIf(n.Down)])
	}
	return nil
}

func clusterNodes(c *call, t *cluster.Topology) error {
	var text strings.Builder
	for _, n := range t.Nodes {
		flags, link := "master", "connected"
		if n.ID == c.host.Cluster.Self() {
			flags = "myself,master"
		} else if n.Down {
			flags, link = "master,fail", "disconnected"
		}
		host, port := splitAddress(n.ClientAddress)
		_, peerPort := splitAddress(n.PeerAddress)
		fmt.Fprintf(&text, "%s %s:%d@%d %s - 0 0 %d %s", n.ID, host, port, peerPort, flags, t.Version, link)
		for bounds := range slices.Chunk(slotRanges(t.OwnedBy(n.ID)), 2) {
			fmt.Fprintf(&text, " %d-%d", bounds[0], bounds[1])
		}
		text.WriteString("\n")
	}
	c.out.Text(text.String())
	return nil
}

func clusterInfo(c *call, t *cluster.Topology) error {
	r, health := report{}, c.host.Cluster.Health()
	owners := 0
	for _, n := range health.Nodes {
		owners += int(oneIf(n.Slots > 0))
	}
	// Clients send nothing at all while this says fail.
	r.add("cluster_state", []string{"fail", "ok"}[oneIf(c.host.Cluster.Ready())])
	r.add("cluster_slots_assigned", engine.Slots*oneIf(owners > 0))
	r.add("cluster_slots_ok", health.Deciding)
	r.add("cluster_slots_pfail", 0)
	r.add("cluster_slots_fail", engine.Slots-health.Deciding)
	r.add("cluster_slots_protected", health.Protected)
	r.add("cluster_slots_moving", health.Moving)
	r.add("cluster_known_nodes", len(health.Nodes))
	r.add("cluster_size", owners)
	r.add("cluster_current_epoch", t.Version)
	r.add("cluster_my_epoch", t.Version)
	c.out.Text(r.text.String())
	return nil
}

func clusterHealth(c *call, _ *cluster.Topology) error {
	health := c.host.Cluster.Health()
	c.out.Array(1 + len(health.Nodes))
	c.out.Status(fmt.Sprintf("%s: of %d slots, %d decide, %d have a current replica and %d are moving",
		health.State, engine.Slots, health.Deciding, health.Protected, health.Moving))
	for _, n := range health.Nodes {
		c.out.Status(fmt.Sprintf("%s %s %s owns=%d replicates=%d%s", n.ID, n.Address, n.State, n.Slots, n.ReplicaSlots, []string{"", " leader"}[oneIf(n.Leader)]))
	}
	return nil
}
