package admin

import (
	"fmt"
	"slices"
	"strings"

	"limitd/commands"
	"limitd/engine/limiter"
)

const (
	clientFlags = commands.NoScript | commands.WhileLoading | commands.OfConnection
	// maxLabelSize bounds what a connection can make the server keep.
	maxLabelSize = 1 << 10
)

var clientCommand = commands.Command{
	Name: "client", Summary: "Manages connections.",
	Subcommands: []*commands.Command{
		lockFree("id", "", clientFlags, clientID, "Gives the connection's id."),
		lockFree("setname", "name", clientFlags, clientSetName, "Names the connection."),
		lockFree("getname", "", clientFlags, clientGetName, "Gives the connection's name."),
		lockFree("setinfo", "<LIB-NAME libname|LIB-VER libver>", clientFlags, clientSetInfo, "Notes the client's library."),
		lockFree("info", "", clientFlags, clientInfo, "Describes the connection."),
		lockFree("list", "[TYPE type|ID id ...]", clientFlags, clientList, "Describes the connections."),
		{Name: "kill", Syntax: "[ip:port] [ID id] [TYPE type] [USER username] [ADDR ip:port] [LADDR ip:port] [SKIPME yes/no] [MAXAGE seconds]",
			Arity: -3, Locks: commands.NoLocks, Flags: clientFlags | commands.AdminOnly, Run: clientKill, Summary: "Closes connections."},
		{Name: "tracking", Syntax: "<ON OPTIN|OFF>", Arity: -3, Locks: commands.NoLocks, Flags: clientFlags, Run: clientTracking,
			Summary: "Accepts the two forms that promise no invalidations.",
			Notes:   "Some clients do not connect otherwise. limitd has no client-side caching."},
		lockFree("caching", "<YES|NO>", clientFlags, func(*commands.Call) error { return errNoCaching }, "Gives an error, because limitd has no client-side caching."),
	},
}

const (
	errNoCaching  commands.Error = "ERR limitd has no client-side caching; turn it off in the client"
	errClientName commands.Error = "ERR Client names cannot contain spaces, newlines or special characters."
)

// clientLabel checks a name that CLIENT LIST will show.
func clientLabel(arg []byte, unfit error) (string, error) {
	if len(arg) > maxLabelSize {
		return "", commands.Error("ERR a client's name or library may take at most 1 KiB")
	}
	if slices.ContainsFunc(arg, func(c byte) bool { return c < '!' || c > '~' }) {
		return "", unfit
	}
	return string(arg), nil
}

func clientID(c *commands.Call) error {
	return c.Int(c.ID)
}

func setLabel(c *commands.Call, field *string, arg []byte, unfit error) error {
	label, err := clientLabel(arg, unfit)
	if err == nil {
		*field = label
	}
	return c.OKUnless(err)
}

func clientSetName(c *commands.Call) error { return setLabel(c, &c.Name, c.Args[2], errClientName) }

func clientGetName(c *commands.Call) error {
	if c.Name == "" {
		return c.Reply(nil)
	}
	return c.Reply(c.Name)
}

func clientSetInfo(c *commands.Call) error {
	field := &c.LibName
	if commands.Is(c.Args[2], "lib-ver") {
		field = &c.LibVersion
	} else if !commands.Is(c.Args[2], "lib-name") {
		return commands.Errorf("ERR Unrecognized option '%s'", commands.Echo(c.Args[2]))
	}
	return setLabel(c, field, c.Args[3], commands.Errorf("ERR %s cannot contain spaces, newlines or special characters.", c.Args[2]))
}

func clientTracking(c *commands.Call) error {
	options := c.Args[2:]
	switch {
	case len(options) == 1 && commands.Is(options[0], "off"), len(options) == 2 && commands.Is(options[0], "on") && commands.Is(options[1], "optin"):
		return c.OK()
	case commands.Is(options[0], "on"):
		return errNoCaching
	}
	return commands.ErrSyntax
}

func ageOf(c *commands.Call, s *commands.Session) int64 {
	return int64(max(0, c.At.Mono-s.Opened) / limiter.Second)
}

// describeClients replies a line for each session.
func describeClients(c *commands.Call, sessions ...*commands.Session) error {
	c.LastActive = c.At.Mono
	c.ShowProfile()
	var text strings.Builder
	for _, s := range sessions {
		p, last := s.ShownProfile(), "NULL"
		if p.LastCommand != nil {
			last = p.LastCommand.FullName()
		}
		flags := "N"
		if p.Subscriptions > 0 {
			flags = "P"
		}
		fmt.Fprintf(&text, "id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=0 ssub=0 "+
			"cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s tot-cmds=%d\n",
			s.ID, s.Peer.Addr, s.Peer.LocalAddr, p.Name, ageOf(c, s), max(0, c.At.Mono-p.LastActive)/limiter.Second,
			flags, p.DB, p.Subscriptions, last, p.User, 2+commands.OneIf(p.RESP3), p.LibName, p.LibVersion, p.Commands)
	}
	c.Out.Text(text.String())
	return nil
}

