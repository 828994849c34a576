package rpc

// A connection starts with a handshake. Each side sends a greeting with its protocol number and a nonce. The caller then
// proves that it knows the secret with an HMAC of both nonces, and only after that the callee does.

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
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// Protocol is the version of all that nodes send each other. Nodes whose versions differ refuse each other.
	Protocol = 2

	handshakeTimeout = 2 * time.Second
	magic            = "limitd"
	nonceSize        = 16
)

var (
	// ErrSecret is the error of a node that does not know the secret.
	ErrSecret = errors.New("the nodes' passwords differ; give them the same --password and --admin-password")
	// ErrProtocol is wrapped by the error of a node that speaks another protocol.
	ErrProtocol = errors.New("to upgrade a cluster, stop all of its nodes, upgrade them and start them; " +
		"upgrade a primary together with its replicas, and an upstream with its edges; data directories are kept")
)

// Refusal is a RESP port's reply to the command that asks for a connection, if that is not OK.
type Refusal string

func (r Refusal) Error() string { return fmt.Sprintf("it answered %q", string(r)) }

// Dialer opens a network connection.
type Dialer = func(ctx context.Context, address string) (net.Conn, error)

// Security is what nodes know each other by.
type Security struct {
	Secret string
	// TLS is for dialling. It is nil for plain connections.
	TLS *tls.Config
}

// Connect is the usual Dialer. It uses TLS if that is on, and resolves the name each time.
func (s Security) Connect(ctx context.Context, address string) (net.Conn, error) {
	if s.TLS != nil {
		return (&tls.Dialer{Config: s.TLS}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Target says where a connection goes, and what it is for.
type Target struct {
	Address string
	// Command is what a RESP port needs before it hands the connection over. It is empty for a cluster's port.
	Command string
	Purpose byte
}

// Open dials a node and makes the caller's handshake, within the timeout.
func (s Security) Open(ctx context.Context, dial Dialer, to Target, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, to.Address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = s.introduce(conn, to)
	if !stop() {
		return nil, fmt.Errorf("it has not answered within %s", timeout)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s Security) introduce(conn net.Conn, to Target) error {
	if to.Command != "" {
		if err := sendCommand(conn, to.Command); err != nil {
			return err
		}
	}
	own, other, err := exchangeGreetings(conn, to.Purpose)
	if err != nil {
		return err
	}
	if _, err := conn.Write(s.proof("caller", &own, &other)); err != nil {
		return err
	}
	return expectProof(conn, s.proof("callee", &own, &other))
}

// Accept makes the callee's handshake. A caller without the secret gets nothing that depends on it.
func (s Security) Accept(conn net.Conn) (purpose byte, err error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return 0, err
	}
	own, other, err := exchangeGreetings(conn, 0)
	if err != nil {
		return 0, err
	}
	proof := s.proof("callee", &other, &own)
	if err = expectProof(conn, s.proof("caller", &other, &own)); err != nil {
		clear(proof)
	}
	_, writeErr := conn.Write(proof)
	return other.Purpose, errors.Join(err, writeErr, conn.SetDeadline(time.Time{}))
}

// sendCommand reads the reply byte by byte, because the greeting follows it.
func sendCommand(conn net.Conn, command string) error {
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

// greeting has the same layout in every protocol, so that any two versions can report that they differ.
type greeting struct {
	Magic    [len(magic)]byte
	Protocol uint16
	// Purpose is 0 in the callee's.
	Purpose byte
	Nonce   [nonceSize]byte
}

func exchangeGreetings(conn net.Conn, purpose byte) (own, other greeting, err error) {
	own = greeting{Magic: [len(magic)]byte([]byte(magic)), Protocol: Protocol, Purpose: purpose}
	rand.Read(own.Nonce[:])
	err = binary.Write(conn, binary.BigEndian, &own)
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &other)
	}
	switch {
	case err != nil:
	case other.Magic != own.Magic:
		err = errors.New("the other side is no limitd node, or only one side has TLS on")
	case other.Protocol != Protocol:
		err = fmt.Errorf("the other node speaks protocol %d, and this one %d: %w", other.Protocol, Protocol, ErrProtocol)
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
	return nil
}

// MismatchLog logs the handshakes that have failed for a password or a protocol, at most one in ten seconds, since nodes
// keep trying. Its zero value is ready.
type MismatchLog struct{ last atomic.Pointer[time.Time] }

// Note logs err if it is such a failure.
func (m *MismatchLog) Note(log *slog.Logger, address string, err error) {
	if !errors.Is(err, ErrSecret) && !errors.Is(err, ErrProtocol) {
		return
	}
	last := m.last.Load()
	if (last == nil || time.Since(*last) >= 10*time.Second) && m.last.CompareAndSwap(last, new(time.Now())) {
		log.Error("cannot work with another node", "address", address, "cause", err)
	}
}
