package collection

import (
	"encoding/binary"
	"math"
)

// Large is a collection whose edits take logarithmic time. Only one that has lost most of its entries is copied whole.
type Large struct {
	entries entries
	// names finds a hash's fields, or a sorted set's members.
	names index
	// order has a sorted set's members, or a list's elements.
	order sequence
}

const largeSize = 448

// Unpack returns p as a Large.
func Unpack(kind Kind, p Packed) *Large {
	l := new(Large)
	l.fill(kind, p)
	return l
}

// fill replaces all that l has.
func (l *Large) fill(kind Kind, p Packed) {
	*l = Large{entries: entries{kind: kind}, order: sequence{entries: &l.entries}}
	edit := Edit{Op: PushBack}
	if kind != List {
		l.names = newIndex()
		edit.Op = Set
	}
	if kind != Hash {
		l.order.root = l.order.newNode(true)
		l.entries.start = leafNumberSize
	}
	for at := headerSize; at < len(p); {
		at = p.read(kind, at, &edit.Entry)
		l.apply(&edit, nil)
	}
}

// AppendPacked appends the collection in the layout of Packed.
func (l *Large) AppendPacked(dst []byte) []byte {
	return l.appendEntries(binary.LittleEndian.AppendUint32(dst, uint32(l.len())), 0, l.len(), math.MaxInt)
}

// appendEntries stops early once dst is longer than limit.
func (l *Large) appendEntries(dst []byte, from, to, limit int) []byte {
	l.walk(from, to, func(e Entry) bool {
		dst = appendEntry(dst, l.entries.kind, &e)
		return len(dst) <= limit
	})
	return dst
}

// PackedSize estimates the bytes that AppendPacked appends.
func (l *Large) PackedSize() int { return l.entries.text + scoreSize*l.len() }

// Footprint returns the memory of l.
func (l *Large) Footprint() int64 {
	return int64(largeSize + l.entries.footprint() + l.names.footprint() + l.order.footprint())
}

func (l *Large) len() int { return l.entries.count }

func (l *Large) find(name string) location { return l.names.find(name, &l.entries) }

func (l *Large) locate(position int) cursor { return l.order.locate(position, l.len()) }

func (l *Large) get(name string) (e Entry, found bool) {
	r := l.find(name).ref()
	if r != 0 {
		l.entries.read(r, &e)
	}
	return e, r != 0
}

func (l *Large) rank(name string) (position int, score float64, found bool) {
	r := l.find(name).ref()
	if r == 0 {
		return 0, 0, false
	}
	c := l.order.cursorOf(r)
	return c.position(), c.leaf.scores[c.at], true
}

func (l *Large) walk(from, to int, visit func(Entry) bool) {
	if l.entries.kind == Hash {
		l.names.walk(&l.entries, visit)
	} else {
		l.order.walk(l.locate(from), to-from, visit)
	}
}

// set adds or changes the field or member that belongs at s.
func (l *Large) set(s location, e *Entry) {
	r := s.ref()
	isHash := l.entries.kind == Hash
	switch {
	case r == 0:
		r = l.entries.add(e)
		l.names.add(s, r)
		if !isHash {
			l.order.insert(l.order.seek(e), r, e.Score)
		}
	case isHash:
		s.set(l.entries.replaceField(r, e))
	default:
		l.entries.setScore(r, e.Score)
		l.order.reorder(r, e)
	}
}

// delete removes the field or member at s, if there is one.
func (l *Large) delete(s location) {
	r := s.ref()
	if r == 0 {
		return
	}
	s.clear()
	if l.entries.kind == SortedSet {
		l.order.remove(l.order.cursorOf(r), 1)
	}
	l.entries.remove(r)
}

// insert adds an element to a list.
func (l *Large) insert(position int, e *Entry) {
	c := l.locate(position)
	l.order.insert(c, l.entries.add(e), 0)
}

// removeRange takes out the members or elements from one position up to another.
func (l *Large) removeRange(from, to int) {
	for left := to - from; left > 0; {
		c := l.locate(from)
		count := min(left, c.leaf.width-c.at)
		for _, r := range c.leaf.refs[c.at : c.at+count] {
			if l.entries.kind == SortedSet {
				l.find(l.entries.name(r)).clear()
			}
			l.entries.remove(r)
		}
		l.order.remove(c, count)
		left -= count
	}
}

func (l *Large) apply(edit *Edit, undo *Undo) {
	if undo != nil && !undo.add(l, edit) {
		return
	}
	switch edit.Op {
	case PushFront:
		l.insert(0, &edit.Entry)
	case PushBack:
		l.insert(l.len(), &edit.Entry)
	case RemoveRange:
		l.removeRange(edit.From, edit.To)
	case Delete:
		l.delete(l.find(edit.Name))
	default:
		l.set(l.find(edit.Name), &edit.Entry)
	}
	l.reclaim()
}
