package collection

// A node has at most maxWidth items. Two neighbours that together have mergeWidth at most become one.
const (
	maxWidth   = 32
	mergeWidth = maxWidth * 3 / 4

	nodeSize   = 416
	branchSize = 512
)

// sequence is the order of a sorted set's members or a list's elements. It is a B+ tree that counts them, so that a
// position takes one descent to reach. An item knows its leaf, so its position takes one ascent to find.
type sequence struct {
	entries *entries
	root    *node
	leaves  Numbered[*node]
	// held is the bytes of the nodes.
	held int
}

// node is a leaf if it has no branch. Only the root can be empty.
type node struct {
	parent *node
	*branch
	// place is its index in its parent, and number a leaf's in the sequence.
	place, number uint32
	width         int
	// refs and scores are a leaf's items, or the last item below each child.
	refs   [maxWidth]ref
	scores [maxWidth]float64
}

type branch struct {
	children [maxWidth]*node
	// sizes has the number of items below each child.
	sizes [maxWidth]int
}

// cursor is an item, or the end of a leaf. It is valid until the sequence changes.
type cursor struct {
	leaf *node
	at   int
}

func (s *sequence) newNode(isLeaf bool) *node {
	n := new(node)
	s.held += nodeSize
	if isLeaf {
		n.number = s.leaves.Add(n)
	} else {
		n.branch = new(branch)
		s.held += branchSize
	}
	return n
}

func (s *sequence) forget(n *node) {
	s.held -= nodeSize
	if n.branch == nil {
		s.leaves.Remove(n.number)
	} else {
		s.held -= branchSize
	}
}

func (s *sequence) footprint() int { return s.held + s.leaves.footprint(wordSize) }

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}

func (n *node) size() int {
	if n.branch == nil {
		return n.width
	}
	return sum(n.sizes[:n.width])
}

// note brings what its parent knows of n up to date, after it has gained that many items.
func (n *node) note(gained int) {
	p := n.parent
	p.sizes[n.place] += gained
	if n.width > 0 {
		p.refs[n.place], p.scores[n.place] = n.refs[n.width-1], n.scores[n.width-1]
	}
}

// noteAbove is note for n and all nodes above it.
func (n *node) noteAbove(gained int) {
	for ; n.parent != nil; n = n.parent {
		n.note(gained)
	}
}

// copyItems copies some items or children of from to n, which may be the same. It leaves the widths to the caller.
func (n *node) copyItems(at int, from *node, start, end int) {
	if start == end {
		return
	}
	copy(n.refs[at:], from.refs[start:end])
	copy(n.scores[at:], from.scores[start:end])
	if n.branch != nil {
		copy(n.sizes[at:], from.sizes[start:end])
		copy(n.children[at:], from.children[start:end])
		for i := at; i < at+end-start; i++ {
			n.children[i].parent, n.children[i].place = n, uint32(i)
		}
	}
}

// open makes room for one item or child.
func (n *node) open(at int) {
	n.copyItems(at+1, n, at, n.width)
	n.width++
}

// close takes out some items or children.
func (n *node) close(at, count int) {
	n.copyItems(at, n, at+count, n.width)
	n.width -= count
	if n.branch != nil {
		clear(n.children[n.width:])
	}
}

// attach adds a child, for whose items the nodes above n have been counted.
func (n *node) attach(at int, child *node) {
	n.open(at)
	n.children[at] = child
	n.sizes[at] = 0
	child.parent = n
	child.place = uint32(at)
	child.note(child.size())
}

// moveTail moves the items or children from start on to the end of another node.
func (s *sequence) moveTail(to, from *node, start int) {
	if from.branch == nil {
		for _, r := range from.refs[start:from.width] {
			s.entries.setLeafNumber(r, to.number)
		}
	}
	count := from.width - start
	to.copyItems(to.width, from, start, from.width)
	to.width += count
	from.close(start, count)
}

// insert puts an item before the one at c.
func (s *sequence) insert(c cursor, r ref, score float64) {
	if c.leaf.width == maxWidth {
		kept := s.keptInSplit(c)
		if next := s.split(c.leaf, kept); c.at > kept {
			c = cursor{next, c.at - kept}
		}
	}
	s.entries.setLeafNumber(r, c.leaf.number)
	c.leaf.open(c.at)
	c.leaf.refs[c.at], c.leaf.scores[c.at] = r, score
	c.leaf.noteAbove(1)
}

// keptInSplit is a half, but for the ends of the sequence: what is added there leaves nearly full nodes behind.
func (s *sequence) keptInSplit(c cursor) int {
	switch c.position() {
	case 0:
		return maxWidth / 8
	case s.root.size():
		return maxWidth - maxWidth/8
	}
	return maxWidth / 2
}

// split moves all but the first items or children of a full node to a new one after it.
func (s *sequence) split(n *node, kept int) (next *node) {
	if n.parent == nil {
		s.root = s.newNode(false)
		s.root.attach(0, n)
	} else if n.parent.width == maxWidth {
		s.split(n.parent, kept)
	}
	next = s.newNode(n.branch == nil)
	s.moveTail(next, n, kept)
	n.note(-next.size())
	n.parent.attach(int(n.place)+1, next)
	return next
}

// remove takes out some items of one leaf, from the one at c on.
func (s *sequence) remove(c cursor, count int) {
	c.leaf.close(c.at, count)
	for n := c.leaf; n.parent != nil; n = n.parent {
		n.note(-count)
		if n.width == 0 {
			n.parent.close(int(n.place), 1)
			s.forget(n)
		} else if n.width < mergeWidth {
			s.mergeAround(n)
		}
	}
	for s.root.branch != nil && s.root.width == 1 {
		s.forget(s.root)
		s.root = s.root.children[0]
		s.root.parent = nil
	}
}

// mergeAround joins n with a neighbour, if they are narrow enough.
func (s *sequence) mergeAround(n *node) {
	p := n.parent
	for at := max(int(n.place), 1); at <= int(n.place)+1 && at < p.width; at++ {
		// The sizes of leaves are their widths, and spare a look at the neighbour.
		a, b, width := p.children[at-1], p.children[at], p.sizes[at-1]+p.sizes[at]
		if n.branch != nil {
			width = a.width + b.width
		}
		if width <= mergeWidth {
			s.moveTail(a, b, 0)
			a.note(p.sizes[at])
			p.close(at, 1)
			s.forget(b)
			return
		}
	}
}

// reorder moves a member to where a new score puts it.
func (s *sequence) reorder(r ref, member *Entry) {
	c := s.cursorOf(r)
	leaf := c.leaf
	to := s.firstFrom(leaf, member)
	switch {
	case to == 0 || to == leaf.width:
		s.remove(c, 1)
		s.insert(s.seek(member), r, member.Score)
		return
	case to > c.at:
		to--
		leaf.copyItems(c.at, leaf, c.at+1, to+1)
	default:
		leaf.copyItems(to+1, leaf, to, c.at)
	}
	leaf.refs[to], leaf.scores[to] = r, member.Score
	if c.at == leaf.width-1 {
		leaf.noteAbove(0)
	}
}
