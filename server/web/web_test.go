package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"limitd/engine/budget"
	"limitd/engine/policy"
	"limitd/server/node"
)

const (
	gateLine  = "GET /v1/gate/keyed HTTP/1.1\r\nHost: limitd\r\n"
	checkHead = "POST /v1/check HTTP/1.1\r\nHost: limitd\r\nContent-Length: 34\r\n\r\n"
	checkText = `{"key":"k","limit":"THROTTLE 3 1"}`
)

// serving runs a test in a bubble, which fails if Shutdown leaves a goroutine.
func serving(t *testing.T, test func(t *testing.T, s *testSite, dial func() testConn)) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
		test(t, s, s.listen())
	})
}

func TestTheGateSkipsABodyAmongPipelinedRequests(t *testing.T) {
	serving(t, func(t *testing.T, s *testSite, dial func() testConn) {
		head := strings.Replace(gateLine, "GET", "HEAD", 1) + "\r\n"
		const body = "GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n"
		all, err := io.ReadAll(dial().write(head + head + gateLine + "\r\n" + gateLine + "Content-Length: 33\r\n\r\n" + body + gateLine + "Connection: close\r\n\r\n"))
		s.must(err)
		text := string(all)
		if strings.Count(text, "HTTP/1.1 200") != 1 || strings.Count(text, "HTTP/1.1 403") != 4 || strings.Count(text, "rate_limited") != 3 {
			t.Errorf("got %s", text)
		}
	})
}

func TestTimeouts(t *testing.T) {
	for _, c := range []struct {
		sent   string
		status int
		after  time.Duration
	}{
		{"", 0, idleTimeout},
		{gateLine, 408, requestTimeout},
		{checkHead + checkText[1:], 408, requestTimeout},
	} {
		serving(t, func(t *testing.T, _ *testSite, dial func() testConn) {
			start := time.Now()
			conn := dial()
			conn.ask(gatePath + "unused").read().is(200)
			conn.write(c.sent).read().is(c.status)
			conn.read().is(0)
			if time.Since(start).Truncate(time.Second) != c.after {
				t.Errorf("after %q the connection lasted %s", c.sent, time.Since(start))
			}
		})
	}
}

func TestLongHeadersAreRefused(t *testing.T) {
	serving(t, func(_ *testing.T, _ *testSite, dial func() testConn) {
		for size, status := range map[int]int{60 << 10: 200, 70 << 10: 431} {
			conn := dial()
			request := gateLine + "Cookie: " + strings.Repeat("c", size) + "\r\n\r\n"
			go func() { _, _ = io.WriteString(conn, request) }() // the server may stop reading
			conn.read().is(status)
		}
	})
}

func TestAHeldRequestEndsWhenItsClientLeaves(t *testing.T) {
	for _, size := range []int{0, 2, 16 * maxBodySize} {
		serving(t, func(t *testing.T, s *testSite, dial func() testConn) {
			s.gate("queue").is(200)
			conn := dial().write("POST /v1/gate/queue HTTP/1.1\r\nHost: limitd\r\nContent-Length: " + strconv.Itoa(size) + "\r\n\r\n" + strings.Repeat("b", size))
			time.Sleep(2 * replyTimeout)
			s.get("/metrics").is(200, "limitd_http_held_requests 1\n")
			conn.Close()
			synctest.Wait()
			s.get("/metrics").is(200, "limitd_http_held_requests 0\n", "limitd_http_connections 0\n")
			if held := s.host.Store.Budget().Held(budget.Connections) + s.host.Store.Budget().Held(budget.Input); held != 0 {
				t.Errorf("%d bytes are still charged", held)
			}
		})
	}
}

func TestAStopWaitsForTheBodyOfACheck(t *testing.T) {
	for _, earlier := range []int{0, 1} {
		serving(t, func(t *testing.T, s *testSite, dial func() testConn) {
			start := time.Now()
			conn := dial()
			for range earlier {
				conn.write(checkHead + checkText).read().is(200)
			}
			conn.write(checkHead)
			synctest.Wait()
			stopped := make(chan error)
			go func() { stopped <- s.Shutdown(t.Context()) }()
			synctest.Wait()
			conn.write(checkText).read().is(200)
			s.must(<-stopped)
			if time.Since(start) > time.Second {
				t.Errorf("the stop took %s", time.Since(start))
			}
		})
	}
}

