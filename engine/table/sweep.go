package table

import "math"

// Sweeper is what Sweep needs from the table's owner.
type Sweeper interface {
	// Expiry returns when a record expires.
	Expiry(Record) Time
	// Removing is told of each record just before it goes.
	Removing(Record)
}

// sweepPosition is how far a pass has come. A pass runs over the lists of cells and
// then over the large records, each from its end, because a record that moves comes
// from the end.
type sweepPosition struct {
	active bool
	// class counts up to len(cells), which stands for the large records.
	class int
	// remaining is how many pages or large records of the class are still to do.
	remaining int
}

// The work that Sweep charges for each thing, in units of a few nanoseconds.
const (
	workToSkip   = 1
	workToRead   = 4
	workToRemove = 32
)

// Sweep removes records that expire at horizon or before. It stops after about that
// much work, and returns true if that ended a pass over the whole table. The next
// call goes on where it stopped.
func (t *Table) Sweep(horizon Time, work int, owner Sweeper) (done bool) {
	at := &t.sweep
	if !at.active {
		if t.earliest > horizon && t.count > 0 || t.directory.Load() == nil {
			return true
		}
		*at = sweepPosition{active: true, remaining: math.MaxInt}
		t.earliest = Forever
	}
	for ; work > 0; work -= workToSkip {
		inCells := at.class < len(t.cells)
		length := len(t.large)
		if inCells {
			length = len(t.cells[at.class].pages)
		}
		at.remaining = min(at.remaining, length) - 1
		switch {
		case inCells && at.remaining >= 0:
			work -= t.sweepPage(&t.cells[at.class], at.remaining, cellSizes[at.class], horizon, owner)
		case inCells:
			at.class++
			at.remaining = math.MaxInt
		case at.remaining >= 0:
			at.class = len(cellSizes)
			work -= t.sweepLarge(at.remaining, horizon, owner)
		default:
			at.active = false
			if t.count == 0 {
				t.Clear()
			}
			return true
		}
	}
	return false
}

func (t *Table) sweepPage(list *cellList, i, size int, horizon Time, owner Sweeper) (work int) {
	p := list.pages[i]
	due := p.info().due
	if due <= horizon {
		due = Forever
		// A record that moves into this page lowers its due time again.
		p.info().due = Forever
		for offset := list.usedBytes(i, size) - size; offset >= 0; offset -= size {
			expiry, spent := t.sweepRecord(cellRef(p, offset), horizon, owner)
			due = min(due, expiry)
			work += spent
		}
		if i >= len(list.pages) {
			return work
		}
		due = min(due, p.info().due)
		p.info().due = due
	}
	t.earliest = min(t.earliest, due)
	return work
}

func (t *Table) sweepLarge(i int, horizon Time, owner Sweeper) (work int) {
	due := t.large[i].due
	if due <= horizon {
		due, work = t.sweepRecord(largeRef|ref(i), horizon, owner)
		if work == workToRead {
			t.large[i].due = due
		}
	}
	t.earliest = min(t.earliest, due)
	return work
}

// sweepRecord returns the expiry of a record, or removes it and returns Forever.
func (t *Table) sweepRecord(r ref, horizon Time, owner Sweeper) (expiry Time, work int) {
	record := t.record(r)
	expiry = owner.Expiry(record)
	if expiry > horizon {
		return expiry, workToRead
	}
	owner.Removing(record)
	t.Delete(Entry{record, r}, Hash(record.Key()))
	return Forever, workToRemove
}

// Reconsider makes the next pass read every record, for when expiries may have
// moved earlier without notice.
func (t *Table) Reconsider() {
	for _, list := range t.cells {
		for _, p := range list.pages {
			p.info().due = 0
		}
	}
	for i := range t.large {
		t.large[i].due = 0
	}
	t.earliest = 0
	t.sweep.active = false
}
