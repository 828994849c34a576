package collection

import (
	"encoding/binary"
	"maps"
	"sort"
	"strings"

	"github.com/tidwall/btree"
)

// Large is a collection whose edits take logarithmic time at most.
type Large struct {
	kind   Kind
	fields map[string]string
	scores map[string]float64
	// order is a sorted set's members, or a list's elements with scores that only keep their order.
	order *btree.BTreeG[item]
	// text counts the bytes of all names and values.
	text int
	// peak is the most entries that the maps have had. They keep that much room.
	peak int
}

type item struct {
	score float64
	name  string
}

func (i item) entry() Entry { return Entry{Name: i.name, Score: i.score} }

// Unpack returns p as a Large.
func Unpack(kind Kind, p Packed) *Large {
	l, edit := &Large{kind: kind}, Edit{Op: Set}
	switch kind {
	case Hash:
		l.fields = make(map[string]string, p.len())
	case SortedSet:
		l.scores = make(map[string]float64, p.len())
	case List:
		edit.Op = PushBack
	}
	if kind != Hash {
		l.order = btree.NewBTreeGOptions(func(a, b item) bool { return a.entry().Before(b.entry()) }, btree.Options{NoLocks: true})
	}
	for at := headerSize; at < len(p); {
		at = p.read(kind, at, &edit.Entry)
		l.apply(&edit, nil)
	}
	return l
}

// AppendPacked appends the collection in the layout of Packed.
func (l *Large) AppendPacked(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(l.len()))
	l.walk(0, l.len(), func(e Entry) bool {
		dst = appendEntry(dst, l.kind, &e)
		return true
	})
	return dst
}

// PackedSize estimates the bytes that AppendPacked appends.
func (l *Large) PackedSize() int { return l.text + scoreSize*l.len() }

// Footprint estimates the memory of l.
func (l *Large) Footprint() int64 {
	perEntry := [...]int{Hash: 80, SortedSet: 100, List: 56}
	return int64(512 + l.text + l.text/8 + perEntry[l.kind]*(l.len()+l.peak)/2)
}

func (l *Large) len() int {
	if l.kind == Hash {
		return len(l.fields)
	}
	return l.order.Len()
}

func (l *Large) get(name string) (e Entry, found bool) {
	if e.Name = name; l.kind == Hash {
		e.Value, found = l.fields[name]
	} else {
		e.Score, found = l.scores[name]
	}
	return e, found
}

func (l *Large) walk(from, to int, visit func(Entry) bool) {
	if l.kind == Hash {
		for name, value := range l.fields {
			if !visit(Entry{Name: name, Value: value}) {
				return
			}
		}
		return
	}
	first, _ := l.order.GetAt(from)
	l.order.Ascend(first, func(i item) bool {
		from++
		return visit(i.entry()) && from < to
	})
}

func (l *Large) search(reached func(Entry) bool) int {
	if first, ok := l.order.Min(); !ok || reached(first.entry()) {
		return 0
	}
	if last, _ := l.order.Max(); !reached(last.entry()) {
		return l.len()
	}
	return sort.Search(l.len(), func(position int) bool {
		i, _ := l.order.GetAt(position)
		return reached(i.entry())
	})
}

// insert adds an entry that is not there, and keeps its strings.
func (l *Large) insert(e Entry, undo *[]func()) {
	switch l.text += len(e.Name) + len(e.Value); l.kind {
	case Hash:
		l.fields[e.Name] = e.Value
	case SortedSet:
		l.scores[e.Name] = e.Score
		fallthrough
	default:
		l.order.Set(item{e.Score, e.Name})
	}
	if undo != nil {
		*undo = append(*undo, func() { l.remove(e, nil) })
	}
}

// remove takes out an entry that is there.
func (l *Large) remove(e Entry, undo *[]func()) {
	switch l.text -= len(e.Name) + len(e.Value); l.kind {
	case Hash:
		delete(l.fields, e.Name)
	case SortedSet:
		delete(l.scores, e.Name)
		fallthrough
	default:
		l.order.Delete(item{e.Score, e.Name})
	}
	if undo != nil {
		*undo = append(*undo, func() { l.insert(e, nil) })
	}
}

func (l *Large) apply(edit *Edit, undo *[]func()) {
	e := Entry{strings.Clone(edit.Name), strings.Clone(edit.Value), edit.Score}
	switch edit.Op {
	case Set, Delete:
		if old, found := l.get(e.Name); found {
			l.remove(old, undo)
		}
		if edit.Op == Set {
			l.insert(e, undo)
		}
	case PushFront:
		first, _ := l.order.Min()
		l.insert(Entry{Name: e.Name, Score: first.score - 1}, undo)
	case PushBack:
		last, _ := l.order.Max()
		l.insert(Entry{Name: e.Name, Score: last.score + 1}, undo)
	case RemoveRange:
		for range edit.To - edit.From {
			i, _ := l.order.GetAt(edit.From)
			l.remove(i.entry(), undo)
		}
	}
	if l.peak = max(l.peak, l.len()); l.len() < l.peak/4 {
		l.fields, l.scores, l.peak = maps.Collect(maps.All(l.fields)), maps.Collect(maps.All(l.scores)), l.len()
	}
}
