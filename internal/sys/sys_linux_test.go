package sys

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestString(t *testing.T) {
	if String([]byte("abc")) != "abc" || String(nil) != "" {
		t.Fatal("the view differs from the bytes")
	}
}

func TestReleaseDropsOnlyWholePages(t *testing.T) {
	b, err := Map(HugePageSize)
	if err != nil || uintptr(unsafe.Pointer(&b[0]))%HugePageSize != 0 {
		t.Fatalf("got %p, %v", b, err)
	}
	page := os.Getpagesize()
	copy(b, bytes.Repeat([]byte{1}, 3*page))
	Release(b[1 : 3*page-1])
	Release(b[1:2])
	if b[1] != 1 || b[page-1] != 1 || b[page] != 0 || b[2*page-1] != 0 || b[2*page] != 1 {
		t.Fatal("want only the middle page dropped")
	}
}

func TestSocketSeesAnEndThatCameWithTheData(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer client.Close()
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()
	raw, err := server.(*net.TCPConn).SyscallConn()
	must(t, err)

	must(t, raw.Control(func(fd uintptr) {
		socket, buf := NewSocket(raw), make([]byte, 16)
		expect := func(event int16, text string, more bool, want error) {
			t.Helper()
			for polled := []unix.PollFd{{Fd: int32(fd), Events: event}}; event != 0; {
				if _, err := unix.Poll(polled, 10_000); !errors.Is(err, unix.EINTR) {
					break
				}
			}
			if n, gotMore, err := socket.Read(buf); string(buf[:n]) != text || gotMore != more || !errors.Is(err, want) {
				t.Fatalf("read %q, more %v, %v", buf[:n], gotMore, err)
			}
		}
		expect(0, "", false, ErrWouldBlock)
		_, err = socket.Write([]byte("out"))
		must(t, err)
		_, err = io.CopyN(client, client, 3)
		must(t, err)
		expect(unix.POLLIN, "out", false, nil)
		_, err = client.Write([]byte("last"))
		must(t, errors.Join(err, client.Close()))
		expect(unix.POLLRDHUP, "last", true, nil)
		expect(0, "", false, io.EOF)
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
