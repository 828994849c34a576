package link

import (
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// Refusal is a RESP port's reply to Ask, if that is not OK.
type Refusal string

func (r Refusal) Error() string { return fmt.Sprintf("it answered %q", string(r)) }

// Ask sends a RESP port the command after which the connection is to be a link. It reads byte by byte, because what follows
// the reply is not its to read.
func Ask(conn net.Conn, command string) error {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
		return err
	}
	var reply []byte
	for c := []byte{0}; c[0] != '\n' && len(reply) < 200; reply = append(reply, c[0]) {
		if _, err := io.ReadFull(conn, c); err != nil {
			return err
		}
	}
	if string(reply) != "+OK\r\n" {
		return Refusal(strings.TrimSpace(string(reply)))
	}
	return nil
}
