// Package commands is the command table and the dispatcher. It knows no sockets, and no kinds of node.
//
// Each command is a row of the table, which declares its syntax, its locks and what it needs. From that the dispatcher checks
// it, asks the backend where it runs, and either forwards it or takes its locks and calls its handler. The rows and their
// handlers are in the packages under this one, a few families in each.
package commands

import (
	"cmp"
	"regexp"
	"strings"

	"limitd/replication/backend"
)

// Command is one row of the table. The row alone drives dispatch, arity, locking, permissions, COMMAND and the reference page.
type Command struct {
	// Name is in lower case. A subcommand's is its own word only.
	Name string
	// Syntax is the arguments: a lower-case word is a value, an upper-case one a keyword, [] is optional, <> groups,
	// | offers a choice, and ... repeats what came before. The keys and the arity follow from it.
	Syntax  string
	Summary string
	// Notes is Markdown for the reference page.
	Notes string
	// Arity counts the name too. A negative one is a minimum. A row gives it only where Syntax implies another.
	Arity int
	Locks Locks
	Flags Flags
	// Run is nil if a subcommand is required. It writes one reply or returns an error.
	Run         Handler
	Subcommands []*Command

	// The rest is for the few commands that need it.

	// FindKeys returns all keys if Keys does not give them. It returns nil for no more than those.
	FindKeys func(*Call) [][]byte
	// Variant returns the row for some arguments, which may be a changed copy.
	Variant func(row *Command, args [][]byte) *Command
	// RunApart runs the command key by key, if its keys are not in one place.
	RunApart Handler
	// ForOwner returns the arguments as a node needs them that has only the same settings as this one.
	ForOwner func(*Host, [][]byte) [][]byte
	// Effects adds what the command makes untrue, if it is forwarded.
	Effects func(*Call, *backend.Effects)

	// NewTable fills these in.
	Keys   KeyRange
	Parent *Command
	Family *Family
}

// Handler runs a command.
type Handler func(*Call) error

// KeyRange gives the positions of the keys. A negative Last counts from the end.
type KeyRange struct{ First, Last, Step int }

// keyRanges has the ways in which a syntax can start with keys.
var keyRanges = map[string]KeyRange{"key": {1, 1, 1}, "key ...": {1, -1, 1}, "key newkey": {1, 2, 1}, "<key value> ...": {1, -1, 2}}

// Locks says which shards a command needs. There is no default, because a wrong one can deadlock a transaction.
type Locks uint8

// The choices.
const (
	// NoLocks is for a command that needs no shard, and calls nothing that takes one. It may run while others are held.
	NoLocks Locks = iota + 1
	// KeyLocks is the shards of its keys. The dispatcher takes them, or for a limit call the backend.
	KeyLocks
	// AllLocks is all shards, which the dispatcher takes.
	AllLocks
	// OwnLocks is for a command that takes any shards itself, through Call.Locked. A transaction takes all for it.
	OwnLocks
	// Unlocked is for a command that must run with no shard held, since it waits or calls what takes shards. Transactions and
	// scripts refuse it.
	Unlocked
)

// Flags says what a command does and when it may run.
type Flags uint32

// The flags. COMMAND shows the first eight.
const (
	Writes Flags = 1 << iota
	Reads
	// Grows marks a command that full memory can refuse.
	Grows
	// AdminOnly needs the admin password, if there is one.
	AdminOnly
	NoScript
	WhileLoading
	// Fast marks a command that takes constant time, and is timed only as a sample.
	Fast
	BeforeAuth

	// Decides marks a limit call, whose handler ends in Call.Decide.
	Decides
	// NamesPolicy marks a command whose second argument is a policy.
	NamesPolicy
	// RunsScript marks a command whose keys follow their number.
	RunsScript
	// NotQueued runs at once in a transaction.
	NotQueued
	WhileSubscribed
	Publishes
	// Setting marks a command whose handler ends in Call.Change.
	Setting
	// Shared marks any other command that has to run where the data and the settings are.
	Shared
	// OfConnection marks a command on connections or their state. It is refused in a transaction that may run on another
	// node, in a session that many clients share.
	OfConnection
	// Secret keeps the arguments out of the slow log.
	Secret

	// routed is the flags of the commands that the backend places. The others run on the node that the client asks.
	routed = Reads | Writes | RunsScript | Publishes | Setting | Shared
)

// Has says whether the command has any of those flags.
func (c *Command) Has(flags Flags) bool { return c.Flags&flags != 0 }

// HasKeys says whether the command can name keys.
func (c *Command) HasKeys() bool { return c.Keys.First > 0 || c.Has(RunsScript) }

// FullName is the name that Redis reports, such as client|list.
func (c *Command) FullName() string {
	if c.Parent != nil {
		return c.Parent.Name + "|" + c.Name
	}
	return c.Name
}

