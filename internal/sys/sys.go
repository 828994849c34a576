// Package sys is the one place that uses unsafe or calls the kernel directly:
// memory outside the Go heap, and socket calls that bypass the scheduler.
package sys

import (
	"errors"
	"unsafe"
)

// String views b as a string without copying. b must not change while the string
// is in use.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// HugePageSize is the alignment of mapped memory.
const HugePageSize = 2 << 20

// Map returns size zero bytes that are never freed and that the collector does not
// scan. Where the system allows, they take no memory until they are touched.
func Map(size int) ([]byte, error) {
	b, err := reserve(size + HugePageSize)
	if err != nil {
		return nil, err
	}
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % HugePageSize)
	return b[skip : skip+size : skip+size], nil
}

// ErrWouldBlock says that a socket has nothing to read or no room to write.
var ErrWouldBlock = errors.New("the socket would block")

// Ready is a socket that a Poller reports.
type Ready struct {
	ID int32
	// Ending says that its stream ends or has failed, perhaps after some input.
	Ending bool
}
