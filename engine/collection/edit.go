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
	dst = append(dst, byte(e.Op))
	if e.Op == RemoveRange {
		return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(e.From)), uint64(e.To))
	}
	return appendEntry(dst, kind, &e.Entry)
}
