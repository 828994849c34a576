package commands

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/policy"
	"limitd/replication/backend"
)

// Error is an error whose text, with its code, is the reply as it stands. Any other error gets a code from ReplyText.
type Error string

func (e Error) Error() string { return string(e) }

// Errorf formats an Error.
func Errorf(format string, args ...any) Error { return Error(fmt.Sprintf(format, args...)) }

// The errors that several families give. Their texts are Redis's.
const (
	ErrSyntax     Error = "ERR syntax error"
	ErrNotInteger Error = "ERR value is not an integer or out of range"
	ErrReadOnly   Error = "READONLY You can't write against a read only replica."
)

// codes has the code of each kind of error that clients tell apart. The first that fits counts.
var codes = []struct {
	kind error
	code string
}{
	{engine.ErrOutOfMemory, "OOM"},
	{policy.ErrNoRoom, "OOM"},
	{budget.ErrSpent, "OOM"},
	{engine.ErrWrongType, "WRONGTYPE"},
	{backend.ErrCrossSlot, "CROSSSLOT"},
	{backend.ErrClusterDown, "CLUSTERDOWN"},
	{backend.ErrUpstreamDown, "UPSTREAMDOWN"},
	{backend.ErrReplyLost, "UNCERTAIN"},
	{backend.ErrUncertain, "UNCERTAIN"},
}

// ReplyText returns the reply to a command that has failed with err.
func ReplyText(err error) string {
	if reply, ok := errors.AsType[Error](err); ok {
		return string(reply)
	}
	if errors.Is(err, engine.ErrNotServed) {
		return string(ErrReadOnly)
	}
	// The cause is left out, since some clients repeat a call whose error has a word such as timeout.
	if plain, ok := errors.AsType[backend.Error](err); ok && errors.Is(plain, backend.ErrUncertain) {
		err = plain
	}
	for _, known := range codes {
		if errors.Is(err, known.kind) {
			return known.code + " " + err.Error()
		}
	}
	return "ERR " + err.Error()
}

// maxEcho is how much of a client's text Redis repeats in an error.
const maxEcho = 128

// Echo cuts a client's text short for an error, as Redis does: at a length, or at a zero byte.
func Echo(text []byte) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), maxEcho)], []byte{0})
	return text
}

// unsupportedError is the error of a command that limitd does not have.
type unsupportedError struct {
	error
	name string
}

func (e *unsupportedError) Unwrap() error { return e.error }

// IsUnsupported says whether err is that of a command that limitd does not have.
func IsUnsupported(err error) bool {
	_, unsupported := errors.AsType[*unsupportedError](err)
	return unsupported
}

// CountUnsupported counts err if it is that of a command that limitd does not have.
func (s *Session) CountUnsupported(err error) {
	// Clients try this one on every connection, and do without.
	if missing, ok := errors.AsType[*unsupportedError](err); ok && missing.name != "CLIENT MAINT_NOTIFICATIONS" {
		s.Host.CountUnsupported(missing.name, s.Peer.Addr)
	}
}

func unknownCommand(args [][]byte) error {
	name := Echo(args[0])
	reply := Errorf("ERR unknown command '%s'", name)
	if len(args) > 1 {
		var shown []byte
		for i := 1; i < len(args) && len(shown) < maxEcho; i++ {
			arg := Echo(args[i])
			shown = fmt.Appendf(shown, "'%s' ", arg[:min(len(arg), maxEcho-len(shown))])
		}
		reply += Errorf(", with args beginning with: %s", shown)
	}
	return &unsupportedError{reply, strings.ToUpper(string(name))}
}

func unknownSubcommand(c *Command, name []byte) error {
	name = Echo(name)
	reply := Errorf("ERR unknown subcommand '%s'. Try %s HELP.", name, c.Title())
	return &unsupportedError{reply, c.Title() + " " + strings.ToUpper(string(name))}
}

// WrongArity returns the error of a command with too few or too many arguments.
func WrongArity(c *Command) error {
	err := Errorf("ERR wrong number of arguments for '%s' command", c.FullName())
	if c.Family.Own && c.Run != nil {
		err += Errorf("; use %s", c.Usage())
	}
	return err
}

// NotAllowed returns the error of a command that the backend does not offer, for the reason that it gave.
func NotAllowed(c *Command, reason error) error { return Errorf("ERR %s is %v", c.Title(), reason) }
