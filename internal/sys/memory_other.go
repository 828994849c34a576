//go:build !unix

package sys

func reserve(size int) ([]byte, error) { return make([]byte, size), nil }

// Release does nothing here: the memory is kept for reuse.
func Release([]byte) {}
