package persist

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"

	"limitd/engine"
)

// update is what one table does to the database.
type update struct {
	generation generation
	// number is the snapshot's, which patches are stored under.
	number uint64
	parts  []engine.Changes
	// drop, if not 0, is a generation to remove first.
	drop generation
	// head, if not nil, makes the table complete a snapshot.
	head *head
}

// sorter puts an update's changes into the order of their keys. Reusing one reuses its memory.
type sorter struct {
	// places has where each change is, in the order in which they were made.
	places []changePlace
	// order has a change's space and slot above its number in places.
	order, spare []uint64
	// clearedAt has, for a space and a shard, how many changes came before its last OpClear.
	clearedAt map[region]int
}

// region is a space of one shard.
type region struct {
	space uint8
	shard int
}

type changePlace struct{ part, offset int }

const placeBits = 40

func (s *sorter) read(u *update, entry uint64, c *engine.Change) {
	at := s.places[entry&(1<<placeBits-1)]
	u.parts[at.part][at.offset:].Cut(c)
}

// sortBySlot leaves out what a later OpClear removed. Changes of one slot keep their order.
func (s *sorter) sortBySlot(u *update, pause func()) {
	s.places, s.order, s.clearedAt = s.places[:0], s.order[:0], map[region]int{}
	var c engine.Change
	for i, part := range u.parts {
		for rest := part; len(rest) > 0; {
			offset := len(part) - len(rest)
			if rest = rest.Cut(&c); c.Op == engine.OpClear {
				s.clearedAt[region{c.Space, c.Shard()}] = len(s.places)
				continue
			}
			s.order = append(s.order, uint64(c.Space)<<56|uint64(c.Slot)<<placeBits|uint64(len(s.places)))
			if s.places = append(s.places, changePlace{i, offset}); len(s.places)%pauseEvery == 0 {
				pause()
			}
		}
	}
	if len(s.clearedAt) > 0 {
		s.order = slices.DeleteFunc(s.order, func(entry uint64) bool {
			s.read(u, entry, &c)
			return int(entry&(1<<placeBits-1)) < s.clearedAt[region{c.Space, c.Shard()}]
		})
	}
	// A radix sort, a byte at a time.
	s.spare = slices.Grow(s.spare[:0], len(s.order))[:len(s.order)]
	for shift := placeBits; shift < 64; shift += 8 {
		var starts [257]int
		for _, entry := range s.order {
			starts[int(uint8(entry>>shift))+1]++
		}
		for i := range 256 {
			starts[i+1] += starts[i]
		}
		for _, entry := range s.order {
			s.spare[starts[uint8(entry>>shift)]] = entry
			starts[uint8(entry>>shift)]++
		}
		s.order, s.spare = s.spare, s.order
		pause()
	}
}

func (s *sorter) isCleared(c *engine.Change) bool {
	_, cleared := s.clearedAt[region{c.Space, c.Shard()}]
	return cleared
}

// pauseEvery is how many changes are handled between two chances to pause.
const pauseEvery = 256

// keyedChange is a change with its key in the database.
type keyedChange struct {
	key, value  []byte
	sequence    int
	op          engine.Op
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
		c     engine.Change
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
		slices.SortFunc(slot, func(a, b keyedChange) int {
			if order := bytes.Compare(a.key, b.key); order != 0 {
				return order
			}
			return a.sequence - b.sequence
		})
		for changes := slot; len(changes) > 0; count++ {
			n := 1
			for n < len(changes) && bytes.Equal(changes[n].key, changes[0].key) {
				n++
			}
			if err := w.writeKey(changes[:n]); err != nil {
				return err
			}
			if changes = changes[n:]; count%pauseEvery == 0 {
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
	key, endsPatches := changes[0].key, false
	for i := range changes {
		if c := &changes[i]; c.op >= engine.OpPatch {
			patch = append(patch, c.value...)
		} else {
			whole, patch, endsPatches = c, nil, endsPatches || c.endsPatches
		}
	}
	if endsPatches {
		w.removed = append(w.removed, patchesOf(key))
	}
	if whole != nil && whole.op == engine.OpPut {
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
