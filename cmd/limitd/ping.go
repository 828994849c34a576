package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const pingTimeout = 2 * time.Second

// ping succeeds if the server at --listen is ready. A server that is not says so before it asks
// for a password. So the probe sends no secret, and need not know whom it talks to.
func ping(o *options) error {
	conn, err := net.DialTimeout("tcp", o.listen, pingTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(pingTimeout)); err != nil {
		return err
	}
	if o.tlsCert != "" {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return err
	}
	reply, err := bufio.NewReader(io.LimitReader(conn, 1<<10)).ReadString('\n')
	if err != nil {
		return fmt.Errorf("no answer from %s: %w", o.listen, err)
	}
	if reply != "+PONG\r\n" && !strings.HasPrefix(reply, "-NOAUTH ") {
		return fmt.Errorf("%s is not ready: %q", o.listen, strings.TrimSpace(reply))
	}
	fmt.Println("ready")
	return nil
}
