//go:build linux

package main

import (
	"bytes"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"limitd/internal/sys"
)

// floorServerVariable holds an address when this program is started as the floor.
const floorServerVariable = "LIMITD_BENCH_FLOOR_SERVER"

// floorClient is a connection that sends nothing but PING.
type floorClient struct {
	socket *sys.Socket
	// unanswered counts bytes.
	unanswered int
}

// serveFloor does the least that a server can: it counts the bytes of PINGs on raw epoll, and parses nothing.
// Its cost is the kernel's. Like Redis, it reads from all ready connections before it writes to any.
func serveFloor(address string) error {
	const ping, pong, maxRead = "*1\r\n$4\r\nPING\r\n", "+PONG\r\n", 16 << 10
	listener, poller, err := listenRaw(address)
	if err != nil {
		return err
	}
	input, pongs := make([]byte, maxRead), bytes.Repeat([]byte(pong), maxRead/len(ping)+1)
	clients, ready := map[int32]*floorClient{}, []*floorClient{}
	for events := make([]unix.EpollEvent, 256); ; ready = ready[:0] {
		n, err := unix.EpollWait(poller, events, -1)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		for _, event := range events[:max(n, 0)] {
			c := clients[event.Fd]
			if c == nil {
				fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK)
				if err := errors.Join(err, watch(poller, fd, fd)); err != nil {
					return err
				}
				clients[int32(fd)] = &floorClient{socket: sys.NewSocket(descriptor{fd: fd})}
				continue
			}
			size, err := c.socket.Receive(input)
			c.unanswered += size
			if err != nil && !errors.Is(err, sys.ErrWouldBlock) {
				delete(clients, event.Fd)
				unix.Close(int(event.Fd))
			} else if c.unanswered >= len(ping) {
				ready = append(ready, c)
			}
		}
		for _, c := range ready {
			_, _ = c.socket.Write(pongs[:c.unanswered/len(ping)*len(pong)]) // the load notices a missing reply
			c.unanswered %= len(ping)
		}
	}
}

// listenRaw returns a listening socket, and a poller that watches it.
func listenRaw(address string) (listener, poller int, err error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return 0, 0, err
	}
	if listener, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
		return 0, 0, err
	}
	poller, err = unix.EpollCreate1(0)
	return listener, poller, errors.Join(err,
		unix.SetsockoptInt(listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Bind(listener, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}),
		unix.Listen(listener, unix.SOMAXCONN),
		unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, listener, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(listener)}))
}

// watch has a poller report tag whenever fd gets input.
func watch(poller, fd, tag int) error {
	return unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(tag)})
}
