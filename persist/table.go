package persist

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"limitd/engine/feed"

	"github.com/cockroachdb/pebble/v2/sstable"
)

// update is what one table does to the database.
type update struct {
	generation generation
	// number is the snapshot's, which patches are stored under.
	number uint64
	parts  []feed.Changes
	// drop, if not 0, is a generation to remove first.
	drop generation
	// head, if not nil, makes the table complete a snapshot.
	head *head
}

// pauseEvery is how many changes are handled between two chances to pause.
const pauseEvery = 256

// keyedChange is a change with its key in the database.
type keyedChange struct {
	key, value  []byte
	sequence    int
	op          feed.Op
	endsPatches bool
}

// tableWriter writes an update into a table.
type tableWriter struct {
	*update
	*sorter
	table *sstable.Writer
	pause func()
	// removed is the ranges to delete. They apply only to what earlier tables hold.
	removed []span
}

func (w *tableWriter) write() error {
	w.sortBySlot(w.update, w.pause)
	var (
		slot  []keyedChange
		keys  []byte
		c     feed.Change
		count int
	)
	for rest := w.order; len(rest) > 0; {
		slot, keys = slot[:0], keys[:0]
		for first := rest[0]; len(rest) > 0 && rest[0]>>placeBits == first>>placeBits; rest = rest[1:] {
			w.read(w.update, rest[0], &c)
			start := len(keys)
			keys = w.generation.appendKey(keys, &c)
			slot = append(slot, keyedChange{keys[start:], c.Value, len(slot), c.Op, c.EndsPatches && !w.isCleared(&c)})
		}
		slices.SortFunc(slot, func(a, b keyedChange) int { return cmp.Or(bytes.Compare(a.key, b.key), a.sequence-b.sequence) })
		for changes := slot; len(changes) > 0; count++ {
			n := 1
			for n < len(changes) && bytes.Equal(changes[n].key, changes[0].key) {
				n++
			}
			if err := w.writeKey(changes[:n]); err != nil {
				return err
			}
			changes = changes[n:]
			if count%pauseEvery == 0 {
				w.pause()
			}
		}
	}
	if w.head != nil {
		if err := w.table.Set(headKey, w.head.encode()); err != nil {
			return err
		}
	}
	return w.writeRemoved()
}

// writeKey writes the outcome of one key's changes.
func (w *tableWriter) writeKey(changes []keyedChange) (err error) {
	var whole *keyedChange
	var patch []byte
	key := changes[0].key
	endsPatches := false
	for i := range changes {
		if c := &changes[i]; c.op >= feed.OpPatch {
			patch = append(patch, c.value...)
		} else {
			whole = c
			patch = nil
			endsPatches = endsPatches || c.endsPatches
		}
	}
	if endsPatches {
		w.removed = append(w.removed, patchesOf(key))
	}
	if whole != nil && whole.op == feed.OpPut {
		err = w.table.Set(key, whole.value)
	} else if whole != nil {
		err = w.table.Delete(key)
	}
	if patch != nil {
		err = errors.Join(err, w.table.Set(binary.BigEndian.AppendUint64(slices.Clip(key), w.number), patch))
	}
	return err
}

// writeRemoved writes the ranges as a table needs them: in order, and without overlaps.
func (w *tableWriter) writeRemoved() error {
	for cleared := range w.clearedAt {
		w.removed = append(w.removed, w.generation.spanOf(cleared))
	}
	if w.drop == w.generation {
		w.removed = nil
	}
	if w.drop != 0 {
		w.removed = append(w.removed, w.drop.span())
	}
	slices.SortFunc(w.removed, func(a, b span) int { return bytes.Compare(a.start, b.start) })
	for _, s := range w.removed {
		if err := w.table.DeleteRange(s.start, s.end); err != nil {
			return err
		}
	}
	return nil
}
