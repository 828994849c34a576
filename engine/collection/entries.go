package collection

import (
	"encoding/binary"
	"math"
	"math/bits"

	"limitd/internal/sys"
)

// entries keeps each entry of a Large in a cell, as Packed has it. In a sorted set or a list, the number of its leaf comes first.
type entries struct {
	cells
	kind Kind
	// start is where in its cell an entry starts.
	start int
	// count is the number of entries, and text the bytes of their names and values.
	count, text int
}

const leafNumberSize = 4

// read fills e with views of the cell, and returns the size that the cell was taken for.
func (s *entries) read(r ref, e *Entry) (size int) { return s.at(r).read(s.kind, s.start, e) }

func (s *entries) name(r ref) string {
	p := s.at(r)
	start, end := p.text(s.start)
	return sys.String(p[start:end])
}

// visit says whether visit returned true for the entries of all refs. It makes no other call, as long replies come from here.
func (s *entries) visit(refs []ref, visit func(Entry) bool) bool {
	for _, r := range refs {
		p := s.at(r)
		start, end := p.text(s.start)
		e := Entry{Name: sys.String(p[start:end])}
		switch s.kind {
		case Hash:
			start, end = p.text(end)
			e.Value = sys.String(p[start:end])
		case SortedSet:
			e.Score = p.score(end)
		}
		if !visit(e) {
			return false
		}
	}
	return true
}

func textSize(text string) int { return (bits.Len(uint(len(text))|1)+6)/7 + len(text) }

func (s *entries) sizeFor(e *Entry) int {
	size := s.start + textSize(e.Name)
	switch s.kind {
	case Hash:
		size += textSize(e.Value)
	case SortedSet:
		size += scoreSize
	}
	return size
}

func (s *entries) write(r ref, e *Entry) { appendEntry(s.at(r)[:s.start], s.kind, e) }

func (s *entries) add(e *Entry) ref {
	r := s.take(s.sizeFor(e))
	s.write(r, e)
	s.count++
	s.text += len(e.Name) + len(e.Value)
	return r
}

func (s *entries) remove(r ref) {
	var e Entry
	s.release(r, s.read(r, &e))
	s.count--
	s.text -= len(e.Name) + len(e.Value)
}

// replaceField returns where the field is afterwards.
func (s *entries) replaceField(r ref, e *Entry) ref {
	var old Entry
	if cellSize(s.read(r, &old)) != cellSize(s.sizeFor(e)) {
		moved := s.add(e)
		s.remove(r)
		return moved
	}
	s.write(r, e)
	s.text += len(e.Value) - len(old.Value)
	return r
}

func (s *entries) setScore(r ref, score float64) {
	p := s.at(r)
	_, end := p.text(s.start)
	binary.LittleEndian.PutUint64(p[end:], math.Float64bits(score))
}

func (s *entries) leafNumber(r ref) uint32 { return binary.LittleEndian.Uint32(s.at(r)) }

func (s *entries) setLeafNumber(r ref, number uint32) { binary.LittleEndian.PutUint32(s.at(r), number) }
