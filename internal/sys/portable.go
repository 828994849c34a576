//go:build !linux

package sys

import "errors"

// UseHugePages does nothing here.
func UseHugePages([]byte) {}

// AvoidHugePages does nothing here.
func AvoidHugePages([]byte) {}

// Socket exists only on Linux.
type Socket struct{}

// NewSocket returns nil here, so callers use the net package.
func NewSocket(uintptr) *Socket { return nil }

// Read is unreachable here.
func (*Socket) Read([]byte) (n int, more bool, err error) { return 0, false, errors.ErrUnsupported }

// Write is unreachable here.
func (*Socket) Write([]byte) (int, error) { return 0, errors.ErrUnsupported }
