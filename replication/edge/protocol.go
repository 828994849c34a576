package edge

import (
	"encoding/binary"

	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/rpc"
)

// SyncCommand is what an edge sends to the upstream's RESP port, with ADMIN after it if that is the password it will prove.
// After the OK, the connection is package rpc's.
const SyncCommand = "edgesync"

// An edge has two connections, so that a large value never holds up a decision.
const (
	forCalls byte = iota + 1
	forCommands
)

// The methods. An edge calls all but the last.
const (
	// methodHeartbeat is the edge's id as a uvarint. Its answer is a heartbeat.
	methodHeartbeat rpc.Method = iota + 1
	// methodDecide is a batch of limit calls and edge operations.
	methodDecide
	// methodSettings is a version. Its answer is the present one, a flag for a whole copy, and then each setting as a field for
	// its name, a flag that is set unless it is removed, and a field for its value.
	methodSettings

	// methodForward is a remote.Batch of commands.
	methodForward = (iota + 1) | rpc.Budgeted
	// methodPublish is a one-way message for the edge's subscribers.
	methodPublish
)

// heartbeat is how the upstream is.
type heartbeat struct {
	ready    bool
	edges    uint64
	settings policy.Version
	// owners is empty, or what Cluster.Owners gave.
	owners []byte
}

func appendVersion(dst []byte, v policy.Version) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, v.Registry), v.Changes)
}

func readVersion(r *wire.Reader) policy.Version {
	return policy.Version{Registry: r.Uvarint(), Changes: r.Uvarint()}
}

func (h heartbeat) append(dst []byte) []byte {
	dst = wire.AppendFlag(dst, h.ready)
	dst = binary.AppendUvarint(dst, h.edges)
	dst = appendVersion(dst, h.settings)
	return wire.AppendField(dst, h.owners)
}

// readHeartbeat takes a damaged one for that of an upstream which is not ready.
func readHeartbeat(b []byte) heartbeat {
	const mostEdges = 1 << 20
	r := wire.NewReader(b)
	h := heartbeat{ready: r.Flag(), edges: min(r.Uvarint(), mostEdges), settings: readVersion(&r), owners: r.Field()}
	h.ready = h.ready && r.OK()
	return h
}
