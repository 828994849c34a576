package limiter

import "encoding/binary"

// ring is a queue of (tick, units) entries, oldest first, laid out in a state's
// body. The sliding log's ticks are microseconds; the sliding counter's are
// buckets.
//
//	uint16  capacity, then the position of the oldest entry, then the count
//	byte    sumWidth
//	sum     running total of the units after the newest entry
//	entries capacity times: tick, running total before the entry
//
// Ticks and totals wrap around, and only their differences count, so each is
// just as wide as the window and the usage need. While every entry is one unit
// sumWidth is 0, and no totals are stored. Totals let every question be answered
// by binary search.
type ring struct {
	body                  []byte
	capacity, head, count int
	tickWidth, sumWidth   int
}

const (
	ringHeaderSize  = 7
	minRingCapacity = 2
)

// open reads the header of body. A nil body is an empty ring.
func (r *ring) open(body []byte, tickWidth int) {
	r.body, r.tickWidth = body, tickWidth
	if body != nil {
		r.capacity = int(binary.LittleEndian.Uint16(body))
		r.head = int(binary.LittleEndian.Uint16(body[2:]))
		r.count = int(binary.LittleEndian.Uint16(body[4:]))
		r.sumWidth = int(body[6])
	}
}

// close writes the header back and returns the body.
func (r *ring) close() []byte {
	binary.LittleEndian.PutUint16(r.body, uint16(r.capacity))
	binary.LittleEndian.PutUint16(r.body[2:], uint16(r.head))
	binary.LittleEndian.PutUint16(r.body[4:], uint16(r.count))
	r.body[6] = byte(r.sumWidth)
	return r.body
}

// field reads width bytes at offset as one word that ends where they end. The
// header makes sure that such a word exists.
func (r *ring) field(offset, width int) uint64 {
	return binary.LittleEndian.Uint64(r.body[offset+width-8:]) >> (uint(64-8*width) & 63)
}

func (r *ring) setField(offset, width int, n uint64) {
	word, shift := r.body[offset+width-8:], uint(64-8*width)&63
	binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)&(1<<shift-1)|n<<shift)
}

func wrap(n uint64, width int) int64 { return int64(n & (1<<(uint(8*width)&63) - 1)) }

func (r *ring) offset(i int) int {
	i += r.head
	if i >= r.capacity {
		i -= r.capacity
	}
	return ringHeaderSize + r.sumWidth + i*(r.tickWidth+r.sumWidth)
}

func (r *ring) tick(i int) uint64 { return r.field(r.offset(i), r.tickWidth) }

// age returns the ticks from entry i to the newest.
func (r *ring) age(i int) int64 { return wrap(r.tick(r.count-1)-r.tick(i), r.tickWidth) }

// unitsFrom returns the units in entry i and all newer ones.
func (r *ring) unitsFrom(i int) int64 {
	if r.sumWidth == 0 || i == r.count {
		return int64(r.count - i)
	}
	return wrap(r.field(ringHeaderSize, r.sumWidth)-r.field(r.offset(i)+r.tickWidth, r.sumWidth), r.sumWidth)
}