// Title is the command as it is typed, such as CLIENT LIST.
func (c *Command) Title() string { return strings.ToUpper(strings.ReplaceAll(c.FullName(), "|", " ")) }

// Usage is the title with the syntax.
func (c *Command) Usage() string { return strings.TrimSpace(c.Title() + " " + c.Syntax) }

// Subcommand returns the one with that name, or nil.
func (c *Command) Subcommand(name []byte) *Command {
	for _, sub := range c.Subcommands {
		if Is(name, sub.Name) {
			return sub
		}
	}
	return nil
}

// Family is a group of commands, with a section in the reference page.
type Family struct {
	// Group is what COMMAND DOCS calls it, and Category what ACLs would.
	Group, Category string
	Title, Notes    string
	// Own says that Redis lacks these commands, so their errors are free to say more.
	Own      bool
	Commands []*Command
}

// Table finds commands by their names.
type Table struct {
	Families []*Family
	// All has no subcommands.
	All []*Command
	// byName is an open-addressed hash table. Look-ups ignore case without copying the name.
	byName [tableSize]*Command
}

const tableSize = 1024

// NewTable completes the rows of some families. It panics if a row does not declare its locks.
func NewTable(families ...*Family) *Table {
	t := &Table{Families: families}
	for _, f := range families {
		for _, c := range f.Commands {
			if c.Subcommands != nil {
				c.Subcommands = append(c.Subcommands, helpSubcommand())
			}
			c.complete(nil, f)
			i := nameHash([]byte(c.Name))
			for t.byName[i] != nil {
				i = (i + 1) % tableSize
			}
			t.byName[i] = c
			t.All = append(t.All, c)
		}
	}
	return t
}

func (c *Command) complete(parent *Command, family *Family) {
	c.Parent, c.Family = parent, family
	c.Arity = cmp.Or(c.Arity, c.impliedArity())
	if parent == nil {
		firstWord, _, _ := strings.Cut(c.Syntax, " ")
		c.Keys = cmp.Or(keyRanges[c.Syntax], keyRanges[firstWord])
	}
	if c.Run != nil && (c.Locks == 0 || c.Locks == KeyLocks && !c.HasKeys()) {
		panic(c.Title() + " does not declare its locks")
	}
	if c.Locks == Unlocked {
		c.Flags |= NoScript
	}
	for _, sub := range c.Subcommands {
		sub.complete(c, family)
	}
}

// omissible matches an innermost optional part of a syntax, all choices of a group but the first, and a repetition.
var omissible = regexp.MustCompile(`\[[^][]*]|\|[^][>]*>|\.\.\.`)

func (c *Command) impliedArity() int {
	required := c.Usage()
	if c.Run == nil {
		required += " subcommand"
	}
	for omissible.MatchString(required) {
		required = omissible.ReplaceAllString(required, "")
	}
	words := len(strings.Fields(required))
	if c.Subcommands != nil || strings.ContainsAny(c.Syntax, "[.") {
		return -words
	}
	return words
}

func nameHash(name []byte) int {
	const anyCase = 0x20
	first, middle, last := int(name[0]|anyCase), int(name[len(name)/2]|anyCase), int(name[len(name)-1]|anyCase)
	return (((first*31+middle)*31+last)*31 + len(name)) & (tableSize - 1)
}

// Lookup returns the command with that name, or nil.
func (t *Table) Lookup(name []byte) *Command {
	if len(name) == 0 {
		return nil
	}
	for i := nameHash(name); ; i = (i + 1) % tableSize {
		if c := t.byName[i]; c == nil || Is(name, c.Name) {
			return c
		}
	}
}

// Resolve finds the command or subcommand that args call, and checks their number.
func (t *Table) Resolve(args [][]byte) (*Command, error) {
	c := t.Lookup(args[0])
	if c == nil {
		return nil, unknownCommand(args)
	}
	if c.Subcommands != nil && len(args) > 1 {
		sub := c.Subcommand(args[1])
		if sub == nil {
			return nil, unknownSubcommand(c, args[1])
		}
		c = sub
	}
	if len(args) != c.Arity && (c.Arity > 0 || len(args) < -c.Arity) {
		return nil, WrongArity(c)
	}
	if c.Variant != nil {
		c = c.Variant(c, args)
	}
	return c, nil
}

func helpSubcommand() *Command {
	return &Command{Name: "help", Summary: "Lists the subcommands.", Locks: NoLocks, Flags: WhileLoading, Run: func(c *Call) error {
		siblings := c.Command.Parent.Subcommands
		c.Out.Array(2 * len(siblings))
		for _, sub := range siblings {
			c.Out.Status(sub.Usage())
			c.Out.Status("    " + sub.Summary)
		}
		return nil
	}}
}
