package admin

import (
	"bytes"
	"math"

	"limitd/commands"
	"limitd/engine"
	"limitd/server/node"
)

const handshake = commands.NoScript | commands.WhileLoading | commands.Fast | commands.BeforeAuth | commands.OfConnection

var connectionFamily = &commands.Family{
	Group: "connection", Category: "connection", Title: "Connection",
	Commands: []*commands.Command{
		lockFree("hello", "[protover [AUTH username password] [SETNAME clientname]]", handshake|commands.Secret, hello,
			"Picks RESP2 or RESP3, and describes the server."),
		{Name: "auth", Syntax: "[username] password", Locks: commands.NoLocks, Flags: handshake | commands.Secret, Run: auth,
			Summary: "Gives a password.", Notes: "The user names are `default` and `admin`."},
		lockFree("ping", "[message]", commands.Fast|commands.WhileSubscribed, ping, "Replies PONG, or the message."),
		lockFree("echo", "message", commands.WhileLoading|commands.Fast, echoMessage, "Replies the message."),
		{Name: "quit", Arity: -1, Locks: commands.NoLocks, Flags: handshake | commands.NotQueued | commands.WhileSubscribed, Run: quit,
			Summary: "Closes the connection."},
		{Name: "reset", Locks: commands.OwnLocks, Flags: handshake | commands.NotQueued | commands.WhileSubscribed, Run: reset,
			Summary: "Makes the connection as new."},
		{Name: "select", Syntax: "index", Locks: commands.NoLocks, Flags: commands.WhileLoading | commands.Fast | commands.OfConnection, Run: selectDB,
			Summary: "Switches to one of 16 separate databases.", Notes: "Policies and modes are the same in all of them."},
		&clientCommand,
	},
}

func logIn(c *commands.Call, user string, password []byte) error {
	role := c.Host.Passwords.Grants(user, password)
	if role == node.Unauthenticated {
		return commands.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.Role, c.User = role, user
	return nil
}

func auth(c *commands.Call) error {
	switch {
	case len(c.Args) > 3:
		return commands.ErrSyntax
	case len(c.Args) == 3:
		return c.OKUnless(logIn(c, string(c.Args[1]), c.Args[2]))
	case c.Host.Passwords.User == "":
		return commands.Error("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	return c.OKUnless(logIn(c, "default", c.Args[1]))
}

func hello(c *commands.Call) (err error) {
	version := 2 + commands.OneIf(c.RESP3)
	if len(c.Args) > 1 {
		if version, err = commands.ParseInt(c.Args[1]); err != nil {
			return commands.Error("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return commands.Error("NOPROTO unsupported protocol version")
		}
	}
	var credentials [][]byte
	name := c.Name
	for options := c.Args[min(2, len(c.Args)):]; len(options) > 0; {
		switch {
		case commands.Is(options[0], "auth") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case commands.Is(options[0], "setname") && len(options) >= 2:
			if name, err = clientLabel(options[1], errClientName); err != nil {
				return err
			}
			options = options[2:]
		default:
			return commands.Errorf("ERR Syntax error in HELLO option '%s'", commands.Echo(options[0]))
		}
	}
	if credentials != nil {
		if err := logIn(c, string(credentials[0]), credentials[1]); err != nil {
			return err
		}
	}
	if !c.Authenticated() {
		return commands.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	c.Name = name
	c.RESP3 = version == 3
	c.Out.RESP3 = c.RESP3

	return c.Reply(commands.Map{
		"server", "redis", "version", RedisVersion, "proto", version, "id", c.ID,
		"mode", c.Host.Backend.Role().RedisMode, "role", redisRole(c.Host, "replica"), "modules", []any{},
	})
}

func ping(c *commands.Call) error {
	switch {
	case len(c.Args) > 2:
		return commands.WrongArity(c.Command)
	case c.Subscriber.Count() > 0 && !c.RESP3:
		c.Out.Strings("pong", string(bytes.Join(c.Args[1:], nil)))
	case len(c.Args) == 2:
		return echoMessage(c)
	default:
		c.Out.Status("PONG")
	}
	return nil
}

func echoMessage(c *commands.Call) error {
	c.Out.Bulk(c.Args[1])
	return nil
}

func quit(c *commands.Call) error {
	c.Quit(nil)
	return c.OK()
}

func reset(c *commands.Call) error {
	c.Subscriber.UnsubscribeAll()
	c.Subscriber.Flush(c.Out)
	c.Reset()
	c.Out.RESP3 = false
	c.Out.Status("RESET")
	return nil
}

func selectDB(c *commands.Call) error {
	db, err := commands.ParseInt(c.Args[1])
	switch {
	case err != nil:
		return err
	case db != int64(int32(db)):
		return commands.Errorf("ERR value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32)
	case db < 0 || db >= engine.Databases:
		return commands.Error("ERR DB index is out of range")
	}
	c.DB = int(db)
	return c.OK()
}
