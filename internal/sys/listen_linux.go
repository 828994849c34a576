package sys

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// ListenConfig returns one whose connections have the net package's keep-alive probes. They inherit those from the
// listener, which saves four system calls on each.
func ListenConfig() *net.ListenConfig {
	const seconds, probes = 15, 9
	config := &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			err = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPCNT, probes))
		})
		return errors.Join(controlErr, err)
	}}
	// Older kernels do not have those options on a multipath socket.
	config.SetMultipathTCP(false)
	return config
}
