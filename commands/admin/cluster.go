package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"limitd/commands"
	"limitd/engine"
	"limitd/replication/backend"
)

var clusterFamily = &commands.Family{
	Group: "cluster", Title: "Cluster",
	Notes: "[Cluster](cluster.md) explains it. A single server answers these with the error by which clients recognise one.",
	Commands: []*commands.Command{
		{Name: "cluster", Summary: "Describes and changes the cluster.", Subcommands: []*commands.Command{
			lockFree("health", "", commands.WhileLoading, inCluster(clusterHealth), "Says how the cluster is, with a line for each node."),
			{Name: "forget", Syntax: "node-id", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: clusterForget,
				Summary: "Has a node hand over its slots and leave for good.", Notes: "It replies once that has begun."},
			lockFree("info", "", commands.WhileLoading, inCluster(clusterInfo), "Gives the cluster's state as fields."),
			lockFree("slots", "", 0, inCluster(clusterSlots), "Gives each range of slots with its owner."),
			lockFree("shards", "", 0, inCluster(clusterShards), "Gives each node with its slots."),
			lockFree("nodes", "", 0, inCluster(clusterNodes), "Gives the same as text."),
			lockFree("myid", "", 0, inCluster(clusterMyID), "Gives this node's id."),
			lockFree("keyslot", "key", 0, inCluster(clusterKeySlot), "Gives a key's slot."),
		}},
		lockFree("readonly", "", commands.Fast, inCluster(acknowledge), "Changes nothing, since any node takes any command."),
		lockFree("readwrite", "", commands.Fast, inCluster(acknowledge), "Changes nothing either."),
	},
}

// errNoCluster is the error by which clients recognise a single server.
const errNoCluster commands.Error = "ERR This instance has cluster support disabled"

func inCluster(write func(*commands.Call, *backend.Members)) commands.Handler {
	return func(c *commands.Call) error {
		membership, err := c.Host.Backend.Membership()
		if err != nil {
			return errNoCluster
		}
		write(c, new(membership.Members()))
		return nil
	}
}

func acknowledge(c *commands.Call, _ *backend.Members) { c.Out.OK() }

func clusterMyID(c *commands.Call, m *backend.Members) { c.Out.String(m.Self) }

func clusterKeySlot(c *commands.Call, _ *backend.Members) {
	key := engine.NewKey(c.Args[2])
	c.Out.Int(int64(key.Slot()))
}

func clusterForget(c *commands.Call) error {
	membership, err := c.Host.Backend.Membership()
	if err != nil {
		return errNoCluster
	}
	return c.OKUnless(membership.Forget(string(c.Args[2])))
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

func clusterSlots(c *commands.Call, m *backend.Members) {
	byFirstSlot := map[int64][]any{}
	for _, n := range m.Nodes {
		host, port := backend.SplitAddress(n.ClientAddress)
		for bounds := range slices.Chunk(slotRanges(n.Owned), 2) {
			byFirstSlot[bounds[0]] = []any{bounds[0], bounds[1], []any{host, port, n.ID, commands.Map{}}}
		}
	}
	c.Out.Array(len(byFirstSlot))
	for _, first := range slices.Sorted(maps.Keys(byFirstSlot)) {
		commands.WriteValue(c.Out, byFirstSlot[first])
	}
}

func clusterShards(c *commands.Call, m *backend.Members) {
	c.Out.Array(len(m.Nodes))
	for _, n := range m.Nodes {
		host, port := backend.SplitAddress(n.ClientAddress)
		node := commands.Map{
			"id", n.ID, either(m.TLS, "tls-port", "port"), port, "ip", host, "endpoint", host,
			"role", "master", "replication-offset", int64(0), "health", either(n.Down, "fail", "online"),
		}
		commands.WriteValue(c.Out, commands.Map{"slots", slotRanges(n.Owned), "nodes", []any{node}})
	}
}

func clusterNodes(c *commands.Call, m *backend.Members) {
	var text strings.Builder
	for _, n := range m.Nodes {
		flags, link := "master", "connected"
		if n.ID == m.Self {
			flags = "myself,master"
		} else if n.Down {
			flags, link = "master,fail", "disconnected"
		}
		host, port := backend.SplitAddress(n.ClientAddress)
		_, peerPort := backend.SplitAddress(n.PeerAddress)
		fmt.Fprintf(&text, "%s %s:%d@%d %s - 0 0 %d %s", n.ID, host, port, peerPort, flags, m.Epoch, link)
		for bounds := range slices.Chunk(slotRanges(n.Owned), 2) {
			fmt.Fprintf(&text, " %d-%d", bounds[0], bounds[1])
		}
		text.WriteString("\n")
	}
	c.Out.Text(text.String())
}

func clusterInfo(c *commands.Call, m *backend.Members) {
	var r report
	owners := 0
	for _, n := range m.Nodes {
		owners += int(commands.OneIf(n.Owned != 0))
	}
	// Clients send nothing at all while this says fail.
	r.add("cluster_state", either(c.Host.Backend.Ready(), "ok", "fail"))
	r.add("cluster_slots_assigned", engine.Slots*commands.OneIf(owners > 0))
	r.add("cluster_slots_ok", m.Deciding)
	r.add("cluster_slots_pfail", 0)
	r.add("cluster_slots_fail", engine.Slots-m.Deciding)
	r.add("cluster_slots_protected", m.Protected)
	r.add("cluster_slots_moving", m.Moving)
	r.add("cluster_known_nodes", len(m.Nodes))
	r.add("cluster_size", owners)
	r.add("cluster_current_epoch", m.Epoch)
	r.add("cluster_my_epoch", m.Epoch)
	c.Out.Text(r.text.String())
}

func clusterHealth(c *commands.Call, m *backend.Members) {
	c.Out.Array(1 + len(m.Nodes))
	c.Out.Status(fmt.Sprintf("%s: of %d slots, %d decide, %d have a current replica and %d are moving",
		m.State, engine.Slots, m.Deciding, m.Protected, m.Moving))
	for _, n := range m.Nodes {
		c.Out.Status(fmt.Sprintf("%s %s %s owns=%d replicates=%d%s",
			n.ID, n.ClientAddress, n.State, backend.SlotCount(n.Owned), backend.SlotCount(n.Replicated), either(n.Leader, " leader", "")))
	}
}
