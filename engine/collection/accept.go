package collection

import (
	"encoding/binary"
	"math"

	"limitd/internal/sys"
	"limitd/internal/wire"
)

// readEntry is Packed.read for bytes that may be damaged.
func readEntry(r *wire.Reader, kind Kind) (e Entry) {
	e.Name = sys.String(r.Field())
	switch kind {
	case Hash:
		e.Value = sys.String(r.Field())
	case SortedSet:
		e.Score = math.Float64frombits(r.Word(binary.LittleEndian))
		r.Require(!math.IsNaN(e.Score))
	}
	return e
}

// IsSound says whether bytes from a disk or another node are a collection of that kind, which is not empty.
func (p Packed) IsSound(kind Kind) bool {
	r := wire.NewReader(p)
	count := 0
	r.Take(headerSize)
	for last := (Entry{}); r.More(); count++ {
		e := readEntry(&r, kind)
		r.Require(kind != SortedSet || count == 0 || last.Before(e))
		last = e
	}
	return r.OK() && count > 0 && count == p.len()
}

// ReadEdit reads what Edit.Append wrote. It fails r unless that can be applied to c.
func (c *Collection) ReadEdit(r *wire.Reader) (e Edit) {
	e.Op = Op(r.Byte())
	if e.Op == RemoveRange {
		from, to := r.Uvarint(), r.Uvarint()
		r.Require(c.Kind != Hash && from < to && to <= uint64(c.Len()))
		e.From, e.To = int(from), int(to)
		return e
	}
	e.Entry = readEntry(r, c.Kind)
	if c.Kind == List {
		r.Require(e.Op == PushFront || e.Op == PushBack)
	} else if e.Op != Set {
		r.Require(e.Op == Delete)
		if c.Large == nil {
			_, found := c.Get(e.Name)
			r.Require(found)
		}
	}
	return e
}
