package collection

import (
	"encoding/binary"
	"maps"
	"strings"
)

// Large is a collection whose edits take logarithmic time at most.
type Large struct {
	kind   Kind
	fields map[string]string
	scores map[string]float64
	// order is a sorted set's members, or a list's elements.
	order sequence
	// text counts the bytes of all names and values.
	text int
	// peak is the most entries that the maps have had. They keep that much room.
	peak int
}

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
	return l.order.size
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
	l.order.walk(from, to, visit)
}

// search tries the end first, where a log is added to.
func (l *Large) search(reached func(Entry) bool) int {
	if l.order.size == 0 || !reached(l.order.last().entry()) {
		return l.order.size
	}
	return l.order.search(reached)
}

// positionOf returns where a member is, or belongs.
func (l *Large) positionOf(member Entry) int {
	return l.search(func(e Entry) bool { return !e.Before(member) })
}

// setField keeps the strings of e, or removes the field.
func (l *Large) setField(e Entry, remove bool, undo *[]func()) {
	old, found := l.get(e.Name)
	if found {
		l.text -= len(old.Name) + len(old.Value)
	}
	if remove {
		delete(l.fields, e.Name)
	} else {
		l.fields[e.Name], l.text = e.Value, l.text+len(e.Name)+len(e.Value)
	}
	if undo != nil {
		*undo = append(*undo, func() { l.setField(old, !found, nil) })
	}
}

// insert adds an element, or a member that is not there, and keeps its name.
func (l *Large) insert(position int, e Entry, undo *[]func()) {
	l.order.insert(position, item{e.Score, e.Name})
	if l.text += len(e.Name); l.kind == SortedSet {
		l.scores[e.Name] = e.Score
	}
	if undo != nil {
		*undo = append(*undo, func() { l.remove(position, position+1, nil) })
	}
}

// remove takes out the members or elements from one position up to another.
func (l *Large) remove(from, to int, undo *[]func()) {
	l.order.walk(from, to, func(e Entry) bool {
		l.text -= len(e.Name)
		if delete(l.scores, e.Name); undo != nil {
			*undo = append(*undo, func() { l.insert(from, e, nil) })
		}
		return true
	})
	l.order.remove(from, to)
}

func (l *Large) apply(edit *Edit, undo *[]func()) {
	switch e := (Entry{strings.Clone(edit.Name), strings.Clone(edit.Value), edit.Score}); {
	case l.kind == Hash:
		l.setField(e, edit.Op == Delete, undo)
	case edit.Op == PushFront:
		l.insert(0, e, undo)
	case edit.Op == PushBack:
		l.insert(l.len(), e, undo)
	case edit.Op == RemoveRange:
		l.remove(edit.From, edit.To, undo)
	default:
		if old, found := l.get(e.Name); found {
			position := l.positionOf(old)
			l.remove(position, position+1, undo)
		}
		if edit.Op == Set {
			l.insert(l.positionOf(e), e, undo)
		}
	}
	if l.peak = max(l.peak, l.len()); l.len() < l.peak/4 {
		l.fields, l.scores, l.peak = maps.Collect(maps.All(l.fields)), maps.Collect(maps.All(l.scores)), l.len()
	}
}
