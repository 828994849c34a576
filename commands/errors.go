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
	"limitd/replication/cluster"
	"limitd/replication/edge"
)

// replyError is an error whose text, with its code, is the reply as it stands. Any other
// error gets a code from replyText.
type replyError string

func (e replyError) Error() string { return string(e) }

func errorf(format string, args ...any) replyError { return replyError(fmt.Sprintf(format, args...)) }

// Where Redis has the error, the text is Redis's.
const (
	errSyntax       replyError = "ERR syntax error"
	errNotInteger   replyError = "ERR value is not an integer or out of range"
	errNoAuth       replyError = "NOAUTH Authentication required."
	errWrongPass    replyError = "WRONGPASS invalid username-password pair or user is disabled."
	errNoPassword   replyError = "ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?"
	errHelloNoAuth  replyError = "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
	errClientName   replyError = "ERR Client names cannot contain spaces, newlines or special characters."
	errLoading      replyError = "LOADING limitd is loading the dataset in memory"
	errNoCluster    replyError = "ERR This instance has cluster support disabled"
	errLimiterTimes replyError = "WRONGTYPE a limiter key expires by itself, when its limits are as new; DEL resets it"
)

func replyText(err error) string {
	if reply, ok := errors.AsType[replyError](err); ok {
		return string(reply)
	}
	if errors.Is(err, engine.ErrOutOfMemory) || errors.Is(err, policy.ErrNoRoom) || errors.Is(err, budget.ErrSpent) {
		return "OOM " + err.Error()
	}
	if errors.Is(err, engine.ErrWrongType) {
		return "WRONGTYPE " + engine.ErrWrongType.Error()
	}
	switch {
	case errors.Is(err, engine.ErrNotServed):
		return string(errReadOnly)
	case errors.Is(err, cluster.ErrDown):
		return "CLUSTERDOWN " + err.Error()
	case errors.Is(err, edge.ErrDown):
		return "UPSTREAMDOWN " + err.Error()
	case errors.Is(err, backend.ErrReplyLost):
		return "UNCERTAIN " + err.Error()
	case errors.Is(err, edge.ErrUncertain):
		return "UNCERTAIN " + edge.ErrUncertain.Error()
	case errors.Is(err, cluster.ErrUncertain):
		// No client retries an error whose code it does not know, but some look for words such as timeout in the text.
		return "UNCERTAIN " + cluster.ErrUncertain.Error()
	}
	return "ERR " + err.Error()
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }

// maxEcho is how much of a client's text Redis repeats in an error.
const maxEcho = 128

// echo cuts text short as Redis does: at a length, or at a zero byte.
func echo(text []byte, most int) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), most)], []byte{0})
	return text
}

// unsupportedError is the reply to a command that limitd does not have.
type unsupportedError struct {
	reply replyError
	name  string
}

func (e *unsupportedError) Error() string { return string(e.reply) }
func (e *unsupportedError) Unwrap() error { return e.reply }

func unknownCommand(args [][]byte) error {
	name := echo(args[0], maxEcho)
	reply := errorf("ERR unknown command '%s'", name)
	if len(args) > 1 {
		var shown []byte
		for i := 1; i < len(args) && len(shown) < maxEcho; i++ {
			shown = fmt.Appendf(shown, "'%s' ", echo(args[i], maxEcho-len(shown)))
		}
		reply += errorf(", with args beginning with: %s", shown)
	}
	return &unsupportedError{reply, strings.ToUpper(string(name))}
}

func unknownSubcommand(c *command, name []byte) error {
	name = echo(name, maxEcho)
	reply := errorf("ERR unknown subcommand '%s'. Try %s HELP.", name, c.title())
	return &unsupportedError{reply, c.title() + " " + strings.ToUpper(string(name))}
}

func wrongArity(c *command) error {
	err := errorf("ERR wrong number of arguments for '%s' command", c.fullName())
	if c.family.own && c.run != nil {
		err += errorf("; use %s", c.usage())
	}
	return err
}

// wrongUse is Redis's error for a subcommand with arguments that it cannot take.
func wrongUse(c *call) error {
	return errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.",
		echo(c.args[1], maxEcho), c.command.parent.title())
}

func notAdmin(c *command) error {
	return errorf("NOPERM User default has no permissions to run the '%s' command; it needs AUTH admin", c.fullName())
}

// okUnless replies OK, or returns err.
func (c *call) okUnless(err error) error {
	if err == nil {
		c.out.OK()
	}
	return err
}
