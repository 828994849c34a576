package collection

import (
	"encoding/binary"
	"math"
	"slices"

	"limitd/internal/sys"
)

// Packed is a collection in bytes. Numbers are little-endian.
//
//	uint32   the number of entries, each of which is
//	uvarint  length of the name, then the name
//	         in a hash: uvarint length of the value, then the value
//	         in a sorted set: float64 score
//
// A sorted set's entries are in order.
type Packed []byte

const (
	headerSize = 4
	scoreSize  = 8
)

// A collection stays packed as long as Redis keeps it in one listpack, because that is when programs can rely
// on a hash's order. Long texts may stay too while it is tiny in all, since a Large takes a kilobyte or so by itself.
const (
	maxPackedFields   = 512
	maxPackedMembers  = 128
	maxPackedText     = 64
	maxPackedListSize = 8 << 10
	tinySize          = 2 << 10
)

// canHold says whether p stays packed after it has gained e.
func (p Packed) canHold(kind Kind, e *Entry) bool {
	switch {
	case kind == List:
		return len(p) <= maxPackedListSize
	case len(p) > tinySize && (len(e.Name) > maxPackedText || len(e.Value) > maxPackedText):
		return false
	}
	return p.len() <= maxPackedMembers || kind == Hash && p.len() <= maxPackedFields
}

// Outgrown says whether p, which may have been a Large, has to be one again.
func (p Packed) Outgrown(kind Kind) bool {
	const largestEntry = 2 * (maxPackedText + 1)
	return !p.canHold(kind, &Entry{}) || len(p) > tinySize+largestEntry*p.len()
}

func (p Packed) len() int {
	if len(p) == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(p))
}

// text returns where the text whose length is at that offset starts and ends. It reads the uvarint itself, to be inlined.
func (p Packed) text(at int) (start, end int) {
	length := int(p[at])
	for shift := uint(7); p[at] >= 0x80; shift += 7 {
		at++
		length += (int(p[at]) - 1) << shift // less the bit that announced this byte
	}
	return at + 1, at + 1 + length
}

func (p Packed) score(at int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(p[at:]))
}

// read fills e with the entry at an offset, and returns the next one's.
func (p Packed) read(kind Kind, at int, e *Entry) (next int) {
	start, next := p.text(at)
	e.Name = sys.String(p[start:next])
	switch kind {
	case Hash:
		start, next = p.text(next)
		e.Value = sys.String(p[start:next])
	case SortedSet:
		e.Score = p.score(next)
		next += scoreSize
	}
	return next
}

// skipRest goes from the end of a name to the next entry.
func (p Packed) skipRest(kind Kind, at int) int {
	switch kind {
	case Hash:
		_, at = p.text(at)
	case SortedSet:
		at += scoreSize
	}
	return at
}

func (p Packed) skip(kind Kind, at, entries int) int {
	for range entries {
		_, at = p.text(at)
		at = p.skipRest(kind, at)
	}
	return at
}

// find returns where the entry with that name lies, or else the end of p.
func (p Packed) find(kind Kind, name string, e *Entry) (from, to int, found bool) {
	for at := headerSize; at < len(p); {
		start, end := p.text(at)
		// Names often share a prefix, so the last byte tells them apart soonest.
		if end-start == len(name) && (name == "" || p[end-1] == name[len(name)-1] && string(p[start:end]) == name) {
			return at, p.read(kind, at, e), true
		}
		at = p.skipRest(kind, end)
	}
	return len(p), len(p), false
}

func appendEntry(dst []byte, kind Kind, e *Entry) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Name))), e.Name...)
	switch kind {
	case Hash:
		dst = append(binary.AppendUvarint(dst, uint64(len(e.Value))), e.Value...)
	case SortedSet:
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(e.Score))
	}
	return dst
}

// splice replaces bytes that hold some entries with e, or with nothing.
func (p Packed) splice(kind Kind, from, to, entries int, e *Entry) Packed {
	var buf [256]byte
	added := buf[:0]
	if e != nil {
		added = appendEntry(added, kind, e)
		entries--
	}
	binary.LittleEndian.PutUint32(p, uint32(p.len()-entries))
	return slices.Replace(p, from, to, added...)
}

// placeFor returns the offset and the position of the first member that is not before e.
func (p Packed) placeFor(e *Entry) (at, position int) {
	for at = headerSize; at < len(p); position++ {
		start, end := p.text(at)
		if score := p.score(end); score > e.Score || score == e.Score && string(p[start:end]) >= e.Name {
			break
		}
		at = end + scoreSize
	}
	return at, position
}

func (p Packed) apply(kind Kind, edit *Edit) Packed {
	if len(p) == 0 {
		p = append(p, make([]byte, headerSize)...)
	}
	switch edit.Op {
	case PushFront:
		return p.splice(kind, headerSize, headerSize, 0, &edit.Entry)
	case PushBack:
		return p.splice(kind, len(p), len(p), 0, &edit.Entry)
	case RemoveRange:
		from := p.skip(kind, headerSize, edit.From)
		return p.splice(kind, from, p.skip(kind, from, edit.To-edit.From), edit.To-edit.From, nil)
	}
	var old Entry
	from, to, found := p.find(kind, edit.Name, &old)
	switch {
	case edit.Op == Delete:
		return p.splice(kind, from, to, 1, nil)
	case kind == Hash && found:
		return p.splice(kind, from, to, 1, &edit.Entry)
	case kind == SortedSet:
		if found {
			p = p.splice(kind, from, to, 1, nil)
		}
		from, _ = p.placeFor(&edit.Entry)
	}
	return p.splice(kind, from, from, 0, &edit.Entry)
}
