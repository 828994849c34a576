//go:build !linux

package sys

import (
	"errors"
	"net"
	"syscall"
)

// ListenConfig returns the default here.
func ListenConfig() *net.ListenConfig { return new(net.ListenConfig) }

// UseHugePages does nothing here.
func UseHugePages([]byte) {}

// AvoidHugePages does nothing here.
func AvoidHugePages([]byte) {}

// Socket exists only on Linux.
type Socket struct{}

// NewSocket returns nil here, so callers use the net package.
func NewSocket(syscall.RawConn) *Socket { return nil }

// Read is unreachable here.
func (*Socket) Read([]byte) (n int, more bool, err error) { return 0, false, errors.ErrUnsupported }

// Receive is unreachable here.
func (*Socket) Receive([]byte) (int, error) { return 0, errors.ErrUnsupported }

// Write is unreachable here.
func (*Socket) Write([]byte) (int, error) { return 0, errors.ErrUnsupported }

// WriteIfOpen is unreachable here.
func (*Socket) WriteIfOpen([]byte) (int, error) { return 0, errors.ErrUnsupported }

// HasEnded is unreachable here.
func (*Socket) HasEnded() bool { return false }

// ID is unreachable here.
func (*Socket) ID() int32 { return 0 }

// Poller exists only on Linux.
type Poller struct{}

// NewPoller fails here.
func NewPoller() (*Poller, error) { return nil, errors.ErrUnsupported }

// Add is unreachable here.
func (*Poller) Add(*Socket) error { return errors.ErrUnsupported }

// Repeat is unreachable here.
func (*Poller) Repeat(*Socket) error { return errors.ErrUnsupported }

// Remove is unreachable here.
func (*Poller) Remove(*Socket) error { return errors.ErrUnsupported }

// Run is unreachable here.
func (*Poller) Run(func(ready []Ready)) {}

// Close is unreachable here.
func (*Poller) Close() error { return errors.ErrUnsupported }
