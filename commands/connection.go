package commands

import (
	"bytes"
	"math"

	"limitd/engine"
)

const handshake = noScript | whileLoading | fast | beforeAuth | ofConnection

var connectionFamily = family{
	group: "connection", category: "connection", title: "Connection",
	commands: []*command{
		{name: "hello", syntax: "[protover [AUTH username password] [SETNAME clientname]]", arity: -1, flags: handshake | secret, run: hello,
			summary: "Picks RESP2 or RESP3, and describes the server."},
		{name: "auth", syntax: "[username] password", arity: -2, flags: handshake | secret, run: auth,
			summary: "Gives a password.", notes: "The user names are `default` and `admin`."},
		{name: "ping", syntax: "[message]", arity: -1, flags: fast | whileSubscribed, run: ping,
			summary: "Replies PONG, or the message."},
		{name: "echo", syntax: "message", arity: 2, flags: whileLoading | fast, run: echoMessage,
			summary: "Replies the message."},
		{name: "quit", arity: -1, flags: handshake | notQueued | whileSubscribed, run: quit,
			summary: "Closes the connection."},
		{name: "reset", arity: 1, flags: handshake | notQueued | whileSubscribed, run: reset,
			summary: "Makes the connection as new."},
		{name: "select", syntax: "index", arity: 2, flags: whileLoading | fast | ofConnection, run: selectDB,
			summary: "Switches to one of 16 separate databases.", notes: "Policies and modes are the same in all of them."},
		&clientCommand,
	},
}

func (c *call) logIn(user string, password []byte) error {
	role := c.host.Passwords.Grants(user, password)
	if role == Stranger {
		return errWrongPass
	}
	c.role, c.user = role, user
	return nil
}

func auth(c *call) error {
	switch {
	case len(c.args) > 3:
		return errSyntax
	case len(c.args) == 3:
		return c.okUnless(c.logIn(string(c.args[1]), c.args[2]))
	case c.host.Passwords.User == "":
		return errNoPassword
	}
	return c.okUnless(c.logIn("default", c.args[1]))
}

func hello(c *call) (err error) {
	version := 2 + oneIf(c.resp3)
	if len(c.args) > 1 {
		if version, err = parseInt(c.args[1]); err != nil {
			return replyError("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return replyError("NOPROTO unsupported protocol version")
		}
	}
	var credentials [][]byte
	name := c.name
	for options := c.args[min(2, len(c.args)):]; len(options) > 0; {
		switch {
		case is(options[0], "auth") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case is(options[0], "setname") && len(options) >= 2:
			if name, err = clientLabel(options[1], errClientName); err != nil {
				return err
			}
			options = options[2:]
		default:
			return errorf("ERR Syntax error in HELLO option '%s'", echo(options[0], maxEcho))
		}
	}
	if credentials != nil {
		if err := c.logIn(string(credentials[0]), credentials[1]); err != nil {
			return err
		}
	}
	if !c.Authenticated() {
		return errHelloNoAuth
	}
	c.name, c.resp3, c.out.RESP3 = name, version == 3, version == 3

	c.out.Map(7)
	c.out.StringField("server", "redis")
	c.out.StringField("version", RedisVersion)
	c.out.IntField("proto", version)
	c.out.IntField("id", c.id)
	c.out.StringField("mode", c.host.modeName())
	c.out.StringField("role", c.host.roleName("replica"))
	c.out.String("modules")
	c.out.Array(0)
	return nil
}

func ping(c *call) error {
	switch {
	case len(c.args) > 2:
		return wrongArity(c.command)
	case c.subscriptions > 0 && !c.resp3:
		c.out.Strings("pong", string(bytes.Join(c.args[1:], nil)))
	case len(c.args) == 2:
		return echoMessage(c)
	default:
		c.out.Status("PONG")
	}
	return nil
}

func echoMessage(c *call) error {
	c.out.Bulk(c.args[1])
	return nil
}

func quit(c *call) error {
	c.closing = true
	c.out.OK()
	return nil
}

func reset(c *call) error {
	c.leaveAll()
	c.flushMessages()
	c.endTransaction()
	c.reset()
	c.out.RESP3 = false
	c.out.Status("RESET")
	return nil
}

func selectDB(c *call) error {
	db, err := parseInt(c.args[1])
	switch {
	case err != nil:
		return err
	case db != int64(int32(db)):
		return errorf("ERR value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32)
	case db < 0 || db >= engine.Databases:
		return replyError("ERR DB index is out of range")
	}
	c.db = int(db)
	c.out.OK()
	return nil
}
