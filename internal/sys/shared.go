package sys

import "syscall"

// SharedWriter writes to a Socket that another goroutine may close meanwhile. It is for one writer at a time.
type SharedWriter struct {
	raw syscall.RawConn
	// write works on the other fields, so that a call allocates nothing.
	write func(uintptr)
	bytes []byte
	sent  int
	err   error
}

// NewSharedWriter takes both views of one socket.
func NewSharedWriter(s *Socket, raw syscall.RawConn) *SharedWriter {
	w := &SharedWriter{raw: raw}
	w.write = func(uintptr) { w.sent, w.err = s.Write(w.bytes) }
	return w
}

// Write is Socket.Write.
func (w *SharedWriter) Write(b []byte) (int, error) {
	w.bytes = b
	err := w.raw.Control(w.write)
	w.bytes = nil
	if err != nil {
		return 0, err
	}
	return w.sent, w.err
}
