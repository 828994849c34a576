package edge

import (
	"encoding/binary"

	"limitd/engine/policy"
	"limitd/internal/wire"
)

// SyncCommand is what an edge sends to the upstream's RESP port, with ADMIN after it if that is the password it will prove.
// After the OK and the link's handshake, each message is a uvarint number, a kind and a body. An answer has its question's number.
const SyncCommand = "edgesync"

// An edge has two connections, so that a large value never holds up a decision.
const (
	forCalls byte = iota + 1
	forCommands
)

// The kinds of message. A list is its fields, one after another.
const (
	answer byte = iota
	// askPulse is the edge's id as a uvarint. Its answer is a pulse.
	askPulse
	// askDecisions is a list of requests. Its answer is the Unix time as a varint, and a list of their answers.
	askDecisions
	// askCommands is a list of what an Executor takes. Its answer is a list of replies to the first few, or to none if there was no
	// memory to read the first. The rest have not run.
	askCommands
	// askSettings is a version. Its answer is the present one, a byte that is 1 for a whole copy, and then each setting as a field
	// for its name, a byte that is 1 unless it is removed, and a field for its value.
	askSettings
	// published is a message for subscribers, which the upstream sends unasked.
	published
)

// pulse is how the upstream is.
type pulse struct {
	ready    bool
	edges    uint64
	settings policy.Version
	// owners is empty, or what Cluster.Owners gave.
	owners []byte
}

func appendFlag(dst []byte, flag bool) []byte {
	if flag {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendVersion(dst []byte, v policy.Version) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, v.Registry), v.Changes)
}

func readVersion(r *wire.Reader) policy.Version {
	return policy.Version{Registry: r.Uvarint(), Changes: r.Uvarint()}
}

func (p pulse) append(dst []byte) []byte {
	return wire.AppendField(appendVersion(binary.AppendUvarint(appendFlag(dst, p.ready), p.edges), p.settings), p.owners)
}

// readPulse takes a damaged one for that of an upstream which is not ready.
func readPulse(b []byte) pulse {
	const mostEdges = 1 << 20
	r := wire.NewReader(b)
	p := pulse{r.Byte() != 0, min(r.Uvarint(), mostEdges), readVersion(&r), r.Field()}
	p.ready = p.ready && r.OK()
	return p
}

func appendList(dst []byte, fields [][]byte) []byte {
	for _, field := range fields {
		dst = wire.AppendField(dst, field)
	}
	return dst
}
