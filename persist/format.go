// Package persist keeps snapshots of a store in a Pebble database.
//
// A snapshot is the change feed's batches since the last one, sorted into one table that Pebble
// ingests atomically. There is no write-ahead log. So the database always holds the state at some
// checkpoint, and a failed write is an ordinary error.
//
// # Format 1
//
//	DIR/SNAPSHOT    text: the format, and the number of a snapshot that is on disk
//	DIR/LOCK        locked by the process that uses the directory
//	DIR/pebble/     the database
//	DIR/backups/    what BACKUP makes: each is a data directory
//
// Integers are big-endian. The database has three kinds of key:
//
//	+-----+     +-----------+------------+-----------+--------------+---------+--------+
//	| 'm' | --> | format 4B | generation | number 8B | monotonic 8B | wall 8B | cap 8B |
//	+-----+     +-----------+------------+-----------+--------------+---------+--------+
//
//	+------------+-------+---------+----------------+-----+
//	| generation | space | slot 2B | length uvarint | key | --> value
//	+------------+-------+---------+----------------+-----+
//
//	+------------+-------+---------+----------------+-----+-----------+
//	| generation | space | slot 2B | length uvarint | key | number 8B | --> patch
//	+------------+-------+---------+----------------+-----+-----------+
//
// The first says which snapshot the database holds, the time of its checkpoint on both of the store's clocks,
// in microseconds, and the memory cap. Only keys of the generation that it names, 'a' or 'b', count: a whole new
// copy is built under the other. Spaces, values and patches are those of an feed.Change. A patch
// carries the number of its snapshot, and applies to the value before it.
package persist

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

const (
	format = 1
	// pebbleFormat is pinned, so that a newer Pebble does not upgrade the files unasked.
	pebbleFormat = pebble.FormatWALSyncChunks
)

var errNewerFormat = errors.New("it was written by a newer limitd; run that version, or restore a backup from before the upgrade")

var headKey = []byte{'m'}

// head describes the snapshot that the database holds.
type head struct {
	generation generation
	number     uint64
	at         engine.Instant
	// maxMemory is the cap that the data was held under.
	maxMemory int64
}

func (h head) encode() []byte {
	b := append(binary.BigEndian.AppendUint32(nil, format), byte(h.generation))
	for _, n := range [...]uint64{h.number, uint64(h.at.Mono), uint64(h.at.Wall), uint64(h.maxMemory)} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return b
}

func decodeHead(b []byte) (head, error) {
	if len(b) >= 4 && binary.BigEndian.Uint32(b) > format {
		return head{}, errNewerFormat
	}
	if len(b) != len(head{}.encode()) {
		return head{}, engine.ErrMalformed
	}
	word := func(i int) uint64 { return binary.BigEndian.Uint64(b[5+8*i:]) }
	h := head{generation(b[4]), word(0), engine.Instant{Mono: limiter.Micros(word(1)), Wall: limiter.Micros(word(2))}, int64(word(3))}
	// Later times leave no room for deadlines.
	const latest = 1 << 54
	if h.generation != firstGeneration && h.generation != firstGeneration.other() || word(1) > latest || word(2) > latest {
		return head{}, engine.ErrMalformed
	}
	return h, nil
}

type generation byte

const firstGeneration generation = 'a'

func (g generation) other() generation { return 'a' + 'b' - g }

// span is the keys from start up to, but not including, end.
type span struct{ start, end []byte }

func (g generation) span() span { return span{[]byte{byte(g)}, []byte{byte(g) + 1}} }

func (g generation) spanOf(r region) span {
	at := func(shard int) []byte {
		return binary.BigEndian.AppendUint16([]byte{byte(g), r.space}, uint16(shard*engine.SlotsPerShard))
	}
	return span{at(r.shard), at(r.shard + 1)}
}

func (g generation) appendKey(dst []byte, c *feed.Change) []byte {
	dst = append(dst, byte(g), c.Space, byte(c.Slot>>8), byte(c.Slot))
	return wire.AppendField(dst, c.Key)
}

func patchesOf(key []byte) span {
	key = key[:len(key):len(key)]
	return span{append(key, 0), append(key, 0xff)}
}

// decodeChange fills c from a key of the database and its value.
func decodeChange(c *feed.Change, key, value []byte) error {
	r := wire.NewReader(key)
	r.Byte() // the generation
	c.Space = r.Byte()
	c.Slot = uint16(r.Byte())<<8 | uint16(r.Byte())
	c.Key = r.Field()
	c.Value = value
	c.Op = feed.OpPut
	if r.More() {
		c.Op = feed.OpPatch
	}
	if !r.OK() {
		return engine.ErrMalformed
	}
	return nil
}

// The marker file shows what a directory is without Pebble, and shows a database that has silently
// lost its latest snapshots, such as by a truncated manifest. It always has one length.
const (
	markerName   = "SNAPSHOT"
	markerLayout = "limitd data directory\nformat %d\nsnapshot %020d\n"
)

func encodeMarker(number uint64) []byte { return fmt.Appendf(nil, markerLayout, format, number) }

// decodeMarker returns 0 for a marker that cannot be read, which then proves nothing.
func decodeMarker(text []byte) (number uint64, err error) {
	var version int
	_, _ = fmt.Sscanf(string(text), markerLayout, &version, &number)
	if version > format {
		return 0, errNewerFormat
	}
	return number, nil
}
