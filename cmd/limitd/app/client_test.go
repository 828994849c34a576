package app_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"limitd/internal/resptest"
	"limitd/internal/simnet"
)

// client speaks RESP to one node. It connects when it first sends, and again after an error.
type client struct {
	t       *testing.T
	sockets *simnet.Process
	node    *node
	// timeout bounds the wait for a connection, and for each reply.
	timeout time.Duration
	conn    net.Conn
	replies *bufio.Reader
}

func (w *world) connect(n *node) *client {
	return &client{t: w.t, sockets: w.clients, node: n, timeout: hangTimeout}
}

// dial does nothing if the client is connected.
func (c *client) dial() error {
	if c.conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	conn, err := c.sockets.Dial(ctx, c.node.address(respPort))
	if err != nil {
		return err
	}
	c.conn = conn
	c.replies = bufio.NewReaderSize(conn, 256)
	return nil
}

// send writes commands in one piece, as a pipeline.
func (c *client) send(commands ...[]string) error {
	if err := c.dial(); err != nil {
		return err
	}
	var frames []byte
	for _, command := range commands {
		frames = fmt.Appendf(frames, "*%d\r\n", len(command))
		for _, word := range command {
			frames = fmt.Appendf(frames, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	_, err := c.conn.Write(frames)
	return err
}

// receive reads the next reply. A reply that is an error is not an error here.
func (c *client) receive() (resptest.Reply, error) {
	if c.conn == nil {
		return resptest.Reply{}, net.ErrClosed
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(c.timeout)) // it cannot fail
	reply, err := resptest.Read(c.replies)
	if err != nil {
		c.hangUp()
	}
	return reply, err
}

func (c *client) do(command ...string) (resptest.Reply, error) {
	if err := c.send(command); err != nil {
		return resptest.Reply{}, err
	}
	return c.receive()
}

// must is do, and ends the test if no reply comes.
func (c *client) must(command ...string) resptest.Reply {
	c.t.Helper()
	reply, err := c.do(command...)
	if err != nil {
		c.t.Fatalf("%s on %s: %v", command, c.node, err)
	}
	return reply
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
