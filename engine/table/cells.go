package table

// Records of up to maxCellSize bytes live in pages of equal cells, one list of
// pages for each size. A list has no holes: its last record moves into the cell of
// one that goes. So every page but the last is full, and memory goes back as soon
// as records do. Larger records are slices on the Go heap.
const (
	maxCellSize = pageSize / 4
	cellAlign   = 4
)

// ref locates a record in 40 bits: a cell by its address in the pool, or a large
// record by its position.
type ref uint64

const (
	largeRef    ref = 1 << 39
	refsPerPage     = pageSize / cellAlign
)

func cellRef(p pageID, offset int) ref { return ref(p)*refsPerPage + ref(offset/cellAlign) }

func (r ref) page() pageID { return pageID(r / refsPerPage) }
func (r ref) offset() int  { return int(r%refsPerPage) * cellAlign }

// cellSizes grow by about a twelfth, and each is the largest of which that many fit
// in a page. classOf maps a size, in units of cellAlign, to its place in them.
var cellSizes, classOf = func() (sizes []int, classes [maxCellSize/cellAlign + 1]uint8) {
	size := 0
	for i := range classes {
		if size < max(i*cellAlign, 16) {
			size = max(i*cellAlign, 16, size+size/12)
			size = pageSize / (pageSize / size) / cellAlign * cellAlign
			sizes = append(sizes, size)
		}
		classes[i] = uint8(len(sizes) - 1)
	}
	return sizes, classes
}()

func classFor(size int) int { return int(classOf[(size+cellAlign-1)/cellAlign]) }

// cellList is the pages of one cell size.
type cellList struct {
	pages []pageID
	// end is the offset after the last record of the last page.
	end int
}

// usedBytes returns where the records of page i end.
func (l *cellList) usedBytes(i, size int) int {
	if i == len(l.pages)-1 {
		return l.end
	}
	return pageSize / size * size
}

type largeRecord struct {
	record Record
	due    Time
}

// largeOverhead is what a large record costs beyond its bytes.
const largeOverhead = 48

func (t *Table) record(r ref) Record {
	if r&largeRef != 0 {
		return t.large[r&^largeRef].record
	}
	return r.page().bytes()[r.offset():]
}

func (t *Table) due(r ref) *Time {
	if r&largeRef != 0 {
		return &t.large[r&^largeRef].due
	}
	return &r.page().info().due
}

func (t *Table) takePage() pageID {
	t.used.Add(pageSize)
	return takePage()
}

func (t *Table) returnPage(p pageID) {
	t.used.Add(-pageSize)
	returnPage(p)
}

// allocate returns room for a record.
func (t *Table) allocate(size int) ref {
	if size > maxCellSize {
		record := append(Record(nil), make(Record, size)...) // append reveals the true capacity
		record = record[:cap(record)]
		t.used.Add(int64(cap(record) + largeOverhead))
		t.large = append(t.large, largeRecord{record, Forever})
		return largeRef | ref(len(t.large)-1)
	}
	class := classFor(size)
	if class >= len(t.cells) {
		t.cells = append(t.cells, make([]cellList, class+1-len(t.cells))...)
	}
	list, size := &t.cells[class], cellSizes[class]
	if len(list.pages) == 0 || list.end+size > pageSize {
		p := t.takePage()
		*p.info() = pageInfo{due: Forever, class: uint8(class)}
		list.pages = append(list.pages, p)
		list.end = 0
	}
	list.end += size
	return cellRef(list.pages[len(list.pages)-1], list.end-size)
}

// free fills the place of a record that has left the index with the last of its kind.
func (t *Table) free(r ref) {
	if r&largeRef != 0 {
		last := len(t.large) - 1
		t.used.Add(-int64(cap(t.record(r)) + largeOverhead))
		t.large[r&^largeRef] = t.large[last]
		t.repoint(largeRef|ref(last), r)
		t.large[last] = largeRecord{}
		t.large = shrunk(t.large[:last])
		return
	}
	class := r.page().info().class
	list, size := &t.cells[class], cellSizes[class]
	lastPage := list.pages[len(list.pages)-1]
	list.end -= size
	last := cellRef(lastPage, list.end)
	copy(t.record(r)[:size], t.record(last))
	t.repoint(last, r)
	*t.due(r) = min(*t.due(r), *t.due(last))
	if list.end == 0 {
		t.returnPage(lastPage)
		list.pages = shrunk(list.pages[:len(list.pages)-1])
		list.end = pageSize / size * size
	}
}

// shrunk returns s, in a smaller array if most of its own is unused.
func shrunk[T any](s []T) []T {
	if cap(s) > 64 && len(s) < cap(s)/4 {
		return append(make([]T, 0, 2*len(s)), s...)
	}
	return s
}
