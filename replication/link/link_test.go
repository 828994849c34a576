package link

import (
	"bytes"
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

// scripted is a connection whose other side has said all that it will.
type scripted struct {
	net.Conn
	said  io.Reader
	heard bytes.Buffer
}

func (s *scripted) Read(b []byte) (int, error)  { return s.said.Read(b) }
func (s *scripted) Write(b []byte) (int, error) { return s.heard.Write(b) }
func (*scripted) SetDeadline(time.Time) error   { return nil }

// Nothing that is said without the secret passes for a node, or gets a proof from one that answers.
func FuzzHandshake(f *testing.F) {
	const greetingSize = len(magic) + 3 + nonceSize
	f.Add(slices.Concat([]byte(magic+"\x00\x01\x02"), make([]byte, nonceSize+32)))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: limitd\r\n\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		security, conn := Security{Secret: "secret"}, &scripted{said: bytes.NewReader(said)}
		if _, err := security.Answer(conn); err == nil || len(bytes.Trim(conn.heard.Bytes()[greetingSize:], "\x00")) > 0 {
			t.Fatalf("a stranger got %q, %v", conn.heard.Bytes(), err)
		}
		if security.Call(&scripted{said: bytes.NewReader(said)}, 0) == nil {
			t.Fatal("a stranger passed for the callee")
		}
	})
}

// Each message that is received is one that Send frames in just that way.
func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x09\xe3\x06\x92\x83123456789\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\xff\xff\xff\xff\x00\x00\x00\x00short"))
	f.Fuzz(func(t *testing.T, said []byte) {
		other := &scripted{said: bytes.NewReader(said)}
		conn := New(other)
		for message, err := conn.Receive(0); err == nil; message, err = conn.Receive(0) {
			if err := conn.Send(append(Start(nil), message...)); err != nil || !bytes.HasPrefix(said, other.heard.Bytes()) {
				t.Fatalf("got %q, %v", message, err)
			}
		}
	})
}
