package commands_test

import (
	"bufio"
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/internal/fakeclock"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/server/node"
)

// testHost is a host on a fake clock.
type testHost struct {
	*commands.Host
	t     testing.TB
	clock *fakeclock.Clock
	log   bytes.Buffer
}

func newTestHost(t testing.TB, passwords node.Passwords) *testHost {
	h := &testHost{t: t, clock: fakeclock.New(fakeclock.Start)}
	store := engine.New(engine.Config{Clock: h.clock, MaxMemory: 1 << 30})
	t.Cleanup(store.Close)
	n := &node.Node{Store: store, Passwords: passwords, Version: "test", Log: slog.New(slog.NewTextHandler(&h.log, nil))}
	h.Host = commandstest.NewHost(n, commands.Config{ClientCeiling: 1000, Shutdown: func(bool) {}})
	h.Clients.Max.Store(100)
	return h
}

type testClient struct {
	*commands.Session
	t      testing.TB
	batch  commands.Batch
	killed bool
	// sent is the replies that came ahead of the batch's.
	sent []byte
}

func (h *testHost) connect() *testClient {
	c := &testClient{t: h.t}
	var err error
	if c.Session, err = h.Open(commands.Peer{Addr: "192.0.2.1:1000", LocalAddr: "192.0.2.2:6379", Kill: func() { c.killed = true }, Notify: func() {}, Send: c.take,
		Blocked: func() (context.Context, func()) { return context.WithTimeout(context.Background(), 0) }}); err != nil {
		h.t.Fatal(err)
	}
	return c
}

func (c *testClient) take(replies []byte) { c.sent = append(c.sent, replies...) }

// forwarded returns the request with which another node forwards an admin's commands.
func forwarded(lines ...string) []byte {
	return append([]byte{0, 0, byte(node.Admin), 0}, strings.Join(lines, "\r\n")+"\r\n"...)
}

// splitLine splits a command as redis-cli does.
func splitLine(t testing.TB, line string) [][]byte {
	args, _, err := new(resp.Framer).Next([]byte(line+"\n"), &resp.Authenticated, nil)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return args
}

// send runs one command, and returns all the replies to it.
func (c *testClient) send(args [][]byte) (replies []resptest.Reply) {
	c.batch.Add(args)
	c.Run(&c.batch)
	c.Commit(&c.batch)
	// The arguments are the connection's, and are overwritten by the next read.
	for _, arg := range args {
		clear(arg)
	}
	r := bufio.NewReader(bytes.NewReader(append(c.sent, c.batch.Out.Buf...)))
	for _, err := r.Peek(1); err == nil; _, err = r.Peek(1) {
		reply, err := resptest.Read(r)
		if err != nil {
			c.t.Fatalf("%v in %q", err, c.batch.Out.Buf)
		}
		replies = append(replies, reply)
	}
	c.batch.Out.Buf, c.sent = c.batch.Out.Buf[:0], nil
	return replies
}

// do runs a command that has one reply.
func (c *testClient) do(line string) resptest.Reply {
	c.t.Helper()
	replies := c.send(splitLine(c.t, line))
	if len(replies) != 1 {
		c.t.Fatalf("%s: got the replies %v", line, replies)
	}
	return replies[0]
}

func (c *testClient) expect(line, want string) {
	c.t.Helper()
	if got := c.do(line).String(); !matchesReply(want, got) {
		c.t.Errorf("%s\n got: %s\nwant: %s", line, got, want)
	}
}
