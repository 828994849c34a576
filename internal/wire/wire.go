// Package wire reads binary fields from bytes that may be damaged.
package wire

import "encoding/binary"

// Reader takes fields off the front of some bytes, and points into them. Once a field is missing or out of range, all further
// ones are zero. So a caller reads all that it expects, and then asks once whether that went well.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader of b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// More says whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// OK says whether every field so far was there.
func (r *Reader) OK() bool { return !r.failed }

// Require fails the reader unless a condition on what it has read holds.
func (r *Reader) Require(holds bool) {
	if !holds {
		r.rest, r.failed = nil, true
	}
}

// Take reads n bytes.
func (r *Reader) Take(n uint64) (b []byte) {
	r.Require(n <= uint64(len(r.rest)))
	if !r.failed {
		b, r.rest = r.rest[:n:n], r.rest[n:]
	}
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() (b byte) {
	r.Require(len(r.rest) > 0)
	if !r.failed {
		b, r.rest = r.rest[0], r.rest[1:]
	}
	return b
}

// Flag reads what AppendFlag wrote.
func (r *Reader) Flag() bool { return r.Byte() != 0 }

// Word reads eight bytes.
func (r *Reader) Word(order binary.ByteOrder) uint64 {
	if b := r.Take(8); b != nil {
		return order.Uint64(b)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.Require(size > 0)
	if !r.failed {
		r.rest = r.rest[size:]
	}
	return n
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	n := r.Uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// Field reads what AppendField wrote.
func (r *Reader) Field() []byte { return r.Take(r.Uvarint()) }

// AppendField appends the length of b as a uvarint, then b.
func AppendField(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendFlag appends a byte that is 1 or 0.
func AppendFlag(dst []byte, flag bool) []byte {
	if flag {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// CutField takes what AppendField wrote off bytes that are known to be sound.
func CutField(b []byte) (field, rest []byte) {
	size, n := uint64(b[0]), 1
	if size >= 0x80 {
		size, n = binary.Uvarint(b)
	}
	end := n + int(size)
	return b[n:end:end], b[end:]
}
