package commands

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"limitd/engine"
	"limitd/engine/policy"
	"limitd/internal/bytesize"
	"limitd/internal/glob"
	"limitd/internal/resp"
)

var configCommand = command{
	name: "config", arity: -2, summary: "Reads and changes settings.",
	subcommands: []*command{
		{name: "get", syntax: "pattern ...", arity: -3, flags: noScript | whileLoading, run: configGet,
			summary: "Gives the settings that match."},
		{name: "set", syntax: "<parameter value> ...", arity: -4, flags: adminOnly | noScript | noMulti, run: configSet,
			summary: "Changes settings, all or none.", notes: "[Running limitd](running.md#changing-settings) lists them."},
	},
}

// parameter is a setting that CONFIG knows.
type parameter struct {
	name string
	get  func(*Host) string
	// parse checks a value and returns what applies it. It is nil if the setting is fixed.
	parse func(h *Host, value string) (apply func(), err error)
}

// redisPolicyNames are the values of Redis's maxmemory-policy that mean the same.
var redisPolicyNames = []string{engine.Refuse: "noeviction", engine.Evict: "volatile-ttl"}

var parameters = []parameter{
	{"mode", func(h *Host) string { return h.Store.Policies().ServerMode().String() }, func(h *Host, value string) (func(), error) {
		mode, err := policy.ParseMode(value)
		return func() { h.Store.Policies().SetServerMode(mode) }, err
	}},
	{"maxmemory", func(h *Host) string { return fmt.Sprint(h.Store.MaxMemory()) }, func(h *Host, value string) (func(), error) {
		bytes, err := ParseMaxMemory(value)
		return func() { h.Store.SetMaxMemory(bytes) }, err
	}},
	{"when-full", func(h *Host) string { return h.Store.WhenFull().String() }, func(h *Host, value string) (func(), error) {
		var choice engine.WhenFull
		err := choice.Set(value)
		return func() { h.Store.SetWhenFull(choice) }, err
	}},
	{"maxmemory-policy", func(h *Host) string { return redisPolicyNames[h.Store.WhenFull()] }, func(h *Host, value string) (func(), error) {
		choice := slices.Index(redisPolicyNames, strings.ToLower(value))
		if choice < 0 {
			return nil, errors.New("argument(s) must be one of the following: " + strings.Join(redisPolicyNames, ", "))
		}
		return func() { h.Store.SetWhenFull(engine.WhenFull(choice)) }, nil
	}},
	integer("maxclients", func(h *Host) (*atomic.Int64, int64, int64) { return &h.clients.max, 1, int64(h.ClientCeiling) }),
	integer("slowlog-log-slower-than", func(h *Host) (*atomic.Int64, int64, int64) { return &h.slowLog.threshold, -1, math.MaxInt64 }),
	integer("slowlog-max-len", func(h *Host) (*atomic.Int64, int64, int64) { return &h.slowLog.maxLength, 0, maxSlowLogLength }),
	{name: "port", get: func(h *Host) string { return strconv.Itoa(h.Port) }},
	fixed("databases", strconv.Itoa(engine.Databases)),
	fixed("proto-max-bulk-len", strconv.Itoa(resp.Authenticated.Bytes)),
	fixed("timeout", "0"),
	fixed("save", ""),
	fixed("appendonly", "no"),
	{name: "cluster-enabled", get: func(h *Host) string { return []string{"no", "yes"}[oneIf(h.Cluster != nil)] }},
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
	return parameter{name: name, get: func(*Host) string { return value }}
}

func integer(name string, setting func(*Host) (value *atomic.Int64, low, high int64)) parameter {
	get := func(h *Host) string {
		value, _, _ := setting(h)
		return fmt.Sprint(value.Load())
	}
	return parameter{name, get, func(h *Host, text string) (func(), error) {
		value, low, high := setting(h)
		n, err := parseInt([]byte(text))
		if err != nil {
			return nil, errors.New("argument couldn't be parsed into an integer")
		}
		if n < low || n > high {
			return nil, fmt.Errorf("argument must be between %d and %d inclusive", low, high)
		}
		return func() { value.Store(n) }, nil
	}}
}

func configGet(c *call) error {
	var patterns []string
	for _, arg := range c.args[2:] {
		patterns = append(patterns, strings.ToLower(string(arg)))
	}
	var matching []*parameter
	for i := range parameters {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return glob.Match(pattern, parameters[i].name) }) {
			matching = append(matching, &parameters[i])
		}
	}
	c.out.Map(len(matching))
	for _, p := range matching {
		c.out.StringField(p.name, p.get(c.host))
	}
	return nil
}

func configSet(c *call) error {
	if len(c.args)%2 != 0 {
		return errSyntax
	}
	var changed []*parameter
	var changes []func()
	for pair := range slices.Chunk(c.args[2:], 2) {
		i := slices.IndexFunc(parameters, func(p parameter) bool { return is(pair[0], p.name) })
		if i < 0 {
			return errorf("ERR Unknown option or number of arguments for CONFIG SET - '%s'", echo(pair[0], maxEcho))
		}
		p, apply, err := &parameters[i], func() {}, error(nil)
		switch value := string(pair[1]); {
		case slices.Contains(changed, p):
			err = errors.New("duplicate parameter")
		case (p.name == "when-full" || p.name == "maxmemory-policy") && c.host.Edge != nil:
			err = errors.New("an edge always drops what it can ask for again; set this on the upstream")
		case p.name != "mode" && c.servesEdge:
			err = errors.New("it is this node's and the mode is all nodes', so set each by itself")
		case p.name == "mode" && c.host.isReplica():
			return errReadOnly
		case p.name == "mode" && c.host.Cluster != nil && len(c.args) > 4:
			err = errors.New("the mode is the whole cluster's and the others are this node's, so set it by itself")
		case p.parse != nil:
			apply, err = p.parse(c.host, value)
		case value != p.get(c.host):
			err = errors.New("can't set immutable config")
		}
		if err != nil {
			return errorf("ERR CONFIG SET failed (possibly related to argument '%s') - %v", p.name, err)
		}
		changed, changes = append(changed, p), append(changes, apply)
	}
	for i, p := range changed {
		changes[i]()
		c.host.Log.Info("a setting was changed", "name", p.name, "value", p.get(c.host), "client", c.peer.Addr)
	}
	if slices.ContainsFunc(changed, func(p *parameter) bool { return p.name == "mode" }) {
		return c.okOnDisk(nil)
	}
	return c.okUnless(nil)
}
