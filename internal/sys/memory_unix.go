//go:build unix

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func reserve(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// wholePages trims b to the system pages that lie entirely within it.
func wholePages(b []byte) []byte {
	size := unix.Getpagesize()
	b = b[min(len(b), int(-uintptr(unsafe.Pointer(unsafe.SliceData(b)))%uintptr(size))):]
	return b[:len(b)/size*size]
}