func clientInfo(c *commands.Call) error { return describeClients(c, c.Session) }

type clientFilter func(*commands.Session) bool

// clientsThat returns the sessions that pass all the filters.
func clientsThat(c *commands.Call, filters ...clientFilter) []*commands.Session {
	return slices.DeleteFunc(c.Host.Sessions(), func(s *commands.Session) bool {
		return slices.ContainsFunc(filters, func(passes clientFilter) bool { return !passes(s) })
	})
}

func typeFilter(name []byte) (clientFilter, error) {
	for _, known := range []string{"normal", "master", "replica", "slave", "pubsub"} {
		if commands.Is(name, known) {
			return func(s *commands.Session) bool {
				subscriber := s.ShownProfile().Subscriptions > 0
				return known == "normal" && !subscriber || known == "pubsub" && subscriber
			}, nil
		}
	}
	return nil, commands.Errorf("ERR Unknown client type '%s'", commands.Echo(name))
}

func clientList(c *commands.Call) error {
	var filters []clientFilter
	switch options := c.Args[2:]; {
	case len(options) == 2 && commands.Is(options[0], "type"):
		filter, err := typeFilter(options[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
	case len(options) >= 2 && commands.Is(options[0], "id"):
		ids := map[int64]bool{}
		for _, arg := range options[1:] {
			id, err := commands.ParseInt(arg)
			if err != nil {
				return commands.Error("ERR Invalid client ID")
			}
			ids[id] = true
		}
		filters = append(filters, func(s *commands.Session) bool { return ids[s.ID] })
	case len(options) > 0:
		return commands.ErrSyntax
	}
	return describeClients(c, clientsThat(c, filters...)...)
}

func killFilter(c *commands.Call, option, value []byte) (clientFilter, error) {
	n, err := commands.ParseInt(value)
	switch text := string(value); {
	case commands.Is(option, "id") && (err != nil || n < 1):
		return nil, commands.Error("ERR client-id should be greater than 0")
	case commands.Is(option, "id"):
		return func(s *commands.Session) bool { return s.ID == n }, nil
	case commands.Is(option, "maxage") && err != nil:
		return nil, commands.Error("ERR maxage is not an integer or out of range")
	case commands.Is(option, "maxage") && n < 1:
		return nil, commands.Error("ERR maxage should be greater than 0")
	case commands.Is(option, "maxage"):
		return func(s *commands.Session) bool { return ageOf(c, s) >= n }, nil
	case commands.Is(option, "type"):
		return typeFilter(value)
	case commands.Is(option, "addr"):
		return func(s *commands.Session) bool { return s.Peer.Addr == text }, nil
	case commands.Is(option, "laddr"):
		return func(s *commands.Session) bool { return s.Peer.LocalAddr == text }, nil
	case commands.Is(option, "user") && text != "default" && text != "admin":
		return nil, commands.Errorf("ERR No such user '%s'", commands.Echo(value))
	case commands.Is(option, "user"):
		return func(s *commands.Session) bool { return s.ShownProfile().User == text }, nil
	}
	return nil, commands.ErrSyntax
}

func kill(c *commands.Call, sessions []*commands.Session) int {
	for _, s := range sessions {
		if s == c.Session {
			c.Quit(nil)
		} else {
			s.Peer.Kill()
		}
	}
	return len(sessions)
}

func clientKill(c *commands.Call) error {
	options := c.Args[2:]
	if len(options) == 1 {
		if kill(c, clientsThat(c, func(s *commands.Session) bool { return s.Peer.Addr == string(options[0]) })) == 0 {
			return commands.Error("ERR No such client")
		}
		return c.OK()
	}
	skipMe := true
	filters := []clientFilter{func(s *commands.Session) bool { return !skipMe || s != c.Session }}
	for pair := range slices.Chunk(options, 2) {
		if len(pair) == 1 {
			return commands.ErrSyntax
		}
		if commands.Is(pair[0], "skipme") && commands.NoneOrOneOf(pair[1:], "yes", "no") {
			skipMe = commands.Is(pair[1], "yes")
			continue
		}
		filter, err := killFilter(c, pair[0], pair[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
	}
	return c.Int(kill(c, clientsThat(c, filters...)))
}
