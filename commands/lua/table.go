package lua

import (
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// Table is a Lua table. It places keys and grows by the rules of the reference
// interpreter, so that the order of pairs and the length of a table with holes,
// which scripts come to rely on, are the same.
type Table struct {
	object
	array []Value // the values of the keys 1 to len(array)
	nodes []node  // the other keys, in chains; none, or a power of two
	free  int     // no node from here on is unused
	meta  *Table
	owner *State // who pays for it; nil if it is shared
}

type node struct {
	key, value Value
	next       int32 // the following node's position plus one, or 0
}

// NewTable makes a table with room for the keys 1 to items and for fields others.
func (s *State) NewTable(items, fields int) *Table {
	s.Allocate(tableBytes)
	t := s.tables.one()
	s.initTable(t)
	if items > 0 {
		t.array = s.newValues(items)
	}
	if fields > 0 {
		t.makeNodes(fields)
	}
	return t
}

// initTable empties a table. Setting the fields one by one is faster than copying a whole.
func (s *State) initTable(t *Table) {
	s.serial++
	t.kind, t.mark, t.hash, t.table, t.owner = KindTable, 0, s.serial, t, s
	t.array, t.nodes, t.free, t.meta = nil, nil, 0, nil
}

// Frozen makes a read-only table that every State may use. Its values must be shared too.
func Frozen(fields map[string]Value) *Table {
	builder := State{steps: math.MaxInt32}
	t := builder.NewTable(0, len(fields))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		*t.slot(Constant(name)) = fields[name]
	}
	t.object, t.owner = sharedObject(KindTable), nil
	t.table = t
	return t
}

// Value returns the table as a value.
func (t *Table) Value() Value { return Value{obj: &t.object} }

// charge bills the owner for work inside a look-up.
func (t *Table) charge(steps int) {
	if t.owner != nil {
		t.owner.Charge(steps)
	}
}

func (t *Table) arrayIndex(key Value) (i int, ok bool) {
	i = int(key.num) - 1
	return i, uint(i) < uint(len(t.array)) && float64(i+1) == key.num
}

// Get returns the value of a key, without metamethods.
func (t *Table) Get(key Value) Value {
	if i, ok := t.arrayIndex(key); ok {
		return t.array[i]
	}
	if at := t.find(key); at >= 0 {
		return t.nodes[at].value
	}
	return Value{}
}

// At returns the value of a whole-numbered key, without metamethods.
func (t *Table) At(i int) Value {
	if uint(i-1) < uint(len(t.array)) {
		return t.array[i-1]
	}
	return t.Get(Int(i))
}

// HasFields reports whether the table may have keys other than 1, 2, 3 and so on.
func (t *Table) HasFields() bool { return len(t.nodes) > 0 }

// home returns the node at which the chain of a key starts.
func (t *Table) home(key Value) int {
	mask := uint32(len(t.nodes) - 1)
	switch o := key.obj; o.kind {
	case KindString:
		if o.hash == 0 && !o.shared {
			t.charge(len(o.str) / 2)
			o.hash = hashString(o.str)
		}
		return int(o.hash & mask)
	case KindNumber:
		if key.num == 0 {
			return 0
		}
		word := math.Float64bits(key.num)
		return int((uint32(word) + uint32(word>>32)) % (mask | 1))
	default:
		return int(o.hash & mask)
	}
}

// find returns the position of a key's node, or -1. The hash is no secret, so every
// collision is paid for.
func (t *Table) find(key Value) int {
	if len(t.nodes) == 0 || key.obj == nil {
		return -1
	}
	for at := t.home(key); at >= 0; at = int(t.nodes[at].next) - 1 {
		other := t.nodes[at].key
		if other == key {
			return at
		}
		if key.obj.kind == KindString && other.IsString() && other.obj.hash == key.obj.hash {
			t.charge(len(key.obj.str) / BytesPerStep)
			if other.obj.str == key.obj.str {
				return at
			}
		}
		t.charge(t.missSteps())
	}
	return -1
}

// missSteps is the cost in steps of visiting a node, which in a large table misses the cache.
func (t *Table) missSteps() int { return 1 + min(len(t.nodes)>>12, 16) }

// slot returns where a key's value is kept, adding the key if need be.
func (t *Table) slot(key Value) *Value {
	if i, ok := t.arrayIndex(key); ok {
		return &t.array[i]
	}
	if at := t.find(key); at >= 0 {
		return &t.nodes[at].value
	}
	if len(t.nodes) > 0 {
		if at := t.claim(t.home(key)); at >= 0 {
			t.nodes[at].key = key
			return &t.nodes[at].value
		}
	}
	t.rehash(key)
	return t.slot(key)
}

