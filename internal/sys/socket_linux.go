package sys

import (
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Socket reads and writes a non-blocking TCP socket without telling the scheduler,
// which costs more than these calls are ever long. Its descriptor must stay open
// while it is in use.
type Socket struct {
	fd      uintptr
	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		queued int32
	}
}

// NewSocket returns the Socket for fd, or nil if the system cannot say after a read
// whether more is waiting.
func NewSocket(fd uintptr) *Socket {
	if unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1) != nil {
		return nil
	}
	s := &Socket{fd: fd}
	s.message.Iov, s.message.Iovlen = &s.vector, 1
	s.message.Control = (*byte)(unsafe.Pointer(&s.control))
	return s
}

// ID tells the open sockets apart.
func (s *Socket) ID() int32 { return int32(s.fd) }

// Read fills b, which must not be empty, as far as it can without waiting. more says
// that data or the end of the stream is still waiting; if it is false, the caller
// can wait for the poller without first making a read that fails.
func (s *Socket) Read(b []byte) (n int, more bool, err error) {
	s.vector.Base = &b[0]
	s.vector.SetLen(len(b))
	s.message.SetControllen(int(unsafe.Sizeof(s.control)))
	s.control.queued = 1
	got, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, s.fd, uintptr(unsafe.Pointer(&s.message)), 0)
	s.vector.Base = nil
	switch {
	case errno != 0:
		return 0, false, socketError("recvmsg", errno)
	case got == 0:
		return 0, false, io.EOF
	}
	return int(got), s.control.queued != 0, nil
}

// Receive is a cheaper Read for a caller that learns of the end of the stream in another way. If it
// does not fill b, the socket is empty.
func (s *Socket) Receive(b []byte) (int, error) {
	got, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, s.fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	switch {
	case errno != 0:
		return 0, socketError("recvfrom", errno)
	case got == 0:
		return 0, io.EOF
	}
	return int(got), nil
}

// Write sends as much of b as it can without waiting. It may run beside Read.
func (s *Socket) Write(b []byte) (int, error) {
	sent, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, s.fd,
		uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, socketError("sendto", errno)
	}
	return int(sent), nil
}

func socketError(call string, errno unix.Errno) error {
	if errno == unix.EAGAIN {
		return ErrWouldBlock
	}
	return os.NewSyscallError(call, errno)
}
