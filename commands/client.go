package commands

import (
	"fmt"
	"slices"
	"strings"

	"limitd/engine/limiter"
)

const (
	clientFlags = noScript | whileLoading | ofConnection
	// maxLabelSize bounds what a connection can make the server keep.
	maxLabelSize = 1 << 10
)

var clientCommand = command{
	name: "client", arity: -2, summary: "Manages connections.",
	subcommands: []*command{
		{name: "id", arity: 2, flags: clientFlags, run: clientID, summary: "Gives the connection's id."},
		{name: "setname", syntax: "name", arity: 3, flags: clientFlags, run: clientSetName, summary: "Names the connection."},
		{name: "getname", arity: 2, flags: clientFlags, run: clientGetName, summary: "Gives the connection's name."},
		{name: "setinfo", syntax: "<LIB-NAME libname|LIB-VER libver>", arity: 4, flags: clientFlags, run: clientSetInfo,
			summary: "Notes the client's library."},
		{name: "info", arity: 2, flags: clientFlags, run: clientInfo, summary: "Describes the connection."},
		{name: "list", syntax: "[TYPE type|ID id ...]", arity: -2, flags: clientFlags, run: clientList, summary: "Describes the connections."},
		{name: "kill", syntax: "[ip:port] [ID id] [TYPE type] [USER username] [ADDR ip:port] [LADDR ip:port] [SKIPME yes/no] [MAXAGE seconds]",
			arity: -3, flags: clientFlags | adminOnly, run: clientKill, summary: "Closes connections."},
		{name: "tracking", syntax: "<ON OPTIN|OFF>", arity: -3, flags: clientFlags, run: clientTracking,
			summary: "Accepts the two forms that promise no invalidations.",
			notes:   "Some clients do not connect otherwise. limitd has no client-side caching."},
		{name: "caching", syntax: "<YES|NO>", arity: 3, flags: clientFlags, run: func(*call) error { return errNoCaching },
			summary: "Gives an error, because limitd has no client-side caching."},
	},
}

const errNoCaching replyError = "ERR limitd has no client-side caching; turn it off in the client"

// clientLabel checks a name that CLIENT LIST will show.
func clientLabel(arg []byte, unfit error) (string, error) {
	if len(arg) > maxLabelSize {
		return "", replyError("ERR a client's name or library may take at most 1 KiB")
	}
	if slices.ContainsFunc(arg, func(c byte) bool { return c < '!' || c > '~' }) {
		return "", unfit
	}
	return string(arg), nil
}

func clientID(c *call) error {
	c.out.Int(c.id)
	return nil
}

func (c *call) setLabel(field *string, arg []byte, unfit error) error {
	label, err := clientLabel(arg, unfit)
	if err == nil {
		*field = label
	}
	return c.okUnless(err)
}

func clientSetName(c *call) error { return c.setLabel(&c.name, c.args[2], errClientName) }

func clientGetName(c *call) error {
	if c.name == "" {
		c.out.Null()
	} else {
		c.out.String(c.name)
	}
	return nil
}

func clientSetInfo(c *call) error {
	field := &c.libName
	if is(c.args[2], "lib-ver") {
		field = &c.libVersion
	} else if !is(c.args[2], "lib-name") {
		return errorf("ERR Unrecognized option '%s'", echo(c.args[2], maxEcho))
	}
	return c.setLabel(field, c.args[3], errorf("ERR %s cannot contain spaces, newlines or special characters.", c.args[2]))
}

func clientTracking(c *call) error {
	options := c.args[2:]
	switch {
	case len(options) == 1 && is(options[0], "off"), len(options) == 2 && is(options[0], "on") && is(options[1], "optin"):
		return c.okUnless(nil)
	case is(options[0], "on"):
		return errNoCaching
	}
	return errSyntax
}

func (c *call) ageOf(s *Session) int64 { return int64(max(0, c.at.Mono-s.opened) / limiter.Second) }

