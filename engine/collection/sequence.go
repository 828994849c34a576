package collection

import "slices"

// A node has at most maxWidth items or children. Two neighbours that together have mergeWidth at most become one.
const (
	maxWidth   = 64
	mergeWidth = maxWidth * 3 / 4
)

// item is a member of a sorted set, or an element of a list.
type item struct {
	score float64
	name  string
}

func (i item) entry() Entry { return Entry{Name: i.name, Score: i.score} }

// sequence is items in a B+ tree that counts them, so that a position takes one descent to reach, or to find. It is a
// leaf if it has no children.
type sequence struct {
	items    []item
	children []*sequence
	// sizes has each child's number of items, and lasts its last one.
	sizes []int
	lasts []item
	size  int
}

func (s *sequence) width() int { return len(s.items) + len(s.children) }

func (s *sequence) last() item {
	if s.children == nil {
		return s.items[len(s.items)-1]
	}
	return s.lasts[len(s.lasts)-1]
}

// locate returns the child that has a position, or the last one for the end, and the position in that.
func (s *sequence) locate(position int) (child, within int) {
	last := len(s.sizes) - 1
	if start := s.size - s.sizes[last]; position >= start {
		return last, position - start
	}
	for ; position >= s.sizes[child]; child++ {
		position -= s.sizes[child]
	}
	return child, position
}

// walk visits the items from one position up to another, until visit returns false.
func (s *sequence) walk(from, to int, visit func(Entry) bool) bool {
	if s.children == nil {
		for _, i := range s.items[from:to] {
			if !visit(i.entry()) {
				return false
			}
		}
		return true
	}
	left := to - from
	for child, from := s.locate(from); left > 0; child, from = child+1, 0 {
		count := min(left, s.sizes[child]-from)
		if left -= count; !s.children[child].walk(from, from+count, visit) {
			return false
		}
	}
	return true
}

// search returns the position of the first item that has been reached, or size.
func (s *sequence) search(reached func(Entry) bool) (position int) {
	for s.children != nil {
		child := firstReached(s.lasts[:len(s.lasts)-1], reached)
		for _, size := range s.sizes[:child] {
			position += size
		}
		s = s.children[child]
	}
	return position + firstReached(s.items, reached)
}

func firstReached(items []item, reached func(Entry) bool) int {
	low, high := 0, len(items)
	for low < high {
		if middle := (low + high) / 2; reached(items[middle].entry()) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// insert is for the root.
func (s *sequence) insert(position int, i item) {
	if s.insertBelow(position, i); s.width() > maxWidth {
		old := *s
		*s = sequence{size: old.size}
		s.replace(0, 0, old.halves()...)
	}
}

// insertBelow may leave s too wide.
func (s *sequence) insertBelow(position int, i item) {
	if s.children == nil {
		s.items = slices.Insert(s.items, position, i)
	} else {
		at, within := s.locate(position)
		child := s.children[at]
		if child.insertBelow(within, i); child.width() > maxWidth {
			s.replace(at, at+1, child.halves()...)
		} else {
			s.note(at)
		}
	}
	s.size++
}

// remove is for the root. It takes out the items from one position up to another.
func (s *sequence) remove(from, to int) {
	if to-from == s.size {
		*s = sequence{}
		return
	}
	for s.removeBelow(from, to); len(s.children) == 1; {
		*s = *s.children[0]
	}
}

// removeBelow must leave some items.
func (s *sequence) removeBelow(from, to int) {
	if s.children == nil {
		s.items, s.size = slices.Delete(s.items, from, to), s.size-(to-from)
		return
	}
	at, within := s.locate(from)
	first := at
	for left := to - from; left > 0; within = 0 {
		count := min(left, s.sizes[at]-within)
		if left -= count; count == s.sizes[at] {
			s.replace(at, at+1)
			continue
		}
		s.children[at].removeBelow(within, within+count)
		s.note(at)
		at++
	}
	s.size -= to - from
	for at = min(at, len(s.children)-1); at >= max(first, 1); at-- {
		if a, b := s.children[at-1], s.children[at]; a.width()+b.width() <= mergeWidth {
			s.replace(at-1, at+1, &sequence{
				slices.Concat(a.items, b.items), slices.Concat(a.children, b.children),
				slices.Concat(a.sizes, b.sizes), slices.Concat(a.lasts, b.lasts), a.size + b.size,
			})
		}
	}
}

// note brings what s knows of a child up to date.
func (s *sequence) note(at int) {
	s.sizes[at], s.lasts[at] = s.children[at].size, s.children[at].last()
}

// replace puts up to two children in the place of some. It leaves size to the caller.
func (s *sequence) replace(from, to int, children ...*sequence) {
	var sizes [2]int
	var lasts [2]item
	s.children = slices.Replace(s.children, from, to, children...)
	s.sizes, s.lasts = slices.Replace(s.sizes, from, to, sizes[:len(children)]...), slices.Replace(s.lasts, from, to, lasts[:len(children)]...)
	for i := range children {
		s.note(from + i)
	}
}

func (s *sequence) halves() []*sequence {
	return []*sequence{s.part(0, s.width()/2), s.part(s.width()/2, s.width())}
}

func (s *sequence) part(from, to int) *sequence {
	if s.children == nil {
		return &sequence{items: slices.Clone(s.items[from:to]), size: to - from}
	}
	part := &sequence{children: slices.Clone(s.children[from:to]), sizes: slices.Clone(s.sizes[from:to]), lasts: slices.Clone(s.lasts[from:to])}
	for _, size := range part.sizes {
		part.size += size
	}
	return part
}
