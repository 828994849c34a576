package collection

import (
	"slices"
	"sort"
)

// locate returns the item at a position, or the end, in a sequence of that size.
func (s *sequence) locate(position, size int) cursor {
	n := s.root
	for n.branch != nil {
		at := 0
		if position <= size/2 {
			for ; at < n.width-1 && position >= n.sizes[at]; at++ {
				position -= n.sizes[at]
			}
		} else {
			for at = n.width - 1; position < size-n.sizes[at]; at-- {
				size -= n.sizes[at]
			}
			position -= size - n.sizes[at]
		}
		n, size = n.children[at], n.sizes[at]
	}
	return cursor{n, position}
}

func (c cursor) position() int {
	position := c.at
	for n := c.leaf; n.parent != nil; n = n.parent {
		position += sum(n.parent.sizes[:n.place])
	}
	return position
}

// cursorOf finds an item without comparing it with any other.
func (s *sequence) cursorOf(r ref) cursor {
	leaf := s.leaves.Values[s.entries.leafNumber(r)]
	return cursor{leaf, slices.Index(leaf.refs[:], r)}
}

// seek returns where a member is, or belongs.
func (s *sequence) seek(member *Entry) cursor {
	n := s.root
	for n.branch != nil {
		n = n.children[min(s.firstFrom(n, member), n.width-1)]
	}
	return cursor{n, s.firstFrom(n, member)}
}

// firstFrom returns the first item of n that is not before a member. It tries the end first, where a log is added to,
// and reads names only among equal scores.
func (s *sequence) firstFrom(n *node, member *Entry) int {
	scores, score := n.scores[:n.width], member.Score
	if len(scores) == 0 || scores[len(scores)-1] < score {
		return len(scores)
	}
	low := 0
	for scores[low] < score {
		low++
	}
	high := low
	for member.Name != "" && high < len(scores) && scores[high] == score {
		high++
	}
	return low + sort.Search(high-low, func(i int) bool { return s.entries.name(n.refs[low+i]) >= member.Name })
}

// search returns the first member whose name has been reached, or the end.
func (s *sequence) search(reached func(name string) bool) cursor {
	for n := s.root; ; {
		at := sort.Search(n.width, func(i int) bool { return reached(s.entries.name(n.refs[i])) })
		if n.branch == nil {
			return cursor{n, at}
		}
		n = n.children[min(at, n.width-1)]
	}
}

// nextLeaf returns the leaf after n, which must not be the last.
func (n *node) nextLeaf() *node {
	for int(n.place) == n.parent.width-1 {
		n = n.parent
	}
	for n = n.parent.children[n.place+1]; n.branch != nil; {
		n = n.children[0]
	}
	return n
}

// walk visits that many items from the one at c on, until visit returns false.
func (s *sequence) walk(c cursor, count int, visit func(Entry) bool) {
	for {
		refs := c.leaf.refs[c.at:min(c.at+count, c.leaf.width)]
		count -= len(refs)
		if !s.entries.visit(refs, visit) || count == 0 {
			return
		}
		c = cursor{c.leaf.nextLeaf(), 0}
	}
}