// search returns the first index from lo on at which found holds, or r.count.
// The answer is nearly always close to lo, so it gallops before it bisects.
func (r *ring) search(lo int, found func(int) bool) int {
	hi := lo
	for step := 1; hi < r.count && !found(hi); step *= 2 {
		lo, hi = hi+1, min(hi+step, r.count)
	}
	for lo < hi {
		if mid := (lo + hi) / 2; found(mid) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// keepYoungerThan drops the entries of at least that age. The body does not
// change before close.
func (r *ring) keepYoungerThan(age int64) {
	if r.count == 0 || r.age(0) < age {
		return
	}
	old := r.firstYoungerThan(age)
	r.head += old
	if r.head >= r.capacity {
		r.head -= r.capacity
	}
	r.count -= old
}

// lastToLeave returns the newest entry that must go before at most room units
// are left. The ring must hold more than that.
func (r *ring) lastToLeave(room int64) int {
	return r.search(0, func(i int) bool { return r.unitsFrom(i+1) <= room })
}

// sumWidthFor returns the width of totals once units are added.
func (r *ring) sumWidthFor(units int64, merge bool) int {
	if r.sumWidth == 0 && units == 1 && !merge {
		return 0
	}
	return max(r.sumWidth, byteWidth(uint64(r.unitsFrom(0)+units)))
}

// growth estimates the bytes that add would take on.
func (r *ring) growth(units int64, merge bool) int {
	if r.count == r.capacity && !merge || r.sumWidthFor(units, merge) != r.sumWidth {
		return len(r.body)
	}
	return 0
}

// add records units at gap ticks after the newest entry. With merge, the newest
// entry moves there and takes them. Capacity stops at usualCount until more
// entries than that are needed.
func (r *ring) add(gap, units int64, merge bool, usualCount int64, spare []byte) {
	capacity := r.capacity
	if r.count == capacity && !merge || r.count < capacity/8 {
		capacity = max(minRingCapacity, 2*r.count)
		if int64(r.count) < usualCount {
			capacity = int(min(int64(capacity), usualCount))
		}
	}
	if sumWidth := r.sumWidthFor(units, merge); capacity != r.capacity || sumWidth != r.sumWidth {
		r.rebuild(capacity, sumWidth, spare)
	}
	var tick uint64
	if r.count > 0 {
		tick = r.tick(r.count-1) + uint64(gap)
	}
	if !merge {
		r.count++
	}
	newest := r.offset(r.count - 1)
	r.setField(newest, r.tickWidth, tick)
	if r.sumWidth > 0 {
		total := r.field(ringHeaderSize, r.sumWidth)
		if !merge {
			r.setField(newest+r.tickWidth, r.sumWidth, total)
		}
		r.setField(ringHeaderSize, r.sumWidth, total+uint64(units))
	}
}

func (r *ring) rebuild(capacity, sumWidth int, spare []byte) {
	next := ring{capacity: capacity, count: r.count, tickWidth: r.tickWidth, sumWidth: sumWidth}
	next.body = zeroed(spare, ringHeaderSize+sumWidth+capacity*(r.tickWidth+sumWidth))
	for i := range r.count {
		next.setField(next.offset(i), r.tickWidth, r.tick(i))
		if sumWidth > 0 {
			next.setField(next.offset(i)+r.tickWidth, sumWidth, uint64(-r.unitsFrom(i)))
		}
	}
	next.body = replace(r.body, next.body)
	*r = next
}

// firstYoungerThan returns the oldest entry below that age, or r.count.
func (r *ring) firstYoungerThan(age int64) int {
	return r.search(0, func(i int) bool { return r.age(i) < age })
}

// remove takes up to units off the entries before end, newest first. It returns how many
// it took, and how many ticks older the newest entry is as a result.
func (r *ring) remove(end int, units int64) (removed, ticks int64) {
	newer := r.unitsFrom(end)
	removed = min(units, r.unitsFrom(0)-newer)
	kept := r.search(0, func(i int) bool { return r.unitsFrom(i) <= newer+removed })
	if end == r.count && kept > 0 {
		ticks = r.age(kept - 1)
	}
	for i := end; i < r.count; i++ {
		to := r.offset(kept + i - end)
		r.setField(to, r.tickWidth, r.tick(i))
		if r.sumWidth > 0 {
			r.setField(to+r.tickWidth, r.sumWidth, r.field(r.offset(i)+r.tickWidth, r.sumWidth)-uint64(removed))
		}
	}
	if r.sumWidth > 0 {
		r.setField(ringHeaderSize, r.sumWidth, r.field(ringHeaderSize, r.sumWidth)-uint64(removed))
	}
	r.count -= end - kept
	return removed, ticks
}

func acceptRing(body []byte, tickWidth int) bool {
	// No ring needs half of this, and twice this still fits its header.
	const maxCapacity = 1 << 14
	if len(body) < ringHeaderSize {
		return false
	}
	var r ring
	r.open(body, tickWidth)
	if r.count < 1 || r.count > r.capacity || r.head >= r.capacity || r.capacity > maxCapacity || r.sumWidth > byteWidth(MaxUsage) ||
		len(body) != ringHeaderSize+r.sumWidth+r.capacity*(tickWidth+r.sumWidth) {
		return false
	}
	for i, older := 0, int64(MaxUsage+1); r.sumWidth > 0 && i < r.count; i++ {
		units := r.unitsFrom(i)
		if units >= older || units == 0 {
			return false
		}
		older = units
	}
	return true
}
