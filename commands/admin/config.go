package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/policy"
	"limitd/internal/bytesize"
	"limitd/internal/glob"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

var configCommand = commands.Command{
	Name: "config", Summary: "Reads and changes settings.",
	Subcommands: []*commands.Command{
		lockFree("get", "pattern ...", commands.NoScript|commands.WhileLoading, configGet, "Gives the settings that match."),
		{Name: "set", Syntax: "<parameter value> ...", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: configSet, Variant: setModeVariant,
			Summary: "Changes settings, all or none.", Notes: "[Running limitd](running.md#changing-settings) lists them."},
	},
}

// setModeVariant makes CONFIG SET a change to the settings that all nodes share, if it names the mode.
func setModeVariant(set *commands.Command, args [][]byte) *commands.Command {
	if !slices.ContainsFunc(args[2:], func(arg []byte) bool { return commands.Is(arg, "mode") }) {
		return set
	}
	variant := *set
	variant.Flags |= commands.Setting
	variant.Effects = commands.ChangesSettings
	return &variant
}

// parameter is a setting that CONFIG knows.
type parameter struct {
	name string
	get  func(*commands.Host) string
	// parse checks a value and returns what applies it. It is nil if the setting is fixed.
	parse func(h *commands.Host, value string) (apply func(), err error)
}

// redisPolicyNames are the values of Redis's maxmemory-policy that mean the same.
var redisPolicyNames = []string{engine.Refuse: "noeviction", engine.Evict: "volatile-ttl"}

var parameters = []parameter{
	{"mode", func(h *commands.Host) string { return h.Store.Policies().ServerMode().String() }, func(_ *commands.Host, value string) (func(), error) {
		_, err := policy.ParseMode(value)
		return nil, err // all nodes share the mode, so configSet has the backend change it
	}},
	{"maxmemory", func(h *commands.Host) string { return fmt.Sprint(h.Store.MaxMemory()) }, func(h *commands.Host, value string) (func(), error) {
		bytes, err := ParseMaxMemory(value)
		return func() { h.Store.SetMaxMemory(bytes) }, err
	}},
	{"when-full", func(h *commands.Host) string { return h.Store.WhenFull().String() }, func(h *commands.Host, value string) (func(), error) {
		var choice engine.WhenFull
		err := choice.Set(value)
		return func() { h.Store.SetWhenFull(choice) }, cmp.Or(h.Backend.Check(backend.WhenFull), err)
	}},
	{"maxmemory-policy", func(h *commands.Host) string { return redisPolicyNames[h.Store.WhenFull()] }, func(h *commands.Host, value string) (func(), error) {
		choice := slices.Index(redisPolicyNames, strings.ToLower(value))
		if choice < 0 {
			return nil, errors.New("argument(s) must be one of the following: " + strings.Join(redisPolicyNames, ", "))
		}
		return func() { h.Store.SetWhenFull(engine.WhenFull(choice)) }, h.Backend.Check(backend.WhenFull)
	}},
	integer("maxclients", func(h *commands.Host) (*atomic.Int64, int64, int64) { return &h.Clients.Max, 1, int64(h.ClientCeiling) }),
	integer("slowlog-log-slower-than", func(h *commands.Host) (*atomic.Int64, int64, int64) { return &h.SlowLog.Threshold, -1, math.MaxInt64 }),
	integer("slowlog-max-len", func(h *commands.Host) (*atomic.Int64, int64, int64) { return &h.SlowLog.MaxLength, 0, 10_000 }),
	{name: "port", get: func(h *commands.Host) string { return strconv.Itoa(h.Port) }},
	fixed("databases", strconv.Itoa(engine.Databases)),
	fixed("proto-max-bulk-len", strconv.Itoa(resp.Authenticated.Bytes)),
	fixed("timeout", "0"),
	fixed("save", ""),
	fixed("appendonly", "no"),
	{name: "cluster-enabled", get: func(h *commands.Host) string { return either(hasCluster(h), "yes", "no") }},
	fixed("notify-keyspace-events", ""),
}

// ParseMaxMemory reads a memory cap.
func ParseMaxMemory(text string) (int64, error) {
	bytes, err := bytesize.Parse(text)
	if err == nil && bytes < engine.MinMemory {
		err = errors.New("the cap must be at least 1mb; use an amount such as 512mb or 2GiB")
	}
	return bytes, err
}

func fixed(name, value string) parameter {
	return parameter{name: name, get: func(*commands.Host) string { return value }}
}

func integer(name string, setting func(*commands.Host) (value *atomic.Int64, low, high int64)) parameter {
	get := func(h *commands.Host) string {
		value, _, _ := setting(h)
		return fmt.Sprint(value.Load())
	}
	return parameter{name, get, func(h *commands.Host, text string) (func(), error) {
		value, low, high := setting(h)
		n, err := commands.ParseInt([]byte(text))
		if err != nil {
			return nil, errors.New("argument couldn't be parsed into an integer")
		}
		if n < low || n > high {
			return nil, fmt.Errorf("argument must be between %d and %d inclusive", low, high)
		}
		return func() { value.Store(n) }, nil
	}}
}

func configGet(c *commands.Call) error {
	var patterns []string
	for _, arg := range c.Args[2:] {
		patterns = append(patterns, strings.ToLower(string(arg)))
	}
	var matching commands.Map
	for _, p := range parameters {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return glob.Match(pattern, p.name) }) {
			matching = append(matching, p.name, p.get(c.Host))
		}
	}
	return c.Reply(matching)
}

func configSet(c *commands.Call) error {
	if len(c.Args)%2 != 0 {
		return commands.ErrSyntax
	}
	var named []*parameter
	var changes []func()
	var mode []byte
	for pair := range slices.Chunk(c.Args[2:], 2) {
		i := slices.IndexFunc(parameters, func(p parameter) bool { return commands.Is(pair[0], p.name) })
		if i < 0 {
			return commands.Errorf("ERR Unknown option or number of arguments for CONFIG SET - '%s'", commands.Echo(pair[0]))
		}
		p, value := &parameters[i], string(pair[1])
		var apply func()
		var err error
		switch {
		case slices.Contains(named, p):
			err = errors.New("duplicate parameter")
		case c.Forwarded() && p.name != "mode", c.Host.Forwards() && p.name == "mode" && len(c.Args) > 4:
			err = errors.New("the mode is all nodes' and the others are this node's, so set each by itself")
		case p.parse != nil:
			apply, err = p.parse(c.Host, value)
		case value != p.get(c.Host):
			err = errors.New("can't set immutable config")
		}
		if err != nil {
			return commands.Errorf("ERR CONFIG SET failed (possibly related to argument '%s') - %v", p.name, err)
		}
		if p.name == "mode" {
			mode = pair[1]
		}
		named = append(named, p)
		changes = append(changes, apply)
	}
	for i, apply := range changes {
		if apply != nil {
			apply()
			logSetting(c, named[i].name, named[i].get(c.Host))
		}
	}
	if mode == nil {
		return c.OK()
	}
	return c.Change(backend.Change{Kind: backend.SetServerMode, Text: mode}, func(c *commands.Call, change *backend.Change, _ backend.Outcome) {
		logSetting(c, "mode", strings.ToLower(string(change.Text)))
		c.Out.OK()
	})
}

func logSetting(c *commands.Call, name, value string) {
	c.Host.Log.Info("a setting was changed", "name", name, "value", value, "client", c.Peer.Addr)
}
