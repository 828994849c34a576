package engine

import (
	"encoding/binary"
	"iter"

	"limitd/internal/wire"
)

// Op is the kind of a change.
type Op uint8

// The kinds of change.
const (
	// OpPut gives a key its whole value.
	OpPut Op = iota
	// OpDelete removes a key.
	OpDelete
	// OpClear removes every key of a space in the shard that starts at the change's slot.
	OpClear
	// OpPatch changes a large collection by what was done to it since it was last shipped, and OpPatchStates a large
	// limiter key. A Restorer takes OpPatch for both.
	OpPatch
	OpPatchStates

	// afterPatches marks a put or a delete of a key that has had patches.
	afterPatches Op = 1 << 7
)

// Change is the resulting state of one key, with absolute times. Its slices point into a round.
type Change struct {
	Op Op
	// EndsPatches says that the key has had patches, which this change makes obsolete.
	EndsPatches bool
	// Space is a database's keys (0 to 15), its remembered ids (16 to 31), or a catalog.
	Space      uint8
	Slot       uint16
	Key, Value []byte
}

// Shard returns the number of the shard that a change to a key belongs to.
func (c *Change) Shard() int { return int(c.Slot % Slots / SlotsPerShard) }

// Changes is changes in the order in which they apply, each as
//
//	byte     op
//	byte     space
//	uint16   slot, big-endian
//	uvarint  length of the key, then the key
//	uvarint  length of the value, then the value
type Changes []byte

func (c Changes) with(op Op, sp space, slot uint16, key []byte, value ...[]byte) Changes {
	c = append(c, byte(op), byte(sp), byte(slot>>8), byte(slot))
	c = wire.AppendField(c, key)
	size := 0
	for _, part := range value {
		size += len(part)
	}
	c = binary.AppendUvarint(c, uint64(size))
	for _, part := range value {
		c = append(c, part...)
	}
	return c
}

// Cut fills change with the first change, and returns the others.
func (c Changes) Cut(change *Change) (rest Changes) {
	change.Op, change.EndsPatches = Op(c[0])&^afterPatches, Op(c[0])&afterPatches != 0
	change.Space, change.Slot = c[1], binary.BigEndian.Uint16(c[2:])
	change.Key, rest = cutBytes(c[4:])
	change.Value, rest = cutBytes(rest)
	return rest
}

// All yields each change, in a Change that it reuses.
func (c Changes) All() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		var change Change
		for len(c) > 0 {
			c = c.Cut(&change)
			if !yield(&change) {
				return
			}
		}
	}
}

// cutBytes takes a uvarint length and that many bytes off b.
func cutBytes(b []byte) (field, rest []byte) {
	size, n := uint64(b[0]), 1
	if size >= 0x80 {
		size, n = binary.Uvarint(b)
	}
	end := n + int(size)
	return b[n:end:end], b[end:]
}

// Round is all that changed between two cuts. The state after a whole round is one that really
// existed, at the instant of its cut. A Round never changes.
type Round struct {
	// At is the time of the cut.
	At Instant
	// Parts apply in order. None is empty, and each is for one shard or for the catalogs.
	Parts []Changes
}

func (r *Round) add(parts ...Changes) {
	for _, part := range parts {
		if len(part) > 0 {
			r.Parts = append(r.Parts, part)
		}
	}
}

// AppendFor appends the round's changes to some shards, and to the catalogs.
func (r *Round) AppendFor(dst Changes, shards ShardSet) Changes {
	var first Change
	for _, part := range r.Parts {
		part.Cut(&first)
		if first.Space >= spaceCount || shards.Has(first.Shard()) {
			dst = append(dst, part...)
		}
	}
	return dst
}

// Size returns the bytes in the round.
func (r *Round) Size() (size int) {
	for _, part := range r.Parts {
		size += len(part)
	}
	return size
}
