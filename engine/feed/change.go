package feed

import (
	"encoding/binary"
	"iter"

	"limitd/engine/limiter"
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

	// AfterPatches marks a put or a delete of a key that has had patches.
	AfterPatches Op = 1 << 7
)

// Change is the resulting state of one key, with absolute times. Its slices point into a batch.
type Change struct {
	Op Op
	// EndsPatches says that the key has had patches, which this change makes obsolete.
	EndsPatches bool
	// Space is a database's keys (0 to 15), its remembered ids (16 to 31), or a catalog.
	Space      uint8
	Slot       uint16
	Key, Value []byte
}

// Changes is changes in the order in which they apply, each as
//
//	byte     op
//	byte     space
//	uint16   slot, big-endian
//	uvarint  length of the key, then the key
//	uvarint  length of the value, then the value
type Changes []byte

// With appends a change, whose value may come in parts.
func (c Changes) With(op Op, space uint8, slot uint16, key []byte, value ...[]byte) Changes {
	c = append(c, byte(op), space, byte(slot>>8), byte(slot))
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
	change.Op, change.EndsPatches = Op(c[0])&^AfterPatches, Op(c[0])&AfterPatches != 0
	change.Space, change.Slot = c[1], binary.BigEndian.Uint16(c[2:])
	change.Key, rest = wire.CutField(c[4:])
	change.Value, rest = wire.CutField(rest)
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

// IsFramed says whether Cut can take all of c apart.
func (c Changes) IsFramed() bool {
	r := wire.NewReader(c)
	for r.More() {
		r.Take(4)
		r.Field()
		r.Field()
	}
	return r.OK()
}

// Batch is all that changed between two checkpoints. The state after a whole batch is one that really existed, at the instant
// of its checkpoint. A Batch never changes once a follower has it.
type Batch struct {
	// Mono and Wall are the time of the checkpoint.
	Mono, Wall limiter.Micros
	// Parts apply in order. None is empty, and each is for one shard or for the catalogs.
	Parts []Changes
}

// Add appends a part, unless that is empty.
func (b *Batch) Add(part Changes) {
	if len(part) > 0 {
		b.Parts = append(b.Parts, part)
	}
}

// Size returns the bytes in the batch.
func (b *Batch) Size() (size int) {
	for _, part := range b.Parts {
		size += len(part)
	}
	return size
}
