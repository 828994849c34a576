// Package collection is Redis's hashes, sorted sets and lists.
//
// A small one is packed into bytes, which its owner stores as they are. One that outgrows that becomes a
// Large. Every change to either is an Edit, which can be written down, and on a Large taken back.
package collection

import "math"

// Kind is the type of a collection.
type Kind uint8

// The kinds.
const (
	Hash Kind = iota
	SortedSet
	List
)

// Entry is a field with its Value, a member with its Score, or an element. Its strings may be views of
// memory that the next edit changes.
type Entry struct {
	Name, Value string
	Score       float64
}

// Before orders the members of a sorted set.
func (e Entry) Before(other Entry) bool {
	return e.Score < other.Score || e.Score == other.Score && e.Name < other.Name
}

// Collection is either form. A small hash keeps the order in which its fields came.
type Collection struct {
	Kind Kind
	// Packed is nil for an empty one. Edits change it in place, so it must be a copy by then.
	Packed Packed
	// Large, if not nil, is the collection, and Packed is not.
	Large *Large
}

// Len returns the number of entries.
func (c *Collection) Len() int {
	if c.Large != nil {
		return c.Large.len()
	}
	return c.Packed.len()
}

// Get finds a field or a member.
func (c *Collection) Get(name string) (e Entry, found bool) {
	if c.Large != nil {
		return c.Large.get(name)
	}
	_, _, found = c.Packed.find(c.Kind, name, &e)
	return e, found
}

// Range visits the entries from one position up to another, until visit returns false. A hash is only ever
// visited whole.
func (c *Collection) Range(from, to int, visit func(Entry) bool) {
	if from >= to {
		return
	}
	if c.Large != nil {
		c.Large.walk(from, to, visit)
		return
	}
	var e Entry
	for at, i := c.Packed.skip(c.Kind, headerSize, from), from; i < to; i++ {
		at = c.Packed.read(c.Kind, at, &e)
		if !visit(e) {
			return
		}
	}
}

// Rank finds a member's position.
func (c *Collection) Rank(name string) (position int, score float64, found bool) {
	if c.Large != nil {
		return c.Large.rank(name)
	}
	var e Entry
	for at := headerSize; at < len(c.Packed); position++ {
		at = c.Packed.read(SortedSet, at, &e)
		if e.Name == name {
			return position, e.Score, true
		}
	}
	return 0, 0, false
}

// CountBelow returns the number of members with a lower score.
func (c *Collection) CountBelow(score float64) int {
	if c.Large != nil {
		return c.Large.order.seek(&Entry{Score: score}).position()
	}
	_, position := c.Packed.placeFor(&Entry{Score: score})
	return position
}

// Search returns the position of the first member whose name has been reached, or Len. reached must hold for all
// members after one that it holds for.
func (c *Collection) Search(reached func(name string) bool) (position int) {
	if c.Large != nil {
		return c.Large.order.search(reached).position()
	}
	var e Entry
	for at := headerSize; at < len(c.Packed); position++ {
		at = c.Packed.read(SortedSet, at, &e)
		if reached(e.Name) {
			break
		}
	}
	return position
}

// Stored returns a member's score as Redis keeps it, when one command brings that many members. It makes 0 of -0 as
// long as the set fits a listpack.
func (c *Collection) Stored(name string, score float64, brought int) float64 {
	if score != 0 || !math.Signbit(score) || c.Large != nil {
		return score
	}
	_, found := c.Get(name)
	fits := brought <= maxPackedMembers && len(name) <= maxPackedText && (found || c.Len() < maxPackedMembers)
	c.Range(0, c.Len(), func(e Entry) bool {
		fits = fits && len(e.Name) <= maxPackedText
		return fits
	})
	if fits {
		return 0
	}
	return score
}

// Apply makes an edit. If undo is not nil, a Large adds to it what takes the edit back, or else leaves it Full and
// makes no edit.
func (c *Collection) Apply(edit *Edit, undo *Undo) {
	if c.Large != nil {
		c.Large.apply(edit, undo)
		return
	}
	c.Packed = c.Packed.apply(c.Kind, edit)
	if !c.Packed.canHold(c.Kind, &edit.Entry) {
		c.Large = Unpack(c.Kind, c.Packed)
	}
}
