package sys

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller tells which of some sockets have new input. It waits in Go's own poller, so it ties up no thread.
type Poller struct {
	file *os.File
	fd   int
}

// NewPoller returns a Poller that the caller must Close.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &Poller{file: os.NewFile(uintptr(fd), "epoll"), fd: fd}, nil
}

// Add watches s, which is reported by its ID. Input that it has already counts as new.
func (p *Poller) Add(s *Socket) error { return p.control(unix.EPOLL_CTL_ADD, s) }

// Repeat has the input that is left in s reported again.
func (p *Poller) Repeat(s *Socket) error { return p.control(unix.EPOLL_CTL_MOD, s) }

// Remove stops watching s.
func (p *Poller) Remove(s *Socket) error { return p.control(unix.EPOLL_CTL_DEL, s) }

func (p *Poller) control(operation int, s *Socket) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET, Fd: s.ID()}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, operation, int(s.fd), &event))
}

// Run calls serve with all sockets that have new input, again and again, until Close or a failure.
// Between two calls it waits its turn among all the goroutines that wait for the network.
func (p *Poller) Run(serve func(ready []Ready)) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return
	}
	var events [128]unix.EpollEvent
	var ready []Ready
	_ = raw.Read(func(fd uintptr) (done bool) { // its error says that it has ended
		ready = ready[:0]
		for full := true; full; {
			n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd, uintptr(unsafe.Pointer(&events)), uintptr(len(events)), 0, 0, 0)
			if errno != 0 {
				return true
			}
			// A socket that comes round a second time shows that all have been seen.
			full = int(n) == len(events) && !slices.ContainsFunc(ready, func(r Ready) bool { return r.ID == events[n-1].Fd })
			for _, event := range events[:n] {
				ready = append(ready, Ready{event.Fd, event.Events != unix.EPOLLIN})
			}
		}
		serve(ready)
		return false
	})
}

// Close waits for a call of serve to end.
func (p *Poller) Close() error { return p.file.Close() }