// claim returns an empty node in the chain that starts at home, or -1 if the table is full.
func (t *Table) claim(home int) int {
	occupant := &t.nodes[home]
	if occupant.value.IsNil() {
		return home
	}
	for t.free > 0 && !t.nodes[t.free-1].key.IsNil() {
		t.free--
	}
	if t.free == 0 {
		return -1
	}
	t.free--
	spare := t.free
	before := t.home(occupant.key)
	if before == home {
		t.nodes[spare].next, occupant.next = occupant.next, int32(spare+1)
		return spare
	}
	// The occupant belongs to another chain, and moves out.
	for int(t.nodes[before].next)-1 != home {
		before = int(t.nodes[before].next) - 1
		t.charge(t.missSteps())
	}
	t.nodes[before].next = int32(spare + 1)
	t.nodes[spare], *occupant = *occupant, node{}
	return home
}

// rehash makes room for one more key. The array becomes the largest power of two
// that would be more than half full.
func (t *Table) rehash(extra Value) {
	const largestArray = 26
	t.charge(20 + len(t.array) + 8*len(t.nodes))
	var byMagnitude [largestArray + 1]int32
	keys, whole := 0, 0
	count := func(key float64) {
		keys++
		if i := int(key); float64(i) == key && i >= 1 && i <= 1<<largestArray {
			byMagnitude[bits.Len(uint(i-1))]++
			whole++
		}
	}
	count(extra.num)
	for i, v := range t.array {
		if !v.IsNil() {
			count(float64(i + 1))
		}
	}
	for i := range t.nodes {
		if n := &t.nodes[i]; !n.value.IsNil() {
			count(n.key.num)
		}
	}
	size, inArray, below := 0, 0, 0
	for magnitude := 0; magnitude <= largestArray && 1<<magnitude/2 < whole; magnitude++ {
		below += int(byMagnitude[magnitude])
		if below > 1<<magnitude/2 {
			size, inArray = 1<<magnitude, below
		}
	}
	t.resize(size, keys-inArray)
}

func (t *Table) resize(items, fields int) {
	oldArray, oldNodes := t.array, t.nodes
	array := oldArray
	if items != len(oldArray) {
		array = t.owner.newValues(items)
		copy(array, oldArray)
	}
	t.makeNodes(fields)
	t.array = array
	for i := items; i < len(oldArray); i++ {
		if !oldArray[i].IsNil() {
			*t.slot(Int(i + 1)) = oldArray[i]
		}
	}
	for i := len(oldNodes) - 1; i >= 0; i-- {
		if n := &oldNodes[i]; !n.value.IsNil() {
			*t.slot(n.key) = n.value
		}
	}
}

func (t *Table) makeNodes(fields int) {
	if fields > 0 {
		fields = 1 << bits.Len(uint(fields-1))
		t.owner.Allocate(fields * nodeBytes)
	}
	t.nodes, t.free = t.owner.nodes.take(fields), fields
}

// Len returns a border: a key that has a value while the next has none, or 0.
func (t *Table) Len() int {
	low, high := 0, len(t.array)
	if high == 0 || !t.array[high-1].IsNil() {
		if len(t.nodes) == 0 {
			return high
		}
		for low, high = high, high+1; !t.At(high).IsNil(); low, high = high, 2*high {
			if high > math.MaxInt32/2 {
				return t.firstBorder()
			}
		}
	}
	t.charge(bits.Len(uint(high - low)))
	for high-low > 1 {
		if middle := (low + high) / 2; t.At(middle).IsNil() {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}

func (t *Table) firstBorder() int {
	border := 0
	for !t.At(border + 1).IsNil() {
		border++
	}
	t.charge(4*border + 200)
	return border
}

// next returns the first pair at or after a position, and its position. The array's positions
// come first, from 0. The key is nil at the end.
func (t *Table) next(from int) (key, value Value, at int) {
	for at = from; at < len(t.array)+len(t.nodes); at++ {
		if at < len(t.array) {
			key, value = Int(at+1), t.array[at]
		} else {
			n := &t.nodes[at-len(t.array)]
			key, value = n.key, n.value
		}
		if !value.IsNil() {
			break
		}
	}
	t.charge(at - from + 2)
	if value.IsNil() {
		key = Value{}
	}
	return key, value, at
}

// All yields the keys and values in the order of Lua's pairs.
func (t *Table) All() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		key, value, at := t.next(0)
		for !key.IsNil() && yield(key, value) {
			key, value, at = t.next(at + 1)
		}
	}
}

// Count returns the number of keys.
func (t *Table) Count() (n int) {
	for range t.All() {
		n++
	}
	return n
}

// Following returns the pair after key, as Lua's next does. The key is nil at the end.
func (s *State) Following(t *Table, key Value) (Value, Value) {
	from := 0
	if i, ok := t.arrayIndex(key); ok {
		from = i + 1
	} else if at := t.find(key); at >= 0 {
		from = len(t.array) + at + 1
	} else if !key.IsNil() {
		s.failAt(nil, "invalid key to 'next'")
	}
	key, value, _ := t.next(from)
	return key, value
}
