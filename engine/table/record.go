package table

import (
	"encoding/binary"
	"math/bits"
)

// Record is a key and its value as the table holds them:
//
//	byte     flags, which belong to the table's owner
//	uvarint  length of the key
//	uvarint  length of the value
//	key, value
//
// It may run on past the value. It is valid until the table next gains, loses
// or resizes a record, because any of those can move it.
type Record []byte

func (r Record) layout() (keyStart, valueStart, end int) {
	if keyLen, valueLen := int(r[1]), int(r[2]); keyLen|valueLen < 0x80 {
		return 3, 3 + keyLen, 3 + keyLen + valueLen
	}
	return r.longLayout()
}

func (r Record) longLayout() (keyStart, valueStart, end int) {
	keyLen, n := binary.Uvarint(r[1:])
	valueLen, m := binary.Uvarint(r[1+n:])
	keyStart = 1 + n + m
	return keyStart, keyStart + int(keyLen), keyStart + int(keyLen+valueLen)
}

// Flags returns the owner's byte, which it may change in place.
func (r Record) Flags() *byte { return &r[0] }

// Key returns the key.
func (r Record) Key() []byte {
	start, end, _ := r.layout()
	return r[start:end:end]
}

// Value returns the value, which may be changed in place.
func (r Record) Value() []byte {
	_, start, end := r.layout()
	return r[start:end:end]
}

func uvarintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func recordSize(key, value []byte) int {
	return 1 + uvarintSize(len(key)) + uvarintSize(len(value)) + len(key) + len(value)
}

func (r Record) write(flags byte, key, value []byte) {
	header := binary.AppendUvarint(binary.AppendUvarint(append(r[:0], flags), uint64(len(key))), uint64(len(value)))
	copy(r[len(header):], key)
	copy(r[len(header)+len(key):], value)
}
