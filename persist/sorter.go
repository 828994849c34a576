package persist

import (
	"slices"

	"limitd/engine"
	"limitd/engine/feed"
)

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

func (s *sorter) read(u *update, entry uint64, c *feed.Change) {
	at := s.places[entry&(1<<placeBits-1)]
	u.parts[at.part][at.offset:].Cut(c)
}

// sortBySlot leaves out what a later OpClear removed. Changes of one slot keep their order.
func (s *sorter) sortBySlot(u *update, pause func()) {
	s.places = s.places[:0]
	s.order = s.order[:0]
	s.clearedAt = map[region]int{}
	var c feed.Change
	for i, part := range u.parts {
		for rest := part; len(rest) > 0; {
			offset := len(part) - len(rest)
			rest = rest.Cut(&c)
			if c.Op == feed.OpClear {
				s.clearedAt[region{c.Space, engine.ShardOf(&c)}] = len(s.places)
				continue
			}
			s.order = append(s.order, uint64(c.Space)<<56|uint64(c.Slot)<<placeBits|uint64(len(s.places)))
			s.places = append(s.places, changePlace{i, offset})
			if len(s.places)%pauseEvery == 0 {
				pause()
			}
		}
	}
	if len(s.clearedAt) > 0 {
		s.order = slices.DeleteFunc(s.order, func(entry uint64) bool {
			s.read(u, entry, &c)
			return int(entry&(1<<placeBits-1)) < s.clearedAt[region{c.Space, engine.ShardOf(&c)}]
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

func (s *sorter) isCleared(c *feed.Change) bool {
	_, cleared := s.clearedAt[region{c.Space, engine.ShardOf(c)}]
	return cleared
}
