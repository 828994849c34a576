package web

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"limitd/engine/policy"
	"limitd/server/node"
)

const gateLine = "GET /v1/gate/keyed HTTP/1.1\r\nHost: limitd\r\n"

const checkLine = "POST /v1/check HTTP/1.1\r\nHost: limitd\r\n"

const checkHead, checkText = checkLine + "Content-Length: 34\r\n\r\n", `{"key":"k","limit":"THROTTLE 3 1"}`

// heads has requests without their last line break, and whether a lane takes them.
var heads = map[string]bool{
	gateLine: true,
	gateLine + "x-api-key:user:42  \r\nConnection: Keep-Alive\r\nUser-Agent: é\r\n":  true,
	gateLine + "X-API-Key: a\r\nAccept:\r\nX-API-Key: b\r\n":                         true,
	"POST /v1/gate/%61pi/../x?y HTTP/1.1\r\nhost: [::1]:80\r\ncontent-length: 0\r\n": true,
	"GET /v1/gate/nothing HTTP/1.1\r\nHost: limitd\r\nX-Forwarded-For: a\r\n":        true,
	gateLine + "Content-Length: 2\r\n":                                               false,
	checkLine + "Content-Length: 2\r\n":                                              true,
	checkLine + "Content-Length: 2\r\nOrigin: null\r\n":                              true,
	checkLine:                            false,
	checkLine + "Content-Length: +2\r\n": false,
	checkLine + "Content-Length: 2\r\nContent-Length: 3\r\n":          false,
	checkLine + "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n": false,
	checkLine + "Content-Length: 5000\r\n":                            false,
	gateLine + "Content-Length : 2\r\n":                               false,
	gateLine + "Transfer-Encoding: gzip\r\n":                          false,
	gateLine + "Connection: close\r\n":                                false,
	gateLine + "Expect: wonders\r\n":                                  false,
	gateLine + "Host: again\r\n":                                      false,
	gateLine + "X-API-Key: a\r\n folded\r\n":                          false,
	gateLine + "X-API-Key: a\nX-API-Key: b\r\n":                       false,
	gateLine + "X-API-Key: \x00\r\n":                                  false,
	"GET /v1/gate/api HTTP/1.1\r\n":                                   false,
	"GET /v1/gate/api HTTP/1.0\r\nHost: limitd\r\n":                   false,
	"GET /v1/gate/%zz HTTP/1.1\r\nHost: limitd\r\n":                   false,
	"GET /healthz HTTP/1.1\r\nHost: limitd\r\n":                       false,
}

// What a lane takes, it reads as net/http does.
func FuzzPlainRequests(f *testing.F) {
	for head := range heads {
		f.Add(head)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := plainRequest{Request: http.Request{Header: http.Header{}}}
		head, _, _ := strings.Cut(text+"\r\n", "\r\n\r\n")
		taken := got.parse(head)
		if want, known := heads[text]; known && taken != want {
			t.Errorf("%q: taken is %t", text, taken)
		}
		if !taken {
			return
		}
		input := bufio.NewReader(strings.NewReader(head + "\r\n\r\n"))
		want, err := http.ReadRequest(input)
		if err != nil || input.Buffered() > 0 || !isPlain(want) || want.Method != got.Method || want.Host != got.Host || want.ContentLength != got.ContentLength || *want.URL != *got.URL {
			t.Fatalf("%q: got %+v, want %+v, %v", text, got, want, err)
		}
		// net/http folds equal lengths, and adds Cache-Control for a Pragma.
		for _, name := range []string{"Content-Length", "Cache-Control"} {
			want.Header.Del(name)
			got.Header.Del(name)
		}
		if !reflect.DeepEqual(got.Header, want.Header) {
			t.Errorf("%q: got %q, want %q", text, got.Header, want.Header)
		}
	})
}

func TestALaneAnswersAsNetHTTPDoes(t *testing.T) {
	for head := range heads {
		synctest.Test(t, func(t *testing.T) {
			// After a gate request a connection is in a lane. After one more of another kind, it never is again.
			answers := func(opening ...string) (text string) {
				s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
				conn := s.listen()()
				for _, path := range opening {
					conn.ask(path).read().is(200)
				}
				request := head + "\r\n"
				if strings.HasPrefix(head, checkLine+"Content-Length: 2\r\n") {
					request += "{}"
				}
				for range 2 {
					go func() { _, _ = io.WriteString(conn, request) }() // the first may have closed the connection
					text += conn.read().text
				}
				conn.Close()
				time.Sleep(time.Second)
				s.get("/metrics").is(200, "limitd_http_connections 0\n")
				return regexp.MustCompile(`Date: .*`).ReplaceAllString(text, "Date")
			}
			if got, want := answers(gatePath+"unused"), answers(gatePath+"unused", "/healthz"); got != want {
				t.Errorf("%q\n got: %s\nwant: %s", head, got, want)
			}
		})
	}
}

func TestALaneKeepsItsPlaceInTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
		dial, start := s.listen(), time.Now()
		conn, head := dial(), strings.Replace(gateLine, "GET", "HEAD", 1)+"\r\n"
		const smuggled = "GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n"
		conn.write(head + head + gateLine + "\r\n" + gateLine + "Content-Length: 33\r\n\r\n" + smuggled + gateLine + "Connection: close\r\n\r\n")
		all, err := io.ReadAll(conn)
		s.must(err)
		if text := string(all); strings.Count(text, "HTTP/1.1 200") != 1 || strings.Count(text, "HTTP/1.1 403") != 4 || strings.Count(text, "rate_limited") != 3 {
			t.Errorf("got %s", text)
		}

		idle, halfSent := dial(), dial()
		idle.ask(gatePath + "unused").read().is(200)
		halfSent.ask(gatePath + "unused").read().is(200)
		halfSent.write(gateLine).read().is(0)
		if time.Since(start) != requestTimeout {
			t.Errorf("a half-sent request lasted %s", time.Since(start))
		}
		idle.read().is(0)
		if time.Since(start) != idleTimeout {
			t.Errorf("an idle connection lasted %s", time.Since(start))
		}
	})
}

func TestALaneTakesChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
		conn, start := s.listen()(), time.Now()
		const head, body = checkHead, checkText
		conn.write(head+body).read().is(200, `"remaining":2`)
		conn.write(head).write(body[:9]).write(body[9:]).read().is(200, `"remaining":1`)
		conn.ask(gatePath + "unused").read().is(200)
		conn.write(head+strings.Repeat("?", len(body))).read().is(400, "invalid body")
		conn.write(head+body).read().is(200, `"remaining":0`)
		conn.write(head+body).read().is(429, "rate_limited")
		conn.write(head+body[1:]).read().is(400, "shorter than its Content-Length")
		if time.Since(start) != requestTimeout {
			t.Errorf("half a body lasted %s", time.Since(start))
		}
		conn.read().is(0)
	})
}

func TestAStopWaitsForTheBodyOfACheck(t *testing.T) {
	for _, earlier := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
			conn, start := s.listen()(), time.Now()
			for range earlier {
				conn.write(checkHead + checkText).read().is(200)
			}
			conn.write(checkHead)
			synctest.Wait()
			stopped := make(chan error)
			go func() { stopped <- s.Shutdown(t.Context()) }()
			synctest.Wait()
			go func() { _, _ = io.WriteString(conn, checkText) }() // the reply tells whether it was taken
			conn.read().is(200)
			s.must(<-stopped)
			if time.Since(start) > time.Second {
				t.Errorf("the stop took %s", time.Since(start))
			}
		})
	}
}

// RFC 9112 asks a server to ignore the empty line that some clients send after a body.
func TestALaneSkipsALineBreakAfterABody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newTestSite(t, node.Passwords{}, Options{MaxClients: 100}).listen()()
		conn.write(checkHead+checkText+"\r\n").read().is(200, `"remaining":2`)
		conn.write(checkHead+checkText).read().is(200, `"remaining":1`)
		conn.write("\r\n").ask("/healthz").read().is(200)
	})
}

func TestALaneOverTLS(t *testing.T) {
	s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
	plan, err := policy.ParsePlan("LEAK 2 1/1ms")
	s.must(errors.Join(err, s.host.Store.Policies().Set("brief", plan)))
	withCertificate := httptest.NewTLSServer(nil)
	defer withCertificate.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.TLSConfig = withCertificate.TLS.Clone()
	go func() { _ = s.ServeTLS(listener, "", "") }() // it reports the Shutdown
	defer func() { s.must(s.Shutdown(t.Context())) }()
	socket, err := tls.Dial("tcp", listener.Addr().String(), withCertificate.Client().Transport.(*http.Transport).TLSClientConfig)
	s.must(err)
	defer socket.Close()
	conn := testConn{socket, t}
	for _, status := range []int{200, 200, 429} { // the second is held
		conn.ask(gatePath + "brief").read().is(status)
	}
	conn.ask("/healthz").read().is(200)
}
