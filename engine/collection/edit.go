package collection

import "encoding/binary"

// Op is the kind of an edit. The values are part of the stored format.
type Op uint8

// The kinds of edit.
const (
	// Set adds or changes a field or a member.
	Set Op = iota
	// Delete removes a field or a member that exists.
	Delete
	PushFront
	PushBack
	// RemoveRange removes the members or elements from From up to To.
	RemoveRange

	// NumOps is the first value that is no Op.
	NumOps
)

// Edit is one change.
type Edit struct {
	Op Op
	Entry
	From, To int
}

// Append writes the edit: its op, then two uvarints for a range, or else its entry as Packed has it.
func (e *Edit) Append(dst []byte, kind Kind) []byte {
	if dst = append(dst, byte(e.Op)); e.Op == RemoveRange {
		return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(e.From)), uint64(e.To))
	}
	return appendEntry(dst, kind, &e.Entry)
}

// Cut fills e with the edit at the start of b, and returns the rest.
func (e *Edit) Cut(b []byte, kind Kind) (rest []byte) {
	if e.Op = Op(b[0]); e.Op != RemoveRange {
		return b[Packed(b).read(kind, 1, &e.Entry):]
	}
	from, n := binary.Uvarint(b[1:])
	to, m := binary.Uvarint(b[1+n:])
	e.From, e.To = int(from), int(to)
	return b[1+n+m:]
}
