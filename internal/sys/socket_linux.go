package sys

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Socket reads and writes a non-blocking TCP socket without telling the scheduler,
// which costs more than these calls are ever long. Except for WriteIfOpen, the caller
// must keep its descriptor open, as from within a call of its RawConn.
type Socket struct {
	fd      uintptr
	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		queued int32
	}

	raw syscall.RawConn
	// pending is the call of WriteIfOpen that is under way. It lies here so that a call allocates nothing.
	pending struct {
		run   func(uintptr)
		bytes []byte
		sent  int
		err   error
	}
}

// NewSocket returns the Socket for raw, or nil if the system cannot say after a read
// whether more is waiting.
func NewSocket(raw syscall.RawConn) *Socket {
	s := &Socket{raw: raw}
	supported := false
	_ = raw.Control(func(fd uintptr) { // a closed socket is not supported
		s.fd = fd
		supported = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1) == nil
	})
	if !supported {
		return nil
	}
	s.pending.run = func(uintptr) { s.pending.sent, s.pending.err = s.Write(s.pending.bytes) }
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

// WriteIfOpen is Write for a socket that another goroutine may close meanwhile. It is for one writer at a time.
func (s *Socket) WriteIfOpen(b []byte) (int, error) {
	s.pending.bytes = b
	err := s.raw.Control(s.pending.run)
	s.pending.bytes = nil
	if err != nil {
		return 0, err
	}
	return s.pending.sent, s.pending.err
}

// HasEnded says whether the other side has closed or failed, even if input is still unread.
func (s *Socket) HasEnded() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: s.ID(), Events: unix.POLLRDHUP}}, 0)
	return err == nil && ready > 0
}

func socketError(call string, errno unix.Errno) error {
	if errno == unix.EAGAIN {
		return ErrWouldBlock
	}
	return os.NewSyscallError(call, errno)
}
