package collection

import "strings"

// inverse returns what takes back an edit that is about to be made.
func (l *Large) inverse(edit *Edit) func() {
	switch edit.Op {
	case PushFront:
		return func() { l.removeRange(0, 1) }
	case PushBack:
		return func() { l.removeRange(l.len()-1, l.len()) }
	case RemoveRange:
		return l.restorer(edit.From, edit.To)
	}
	old, found := l.get(edit.Name)
	name, value, score := strings.Clone(edit.Name), strings.Clone(old.Value), old.Score
	if found {
		return func() { l.set(l.find(name), &Entry{name, value, score}) }
	}
	return func() { l.delete(l.find(name)) }
}

// restorer returns what puts the members or elements from one position up to another back.
func (l *Large) restorer(from, to int) func() {
	saved := Packed(l.appendEntries(nil, from, to))
	return func() {
		var e Entry
		for at, position := 0, from; at < len(saved); position++ {
			if at = saved.read(l.entries.kind, at, &e); l.entries.kind == List {
				l.insert(position, &e)
			} else {
				l.set(l.find(e.Name), &e)
			}
		}
	}
}
