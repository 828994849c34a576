//go:build unix && !linux

package sys

import "golang.org/x/sys/unix"

// Release gives the whole system pages in b back. They stay usable, with
// unspecified contents.
func Release(b []byte) { _ = unix.Madvise(wholePages(b), unix.MADV_FREE) }
