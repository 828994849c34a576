package sys

import "golang.org/x/sys/unix"

// Advice changes speed and footprint only, so a kernel may refuse it.

// UseHugePages asks for huge pages behind b, which spares most TLB misses.
func UseHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

// AvoidHugePages keeps the kernel from filling the released parts of b again.
func AvoidHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) }

// Release gives the whole system pages in b back. They stay usable, with
// unspecified contents.
func Release(b []byte) { _ = unix.Madvise(wholePages(b), unix.MADV_DONTNEED) }
