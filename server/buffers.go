package server

import (
	"math/bits"
	"sync"
)

// spareBuffers holds, for each power of two, large buffers of that size that were used a moment ago. Fresh memory
// costs more than the copying that it is for.
var spareBuffers [bits.UintSize]sync.Pool

// takeBuffer returns an empty buffer with that capacity.
func takeBuffer(capacity int) []byte {
	if isSpareSize(capacity) {
		if b, ok := spareBuffers[bits.Len(uint(capacity))].Get().(*[]byte); ok {
			return (*b)[:0]
		}
	}
	return make([]byte, 0, capacity)
}

// spare takes a buffer that nothing refers to any more.
func spare(b []byte) {
	if isSpareSize(cap(b)) {
		spareBuffers[bits.Len(uint(cap(b)))].Put(new(b))
	}
}

func isSpareSize(capacity int) bool { return capacity > smallPartial && capacity&(capacity-1) == 0 }