// describeClients replies a line for each session.
func (c *call) describeClients(sessions ...*Session) {
	c.lastActive = c.at.Mono
	c.publish()
	var text strings.Builder
	for _, s := range sessions {
		p, last := s.published(), "NULL"
		if p.lastCommand != nil {
			last = p.lastCommand.fullName()
		}
		flags := "N"
		if p.subscriptions > 0 {
			flags = "P"
		}
		fmt.Fprintf(&text, "id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=0 ssub=0 "+
			"cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s tot-cmds=%d\n",
			s.id, s.peer.Addr, s.peer.LocalAddr, p.name, c.ageOf(s), max(0, c.at.Mono-p.lastActive)/limiter.Second,
			flags, p.db, p.subscriptions, last, p.user, 2+oneIf(p.resp3), p.libName, p.libVersion, p.commands)
	}
	c.out.Text(text.String())
}

func clientInfo(c *call) error {
	c.describeClients(c.Session)
	return nil
}

type clientFilter func(*Session) bool

// clientsThat returns the sessions that pass all the filters.
func (c *call) clientsThat(filters ...clientFilter) []*Session {
	return slices.DeleteFunc(c.host.clients.list(), func(s *Session) bool {
		return slices.ContainsFunc(filters, func(passes clientFilter) bool { return !passes(s) })
	})
}

func typeFilter(name []byte) (clientFilter, error) {
	for _, known := range []string{"normal", "master", "replica", "slave", "pubsub"} {
		if is(name, known) {
			return func(s *Session) bool {
				subscriber := s.published().subscriptions > 0
				return known == "normal" && !subscriber || known == "pubsub" && subscriber
			}, nil
		}
	}
	return nil, errorf("ERR Unknown client type '%s'", echo(name, maxEcho))
}

func clientList(c *call) error {
	var filters []clientFilter
	switch options := c.args[2:]; {
	case len(options) == 2 && is(options[0], "type"):
		filter, err := typeFilter(options[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
	case len(options) >= 2 && is(options[0], "id"):
		ids := map[int64]bool{}
		for _, arg := range options[1:] {
			id, err := parseInt(arg)
			if err != nil {
				return replyError("ERR Invalid client ID")
			}
			ids[id] = true
		}
		filters = append(filters, func(s *Session) bool { return ids[s.id] })
	case len(options) > 0:
		return errSyntax
	}
	c.describeClients(c.clientsThat(filters...)...)
	return nil
}

func (c *call) killFilter(option, value []byte) (clientFilter, error) {
	n, err := parseInt(value)
	switch text := string(value); {
	case is(option, "id") && (err != nil || n < 1):
		return nil, replyError("ERR client-id should be greater than 0")
	case is(option, "id"):
		return func(s *Session) bool { return s.id == n }, nil
	case is(option, "maxage") && err != nil:
		return nil, replyError("ERR maxage is not an integer or out of range")
	case is(option, "maxage") && n < 1:
		return nil, replyError("ERR maxage should be greater than 0")
	case is(option, "maxage"):
		return func(s *Session) bool { return c.ageOf(s) >= n }, nil
	case is(option, "type"):
		return typeFilter(value)
	case is(option, "addr"):
		return func(s *Session) bool { return s.peer.Addr == text }, nil
	case is(option, "laddr"):
		return func(s *Session) bool { return s.peer.LocalAddr == text }, nil
	case is(option, "user") && text != "default" && text != "admin":
		return nil, errorf("ERR No such user '%s'", echo(value, maxEcho))
	case is(option, "user"):
		return func(s *Session) bool { return s.published().user == text }, nil
	case is(option, "skipme") && (is(value, "yes") || is(value, "no")):
		return func(*Session) bool { return true }, nil
	}
	return nil, errSyntax
}

func (c *call) kill(sessions []*Session) int64 {
	for _, s := range sessions {
		if s == c.Session {
			c.closing = true
		} else {
			s.peer.Kill()
		}
	}
	return int64(len(sessions))
}

func clientKill(c *call) error {
	options := c.args[2:]
	if len(options) == 1 {
		if c.kill(c.clientsThat(func(s *Session) bool { return s.peer.Addr == string(options[0]) })) == 0 {
			return replyError("ERR No such client")
		}
		return c.okUnless(nil)
	}
	skipMe := true
	filters := []clientFilter{func(s *Session) bool { return !skipMe || s != c.Session }}
	for ; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return errSyntax
		}
		filter, err := c.killFilter(options[0], options[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
		if is(options[0], "skipme") {
			skipMe = is(options[1], "yes")
		}
	}
	c.out.Int(c.kill(c.clientsThat(filters...)))
	return nil
}
