package web

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/engine/policy"
	"limitd/internal/fakeclock"
	"limitd/server/node"
)

const testPolicies = `
policies:
  api:
    limits: [SLIDE 2 1m]
  keyed:
    limits: [SLIDE 1 1m]
    overrides: {"user:42": [SLIDE 50 1m]}
    gate: {key: header X-API-Key, status: 403, on_error: deny}
  site: {limits: [SLIDE 1 1m], gate: {key: global}}
  tenant: {limits: [SLIDE 1 1m], gate: {key: header Host}}
  browser: {limits: [SLIDE 1 1m], gate: {key: header User-Agent}}
  trial: {limits: [SLIDE 1 1m], mode: shadow}
  unused: {limits: [SLIDE 1 1m], mode: off}
  queue: {limits: [LEAK 10 1/m], gate: {key: global, on_error: deny}}
  jobs: {limits: [ACQUIRE 1 1m]}
  a/"é\: {limits: [SLIDE 1 1m]}
`

// testSite is the HTTP port on a fake clock.
type testSite struct {
	*Server
	t     *testing.T
	host  *node.Node
	clock *fakeclock.Clock
}

func newTestSite(t *testing.T, passwords node.Passwords, options Options) *testSite {
	s := &testSite{t: t, clock: fakeclock.New(fakeclock.Start)}
	store, log := engine.New(engine.Config{Clock: s.clock, MaxMemory: 1 << 30}), slog.New(slog.DiscardHandler)
	t.Cleanup(store.Close)
	path := filepath.Join(t.TempDir(), "policies.yaml")
	s.must(os.WriteFile(path, []byte(testPolicies), 0o600))
	s.must(policy.NewLoader(path, store.Policies(), log).Load())
	s.host = commandstest.NewHost(&node.Node{Store: store, Passwords: passwords, Log: log}, commands.Config{}).Node
	options.MaxClients = max(options.MaxClients, MinClients)
	s.Server = NewServer(s.host, NewMetrics(), nil, options)
	return s
}

func newOpenSite(t *testing.T) *testSite { return newTestSite(t, node.Passwords{}, Options{}) }

func (s *testSite) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// reply is a response as text: the status, a line for each header, and the body.
type reply struct {
	t    *testing.T
	text string
}

func newReply(t *testing.T, status int, header http.Header, body string) reply {
	var lines strings.Builder
	_ = header.Write(&lines) // a Builder takes everything
	return reply{t, fmt.Sprintf("%d\n%s\n%s", status, strings.ReplaceAll(lines.String(), "\r", ""), body)}
}

// fasthttp starts a goroutine for the Date header at its first reply, and never ends it. So that must happen outside any bubble.
var _ = new(fasthttp.ResponseHeader).Header()

// newRequest returns a request from 192.0.2.1, as the server would parse it. Each header is written as "Name: value".
func newRequest(method, path, body string, headers ...string) (*fasthttp.RequestCtx, error) {
	if !slices.ContainsFunc(headers, func(header string) bool { return strings.HasPrefix(header, "Host: ") }) {
		headers = append(headers, "Host: 127.0.0.1:9379")
	}
	text := fmt.Sprintf("%s %s HTTP/1.0\r\n%s\r\n\r\n", method, path, strings.Join(headers, "\r\n"))
	r := new(fasthttp.RequestCtx)
	r.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1234}, nil)
	err := r.Request.Header.Read(bufio.NewReaderSize(strings.NewReader(text), len(text)))
	r.Request.SetBodyStream(strings.NewReader(body), len(body))
	return r, errors.Join(err, new(fasthttp.URI).Parse(r.Request.Header.Host(), r.RequestURI()))
}

func (s *testSite) send(method, path, body string, headers ...string) reply {
	s.t.Helper()
	r, err := newRequest(method, path, body, headers...)
	s.must(err)
	defer r.ResetUserValues()
	s.serve(r)
	header := http.Header{}
	for name, value := range r.Response.Header.All() {
		header[string(name)] = append(header[string(name)], string(value))
	}
	return newReply(s.t, r.Response.StatusCode(), header, string(r.Response.Body()))
}

func (s *testSite) check(body string, headers ...string) reply {
	return s.send(http.MethodPost, "/v1/check", body, headers...)
}

func (s *testSite) get(path string, headers ...string) reply {
	return s.send(http.MethodGet, path, "", headers...)
}

func (s *testSite) gate(name string, headers ...string) reply {
	return s.get(gatePath+name, headers...)
}

func (r reply) is(status int, parts ...string) reply {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.text, part) {
			r.t.Errorf("%q is missing from %.2000s", part, r.text)
		}
	}
	if !strings.HasPrefix(r.text, fmt.Sprintln(status)) {
		r.t.Errorf("want %d, got %.2000s", status, r.text)
	}
	return r
}

func (r reply) lacks(part string) {
	r.t.Helper()
	if strings.Contains(r.text, part) {
		r.t.Errorf("%q is in %.2000s", part, r.text)
	}
}

// pipes is a listener without sockets, so that a synctest bubble's clock drives the time-outs.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

type testConn struct {
	net.Conn
	t *testing.T
}

// listen serves until the test ends, and returns the function that connects.
func (s *testSite) listen() (dial func() testConn) {
	listener := make(pipes)
	go func() { _ = s.Serve(listener) }() // it reports the Close
	s.t.Cleanup(func() {
		s.must(s.Shutdown(context.Background()))
		time.Sleep(time.Minute) // for the goroutine that ends idle workers
	})
	return func() testConn {
		client, server := net.Pipe()
		s.t.Cleanup(func() { client.Close() })
		listener <- server
		return testConn{client, s.t}
	}
}

func (c testConn) write(text string) testConn {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
	return c
}

func (c testConn) ask(path string) testConn {
	c.t.Helper()
	return c.write("GET " + path + " HTTP/1.1\r\nHost: limitd\r\n\r\n")
}

// read gives the status 0 if the connection was closed.
func (c testConn) read() reply {
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return newReply(c.t, 0, nil, err.Error())
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // the test looks at what came
	return newReply(c.t, response.StatusCode, response.Header, string(body))
}
