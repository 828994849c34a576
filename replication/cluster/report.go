package cluster

import (
	"encoding/binary"
	"maps"
	"slices"

	"limitd/internal/wire"
	"limitd/replication"
)

// report is what a node tells the leader with each renewal of its lease.
type report struct {
	Identity
	// Cluster and Version are those of the topology that the node has.
	Cluster string
	Version uint64
	Leaving bool
	// Saved is a version whose current replicas on this node are on its disk.
	Saved uint64
	// Current has, for each other node, the tokens of the shards that it has from this one and keeps up with.
	Current map[NodeID]replication.Tokens
	// Drained has the Handover of each shard that this node has stopped deciding for, and whose replica has all of it.
	Drained replication.Tokens
	// Data is the bytes that the node holds, and Room what it can before it refuses new keys, or 0 if it never does.
	Data, Room int64
}

func (r *report) encode() (dst []byte) {
	for _, text := range []string{string(r.ID), r.Boot, r.PeerAddress, r.ClientAddress, r.Cluster} {
		dst = wire.AppendField(dst, []byte(text))
	}
	dst = binary.AppendUvarint(dst, r.Version)
	dst = wire.AppendFlag(dst, r.Leaving)
	dst = binary.AppendUvarint(dst, r.Saved)
	dst = binary.AppendVarint(dst, r.Data)
	dst = binary.AppendVarint(dst, r.Room)
	dst = appendTokens(dst, r.Drained)
	for _, id := range slices.Sorted(maps.Keys(r.Current)) {
		dst = wire.AppendField(dst, []byte(id))
		dst = appendTokens(dst, r.Current[id])
	}
	return dst
}

func readReport(b []byte) (*report, error) {
	from := wire.NewReader(b)
	text := func() string { return string(from.Field()) }
	r := &report{
		Identity: Identity{ID: NodeID(text()), Boot: text(), PeerAddress: text(), ClientAddress: text()},
		Cluster:  text(),
		Version:  from.Uvarint(),
		Leaving:  from.Flag(),
		Saved:    from.Uvarint(),
		Data:     from.Varint(),
		Room:     from.Varint(),
		Drained:  readTokens(&from),
		Current:  map[NodeID]replication.Tokens{},
	}
	for from.More() {
		id := NodeID(text())
		r.Current[id] = readTokens(&from)
	}
	if !from.OK() || r.ID == "" {
		return nil, errMalformedCall
	}
	return r, nil
}

func appendTokens(dst []byte, tokens replication.Tokens) []byte {
	for _, token := range tokens {
		dst = binary.AppendUvarint(dst, token)
	}
	return dst
}

func readTokens(from *wire.Reader) (tokens replication.Tokens) {
	for i := range tokens {
		tokens[i] = from.Uvarint()
	}
	return tokens
}

// grant is the answer to a report.
type grant struct {
	// Version is that of the topology that the node must have before it uses the lease. It is 0 for no lease.
	Version uint64
	Removed bool
}

func (g grant) encode() []byte {
	return wire.AppendFlag(binary.AppendUvarint(nil, g.Version), g.Removed)
}

func readGrant(b []byte) grant {
	from := wire.NewReader(b)
	return grant{Version: from.Uvarint(), Removed: from.Flag()}
}
