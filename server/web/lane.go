package web

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxPlainHead is the longest head that a lane reads.
const maxPlainHead = 16 << 10

// lane is a connection that has been taken over from net/http, whose timers, goroutines
// and header copies cost the gate a quarter of its time. It runs the same handler, as its
// ResponseWriter. At the first request that is not plain, the connection goes back for good.
type lane struct {
	conn    net.Conn
	site    *site
	input   *bufio.Reader
	request plainRequest
	// second is the Unix time at which date and the deadline were last set.
	second int64
	date   []byte
	// awaitsBody says that the rest of a body is on its way, which a stop waits for. mu guards it.
	mu         sync.Mutex
	awaitsBody bool

	header       http.Header
	status       int
	body, output []byte
}

// returnedKey marks the context of a connection that has left its lane.
type returnedKey struct{}

func markReturned(ctx context.Context, conn net.Conn) context.Context {
	if _, returned := conn.(returnedConn); returned {
		return context.WithValue(ctx, returnedKey{}, true)
	}
	return ctx
}

// serveInLane serves r and the requests after it, unless it returns false.
func (s *site) serveInLane(w http.ResponseWriter, r *http.Request) bool {
	if !isPlain(r) || r.Context().Value(returnedKey{}) != nil {
		return false
	}
	s.lanes.Add(1)
	defer s.lanes.Done()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	l := &lane{conn: conn, site: s, input: bufio.NewReaderSize(buffered.Reader, maxPlainHead), header: http.Header{}}
	l.request.Header, l.request.RemoteAddr = http.Header{}, r.RemoteAddr
	var back handover
	defer func() {
		if !back.taken {
			conn.Close()
			s.traffic.connections.Add(-1)
		}
	}()
	if l.serve(r) {
		back.conn = returnedConn{conn, l.input}
		_ = s.server.Serve(&back) // it ends at the second Accept, or at once during a stop
	}
	return true
}

// serve returns true when a request waits that is not for a lane, and false when the connection is done.
func (l *lane) serve(r *http.Request) bool {
	defer context.AfterFunc(l.site.running, l.stopReading)()
	for ; l.answer(r); r = &l.request.Request {
		if l.site.running.Err() != nil {
			break
		}
		if !l.awaitRequestAfter(r) {
			break
		}
		arrived, _ := l.input.Peek(l.input.Buffered())
		head, rest, whole := bytes.Cut(arrived, []byte("\r\n\r\n"))
		if !whole || l.site.traffic.crowded() || !l.request.parse(string(head)) {
			return true
		}
		_, _ = l.input.Discard(len(arrived) - len(rest)) // they are in the buffer
	}
	return false
}

// awaitRequestAfter skips the line breaks that some clients send after a body, as far as net/http does.
func (l *lane) awaitRequestAfter(last *http.Request) (begun bool) {
	const maxStray = 4
	for skipped := 0; ; skipped++ {
		next, err := l.input.Peek(1)
		if err != nil || last.ContentLength == 0 || skipped == maxStray || next[0] != '\r' && next[0] != '\n' {
			return err == nil
		}
		_, _ = l.input.Discard(1) // it is in the buffer
	}
}

func (l *lane) answer(r *http.Request) (sent bool) {
	clear(l.header)
	l.status, l.body = http.StatusOK, l.body[:0]
	whole := true
	if r.ContentLength == 0 {
		l.site.serveDecision(gateEndpoint, l, r)
	} else if whole = l.readBody(r); whole {
		l.site.serveDecision(checkEndpoint, l, r)
	} else {
		l.site.traffic.requests[checkEndpoint][badRequest.reply(l, "the body is shorter than its Content-Length")].Add(1)
		l.header.Set("Connection", "close")
	}

	if now := time.Now(); now.Unix() != l.second {
		l.second, l.date = now.Unix(), now.UTC().AppendFormat(l.date[:0], http.TimeFormat)
		_ = l.conn.SetDeadline(now.Add(idleTimeout)) // the write reports a closed connection
	}
	out := append(appendNumber(l.output[:0], "HTTP/1.1 ", int64(l.status)), ' ')
	out = append(append(append(out, http.StatusText(l.status)...), "\r\nDate: "...), l.date...)
	// The handlers give each header one value, and none with a line break.
	for name, values := range l.header {
		out = append(append(append(append(out, "\r\n"...), name...), ": "...), values[0]...)
	}
	out = append(appendNumber(out, "\r\nContent-Length: ", int64(len(l.body))), "\r\n\r\n"...)
	if r.Method != http.MethodHead {
		out = append(out, l.body...)
	}
	l.output = out
	_, err := l.conn.Write(out)
	return err == nil && whole
}

// readBody gives r its body, which lasts until the next read.
func (l *lane) readBody(r *http.Request) (whole bool) {
	length := int(r.ContentLength)
	if l.input.Buffered() < length {
		l.setAwaitsBody(true)
		defer l.setAwaitsBody(false)
		l.second = 0                                               // so that the answer sets the deadline again
		_ = l.conn.SetReadDeadline(time.Now().Add(requestTimeout)) // the read reports a closed connection
	}
	body, err := l.input.Peek(length)
	_, _ = l.input.Discard(len(body)) // it is in the buffer
	r.Body = io.NopCloser(bytes.NewReader(body))
	return err == nil
}

func (l *lane) setAwaitsBody(awaits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitsBody = awaits
}

func (l *lane) stopReading() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.awaitsBody {
		l.interruptRead()
	}
}

func (l *lane) interruptRead() { _ = l.conn.SetReadDeadline(time.Unix(1, 0)) }

// watch returns a channel that is closed if the client leaves. Call stop before the answer.
func (l *lane) watch() (left <-chan struct{}, stop func()) {
	gone, ended := make(chan struct{}), make(chan struct{})
	l.second = 0 // so that the answer sets the deadline again
	_ = l.conn.SetDeadline(time.Time{})
	go func() {
		defer close(ended)
		if _, err := l.input.Peek(1); err != nil && l.site.running.Err() == nil {
			close(gone)
		}
	}()
	return gone, func() {
		l.interruptRead()
		<-ended
	}
}

func (l *lane) Header() http.Header    { return l.header }
func (l *lane) WriteHeader(status int) { l.status = status }

func (l *lane) Write(body []byte) (int, error) {
	l.body = append(l.body, body...)
	return len(body), nil
}

// returnedConn is a connection that has left its lane, with the input that the lane had read ahead.
type returnedConn struct {
	net.Conn
	input *bufio.Reader
}

func (c returnedConn) Read(p []byte) (int, error) { return c.input.Read(p) }

func (c returnedConn) CloseWrite() error { return closeWrite(c.Conn) }

// handover is a listener with one connection.
type handover struct {
	conn  returnedConn
	taken bool
}

func (h *handover) Accept() (net.Conn, error) {
	if h.taken {
		return nil, net.ErrClosed
	}
	h.taken = true
	return h.conn, nil
}

func (h *handover) Close() error   { return nil }
func (h *handover) Addr() net.Addr { return h.conn.LocalAddr() }
