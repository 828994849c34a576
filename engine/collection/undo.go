package collection

import (
	"slices"
	"strings"
)

const (
	// maxUndo bounds the bytes of an Undo, which nothing is charged for. A step takes about stepSize beside its copies.
	maxUndo  = 4 << 20
	stepSize = 64

	maxKeptSteps = 4096
)

// Undo has what takes back edits of Larges.
type Undo struct {
	steps []func()
	size  int
}

// Full says that an edit was not made, as too much would have been saved. None is from then on.
func (u *Undo) Full() bool { return u.size > maxUndo }

// TakeBack takes back all edits that were made.
func (u *Undo) TakeBack() {
	for _, step := range slices.Backward(u.steps) {
		step()
	}
}

// Reset forgets all edits.
func (u *Undo) Reset() {
	if cap(u.steps) > maxKeptSteps {
		u.steps = nil
	}
	clear(u.steps)
	u.steps = u.steps[:0]
	u.size = 0
}

// add says whether an edit that is about to be made can be taken back.
func (u *Undo) add(l *Large, edit *Edit) bool {
	if u.Full() {
		return false
	}
	step, copied := l.inverse(edit)
	u.size += stepSize + copied
	if u.Full() {
		return false
	}
	u.steps = append(u.steps, step)
	return true
}

// inverse returns what takes back an edit that is about to be made. It is of no use if more than maxUndo was copied.
func (l *Large) inverse(edit *Edit) (step func(), copied int) {
	switch edit.Op {
	case PushFront:
		return func() { l.removeRange(0, 1) }, 0
	case PushBack:
		return func() { l.removeRange(l.len()-1, l.len()) }, 0
	case RemoveRange:
		return l.restorer(edit.From, edit.To)
	}
	old, found := l.get(edit.Name)
	name, value, score := strings.Clone(edit.Name), strings.Clone(old.Value), old.Score
	if found {
		return func() { l.set(l.find(name), &Entry{name, value, score}) }, len(name) + len(value)
	}
	return func() { l.delete(l.find(name)) }, len(name)
}

// restorer returns what puts the members or elements from one position up to another back.
func (l *Large) restorer(from, to int) (step func(), copied int) {
	saved := Packed(l.appendEntries(nil, from, to, maxUndo))
	return func() {
		var e Entry
		for at, position := 0, from; at < len(saved); position++ {
			at = saved.read(l.entries.kind, at, &e)
			if l.entries.kind == List {
				l.insert(position, &e)
			} else {
				l.set(l.find(e.Name), &e)
			}
		}
	}, len(saved)
}
