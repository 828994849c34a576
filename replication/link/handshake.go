package link

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

const (
	handshakeTimeout = 2 * time.Second
	magic            = "limitd"
	nonceSize        = 16
)

// ErrSecret is the error of a node that does not know the secret.
var ErrSecret = errors.New("the nodes' passwords differ; give them the same --password and --admin-password")

// Security is what nodes know each other by.
type Security struct {
	Secret string
	// TLS is for dialling. It is nil for plain connections.
	TLS *tls.Config
}

// Connect opens a connection, with TLS if that is on. The name is resolved each time.
func (s Security) Connect(ctx context.Context, address string) (net.Conn, error) {
	if s.TLS != nil {
		return (&tls.Dialer{Config: s.TLS}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// greeting is what each side sends first. Only the caller's purpose means anything.
type greeting struct {
	Magic   [len(magic)]byte
	Format  uint16
	Purpose byte
	Nonce   [nonceSize]byte
}

func exchangeGreetings(conn net.Conn, purpose byte) (own, other greeting, err error) {
	own = greeting{Magic: [len(magic)]byte([]byte(magic)), Format: Format, Purpose: purpose}
	rand.Read(own.Nonce[:])
	if err = errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), binary.Write(conn, binary.BigEndian, &own)); err == nil {
		err = binary.Read(conn, binary.BigEndian, &other)
	}
	switch {
	case err != nil:
	case other.Magic != own.Magic:
		err = errors.New("the other side is no limitd node, or only one side has TLS on")
	case other.Format != Format:
		err = fmt.Errorf("the other node speaks format %d, and this one %d", other.Format, Format)
	}
	return own, other, err
}

func (s Security) proof(role string, caller, callee *greeting) []byte {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write(slices.Concat([]byte(role), []byte{caller.Purpose}, caller.Nonce[:], callee.Nonce[:]))
	return mac.Sum(nil)
}

func expectProof(conn net.Conn, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return ErrSecret
	}
	return conn.SetDeadline(time.Time{})
}

// Call is the caller's handshake. The secret never travels.
func (s Security) Call(conn net.Conn, purpose byte) error {
	own, other, err := exchangeGreetings(conn, purpose)
	if err == nil {
		_, err = conn.Write(s.proof("caller", &own, &other))
	}
	if err != nil {
		return err
	}
	return expectProof(conn, s.proof("callee", &own, &other))
}

// Answer is the callee's handshake. A stranger gets nothing that depends on the secret.
func (s Security) Answer(conn net.Conn) (purpose byte, err error) {
	own, other, err := exchangeGreetings(conn, 0)
	if err != nil {
		return 0, err
	}
	proof := s.proof("callee", &other, &own)
	if err = expectProof(conn, s.proof("caller", &other, &own)); err != nil {
		clear(proof)
	}
	_, writeErr := conn.Write(proof)
	return other.Purpose, errors.Join(err, writeErr)
}