// RFC 9112 asks a server to ignore the empty line that some clients send after a body.
func TestALineBreakAfterABodyIsSkipped(t *testing.T) {
	serving(t, func(_ *testing.T, _ *testSite, dial func() testConn) {
		conn := dial()
		conn.write(checkHead+checkText+"\r\n").read().is(200, `"remaining":2`)
		conn.write(checkHead+checkText).read().is(200, `"remaining":1`)
		conn.write("\r\n").ask("/healthz").read().is(200)
	})
}

func TestTLS(t *testing.T) {
	s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
	plan, err := policy.ParsePlan("LEAK 2 1/1ms")
	s.must(errors.Join(err, s.host.Store.Policies().Set("brief", plan)))
	withCertificate := httptest.NewTLSServer(nil)
	defer withCertificate.Close()
	s.tls = withCertificate.TLS.Clone()
	socket, err := tls.Dial("tcp", s.serveOnSocket(), withCertificate.Client().Transport.(*http.Transport).TLSClientConfig)
	s.must(err)
	defer socket.Close()
	conn := testConn{socket, t}
	for _, status := range []int{200, 200, 429} { // the second is held
		conn.ask(gatePath + "brief").read().is(status)
	}
	conn.ask("/healthz").read().is(200)
}

// serveOnSocket serves on a real socket, and returns its address.
func (s *testSite) serveOnSocket() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	go func() { _ = s.Serve(listener) }() // it reports the Shutdown
	s.t.Cleanup(func() { s.must(s.Shutdown(context.Background())) })
	return listener.Addr().String()
}

func TestAClientThatIsStillSendingGetsItsReply(t *testing.T) {
	address := newTestSite(t, node.Passwords{}, Options{MaxClients: 100}).serveOnSocket()
	large := strings.Repeat("x", 8<<20)
	body := fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(large), large)
	for head, status := range map[string]int{
		"POST /v1/check HTTP/1.1\r\nHost: limitd\r\n":            413,
		"POST /v1/gate/unused HTTP/1.1\r\nHost: limitd\r\n":      200,
		"GET /metrics HTTP/1.1\r\nHost: limitd\r\n":              200,
		gateLine + "Cookie: " + large[:2*maxHeaderSize] + "\r\n": 431,
	} {
		socket, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		testConn{socket, t}.write(head + body).read().is(status)
		socket.Close()
	}
}

func TestAChunkedBodyIsRead(t *testing.T) {
	serving(t, func(_ *testing.T, _ *testSite, dial func() testConn) {
		const request = "POST /v1/check HTTP/1.1\r\nHost: limitd\r\nTransfer-Encoding: chunked\r\n\r\n22\r\n" + checkText + "\r\n0\r\n\r\n"
		conn := dial()
		conn.write(request).read().is(200, `"remaining":2`)
		conn.write(request).read().is(200, `"remaining":1`)
		conn.write("POST /v1/check HTTP/1.1\r\nHost: limitd\r\n\r\n").read().is(400, "the body is empty")
	})
}

func TestScrapesThatAreNotReadAreBounded(t *testing.T) {
	serving(t, func(_ *testing.T, _ *testSite, dial func() testConn) {
		var unread []testConn
		for range maxScrapes {
			unread = append(unread, dial().ask("/metrics"))
		}
		synctest.Wait()
		dial().ask("/metrics").read().is(503)
		unread[0].read().is(200)
		unread[1].Close()
		synctest.Wait()
		first, second := dial().ask("/metrics"), dial().ask("/metrics")
		first.read().is(200)
		second.read().is(200)
	})
}

func TestAHandlersPanicEndsOnlyItsConnection(t *testing.T) {
	serving(t, func(_ *testing.T, s *testSite, dial func() testConn) {
		s.pages["/faulty"] = func(*fasthttp.RequestCtx) { panic("a fault") }
		conn := dial()
		conn.ask("/faulty").read().is(500)
		conn.read().is(0)
		dial().ask("/healthz").read().is(200)
	})
}
