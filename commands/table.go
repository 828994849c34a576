// Package commands is the command table and what each command does. It knows no sockets.
package commands

import (
	"slices"
	"strings"
)

// command is one row of the table. The row alone drives dispatch, arity, locking,
// permissions, COMMAND and the reference page.
type command struct {
	// name is in lower case. A subcommand's is its own word only.
	name string
	// syntax is the arguments, in the notation that parseSyntax reads.
	syntax  string
	summary string
	// notes is Markdown for the reference page.
	notes string
	// arity counts the name too. A negative one is a minimum.
	arity int
	keys  keyRange
	flags flags
	// run is nil if a subcommand is required. It writes one reply or returns an error.
	run         func(*call) error
	subcommands []*command

	parent *command
	family *family
}

// keyRange gives the positions of the keys. A negative last counts from the end.
type keyRange struct{ first, last, step int }

var (
	firstKey = keyRange{1, 1, 1}
	allKeys  = keyRange{1, -1, 1}
)

// lastIn returns the position of the last key among that many arguments.
func (k keyRange) lastIn(args int) int {
	if k.last < 0 {
		return args + k.last
	}
	return k.last
}

type flags uint32

const (
	writes flags = 1 << iota
	reads
	// grows marks a command that full memory can refuse.
	grows
	// adminOnly needs the admin password, if there is one.
	adminOnly
	noScript
	whileLoading
	// fast marks a command that takes constant time, and is timed only as a sample.
	fast
	beforeAuth

	// The remaining flags are not shown to clients.

	// decides marks a limit command. Its Decider locks the keys, not the dispatcher.
	decides
	// releases marks RELEASE, which an edge decides as it does those.
	releases
	// namesPolicy marks a command whose second argument is a policy.
	namesPolicy
	locksAll
	// locksItself marks a command that takes its own locks, and roams one that may need any shard.
	locksItself
	roams
	// runsScript marks a command whose keys follow their number.
	runsScript
	// notQueued runs at once in a transaction. noMulti is refused in one, because it cannot run with shards locked.
	notQueued
	noMulti
	whileSubscribed
	publishes
	// setting marks a command that changes what a replica takes from its primary, and what all nodes of a cluster share.
	setting
	// splits marks a command that a cluster may run key by key.
	splits
	// ofConnection marks a command on connections or their state. A cluster refuses it in a transaction, which may run on
	// another node, in a session that many clients share.
	ofConnection
	// secret keeps the arguments out of the slow log.
	secret
)

// family is a group of commands, with a section in the reference page.
type family struct {
	// group is what COMMAND DOCS calls it, and category what ACLs would.
	group, category string
	title, notes    string
	// own says that Redis lacks these commands, so their errors are free to say more.
	own      bool
	commands []*command
}

// commandTable is filled by init, because COMMAND refers back to it.
var commandTable struct {
	families []*family
	all      []*command
	// byName is an open-addressed hash table. Look-ups ignore case without copying the name.
	byName [1024]*command
}

func init() {
	t := &commandTable
	t.families = []*family{
		&limitFamily, &policyFamily, &keyFamily, &stringFamily, &hashFamily, &sortedSetFamily, &listFamily, &transactionFamily,
		&scriptFamily, &pubSubFamily, &connectionFamily, &serverFamily, &snapshotFamily, &replicationFamily, &clusterFamily,
	}
	for _, f := range t.families {
		for _, c := range f.commands {
			c.family = f
			if c.subcommands != nil {
				c.subcommands = append(c.subcommands, helpSubcommand())
			}
			for _, sub := range c.subcommands {
				sub.parent, sub.family = c, f
			}
			i := nameHash([]byte(c.name))
			for t.byName[i] != nil {
				i = (i + 1) % len(t.byName)
			}
			t.byName[i], t.all = c, append(t.all, c)
		}
	}
}

func nameHash(name []byte) int {
	const anyCase = 0x20
	first, middle, last := int(name[0]|anyCase), int(name[len(name)/2]|anyCase), int(name[len(name)-1]|anyCase)
	return (((first*31+middle)*31+last)*31 + len(name)) & (len(commandTable.byName) - 1)
}

// lookup returns the command with that name, or nil.
func lookup(name []byte) *command {
	if len(name) == 0 {
		return nil
	}
	for i := nameHash(name); ; i = (i + 1) % len(commandTable.byName) {
		if c := commandTable.byName[i]; c == nil || is(name, c.name) {
			return c
		}
	}
}

func (c *command) subcommand(name []byte) *command {
	if i := slices.IndexFunc(c.subcommands, func(sub *command) bool { return is(name, sub.name) }); i >= 0 {
		return c.subcommands[i]
	}
	return nil
}

// resolve finds the command or subcommand that args call, and checks their number.
func resolve(args [][]byte) (*command, error) {
	c := lookup(args[0])
	if c == nil {
		return nil, unknownCommand(args)
	}
	if c.subcommands != nil && len(args) > 1 {
		sub := c.subcommand(args[1])
		if sub == nil {
			return nil, unknownSubcommand(c, args[1])
		}
		c = sub
	}
	if len(args) != c.arity && (c.arity > 0 || len(args) < -c.arity) {
		return nil, wrongArity(c)
	}
	return c, nil
}

// fullName is the name that Redis reports, such as client|list.
func (c *command) fullName() string {
	if c.parent != nil {
		return c.parent.name + "|" + c.name
	}
	return c.name
}

// title is the command as it is typed, such as CLIENT LIST.
func (c *command) title() string { return strings.ToUpper(strings.ReplaceAll(c.fullName(), "|", " ")) }

func (c *command) usage() string { return strings.TrimSpace(c.title() + " " + c.syntax) }

func helpSubcommand() *command {
	return &command{name: "help", summary: "Lists the subcommands.", arity: 2, flags: whileLoading, run: func(c *call) error {
		siblings := c.command.parent.subcommands
		c.out.Array(2 * len(siblings))
		for _, sub := range siblings {
			c.out.Status(sub.usage())
			c.out.Status("    " + sub.summary)
		}
		return nil
	}}
}
