package lua

import (
	"slices"

	"limitd/internal/sys"
)

// What each thing is counted as, in bytes: its size on a 64-bit machine.
const (
	valueBytes    = 16
	nodeBytes     = 40
	stringBytes   = 48
	tableBytes    = 112
	functionBytes = 112
	upvalueBytes  = 48
	tokenBytes    = 100 // of a compiled program, an estimate on the high side
)

// slab hands out the first few objects of each run from memory that the next run uses
// again, and the rest from the heap. A typical run therefore allocates nothing.
type slab[T any] struct {
	items []T
	used  int
}

func newSlab[T any](size int) slab[T] { return slab[T]{items: make([]T, size)} }

// one returns an item that the caller must initialise.
func (b *slab[T]) one() *T {
	if b.used < len(b.items) {
		b.used++
		return &b.items[b.used-1]
	}
	return new(T)
}

// take returns n zero items.
func (b *slab[T]) take(n int) []T {
	if n > len(b.items)-b.used {
		return make([]T, n)
	}
	b.used += n
	items := b.items[b.used-n : b.used : b.used]
	clear(items)
	return items
}

// arena is the memory of one run.
type arena struct {
	strings   slab[object]
	text      slab[byte]
	tables    slab[Table]
	values    slab[Value]
	nodes     slab[node]
	functions slab[function]
	upvalues  slab[upvalue]
	captures  slab[*upvalue]
}

func newArena() arena {
	return arena{
		newSlab[object](128), newSlab[byte](4096), newSlab[Table](16), newSlab[Value](256),
		newSlab[node](64), newSlab[function](16), newSlab[upvalue](32), newSlab[*upvalue](64),
	}
}

func (a *arena) rewind() {
	a.strings.used, a.text.used, a.tables.used, a.values.used = 0, 0, 0, 0
	a.nodes.used, a.functions.used, a.upvalues.used, a.captures.used = 0, 0, 0, 0
}

func (s *State) newValues(n int) []Value {
	s.Allocate(n * valueBytes)
	return s.values.take(n)
}

// wrap makes a string of text that has been paid for.
func (s *State) wrap(text string) Value {
	o := s.strings.one()
	o.kind, o.mark, o.hash, o.str = KindString, 0, 0, text
	return Value{obj: o}
}

// String makes a string from a copy of text.
func (s *State) String(text string) Value {
	v, room := s.Blank(len(text))
	copy(room, text)
	return v
}

// Blank makes a string of n bytes, which the caller must fill before any other use.
func (s *State) Blank(n int) (Value, []byte) {
	s.Allocate(stringBytes + n)
	var room []byte
	if text := &s.text; n <= len(text.items)-text.used {
		room = text.items[text.used : text.used+n]
		text.used += n
	} else {
		room = make([]byte, n)
	}
	return s.wrap(sys.String(room)), room
}

// Reserve makes room for n more bytes in Buf, and charges for them.
func (s *State) Reserve(n int) {
	s.Charge(1 + n/BytesPerStep)
	if n > cap(s.Buf)-len(s.Buf) {
		n = max(n, len(s.Buf)/4)
		s.Allocate(len(s.Buf) + n - cap(s.Buf))
		s.Buf = slices.Grow(s.Buf, n)
	}
}

// Write appends text to Buf.
func (s *State) Write(text string) {
	s.Reserve(len(text))
	s.Buf = append(s.Buf, text...)
}

// WriteValue appends a string or a number to Buf.
func (s *State) WriteValue(v Value) {
	if !v.IsNumber() {
		s.Write(v.obj.str)
		return
	}
	s.Charge(NumberSteps)
	s.Reserve(24)
	s.Buf = AppendNumber(s.Buf, v.num)
}

// Finish cuts Buf back to start, and returns what followed as a string.
func (s *State) Finish(start int) Value {
	v := s.String(sys.String(s.Buf[start:]))
	s.Buf = s.Buf[:start]
	if start == 0 && cap(s.Buf) > 1<<20 {
		s.Buf = nil
	}
	return v
}

// Allocate charges for n bytes that are about to be allocated, and stops the run if
// they do not fit. What the caller has made so far must be reachable from the stack.
func (s *State) Allocate(n int) {
	s.steps -= n >> 2
	s.bytes += n
	if s.bytes > s.room {
		s.makeRoom(n)
	}
}

func (s *State) makeRoom(pending int) {
	if s.bytes <= MaxBytes && s.granted(min(2*s.bytes, MaxBytes), s.deepest) {
		return
	}
	// Without some room to spare, each allocation would need a recount.
	s.recount(pending)
	if need := min(s.bytes+s.bytes/4, MaxBytes); need > s.room && !s.granted(need, s.deepest) {
		s.Stop(ErrNoGrant)
	}
}

// granted moves the run's bounds, if Grant agrees.
func (s *State) granted(room, deepest int) bool {
	// Tables leave garbage behind as they grow.
	if s.Grant != nil && !s.Grant(room+room/2+deepest*nestingBytes) {
		return false
	}
	s.room, s.deepest = room, deepest
	return true
}

// Pin charges for n bytes that stay in use until the run ends.
func (s *State) Pin(n int) {
	s.Allocate(n)
	s.pinned += n
}

// BytesInUse returns the bytes that the run is charged for, garbage included.
func (s *State) BytesInUse() int { return s.bytes }

// recount forgives the garbage: it counts what the script can still reach.
func (s *State) recount(pending int) {
	s.heavy = true
	s.census++
	c := census{epoch: s.census, bytes: pending + s.pinned + cap(s.Buf) + len(s.stack)*valueBytes}
	clear(s.stack[s.top:])
	c.visitAll(s.stack[:s.top])
	for i := range s.inputs {
		c.visit(s.inputs[i].Value())
	}
	for len(c.pending) > 0 {
		o := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		c.explore(o)
	}
	s.bytes = c.bytes
	if s.bytes > MaxBytes {
		s.Stop(ErrMemory)
	}
	// The fixed part keeps the number of censuses in a run below the range of a mark.
	s.Charge(MaxSteps/(1<<15) + 3*c.visits + len(s.stack))
}

type census struct {
	epoch         uint16
	bytes, visits int
	pending       []*object
}

func (c *census) visit(v Value) {
	c.visits++
	o := v.obj
	if o == nil || o.shared || o.mark == c.epoch {
		return
	}
	o.mark = c.epoch
	if o.kind == KindString {
		c.bytes += stringBytes + len(o.str)
	} else {
		c.pending = append(c.pending, o)
	}
}

func (c *census) visitAll(values []Value) {
	for _, v := range values {
		c.visit(v)
	}
}

func (c *census) explore(o *object) {
	if o.kind == KindFunction {
		c.bytes += functionBytes + len(o.fn.upvalues)*upvalueBytes
		for _, u := range o.fn.upvalues {
			c.visit(u.closed)
		}
		return
	}
	t := o.table
	c.bytes += tableBytes + len(t.array)*valueBytes + len(t.nodes)*nodeBytes
	c.visitAll(t.array)
	for i := range t.nodes {
		c.visit(t.nodes[i].key)
		c.visit(t.nodes[i].value)
	}
	if t.meta != nil {
		c.visit(t.meta.Value())
	}
}
