package commands

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"limitd/internal/glob"
	"limitd/internal/resp"
)

var commandCommand = command{
	name: "command", arity: -1, flags: whileLoading, run: commandInfo, summary: "Describes all commands.",
	subcommands: []*command{
		{name: "count", arity: 2, flags: whileLoading, run: commandCount, summary: "Counts the commands."},
		{name: "info", syntax: "[command-name ...]", arity: -2, flags: whileLoading, run: commandInfo,
			summary: "Gives the arity, flags and key positions of commands."},
		{name: "docs", syntax: "[command-name ...]", arity: -2, flags: whileLoading, run: commandDocs,
			summary: "Gives the summary and syntax of commands."},
		{name: "list", syntax: "[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]", arity: -2, flags: whileLoading, run: commandList,
			summary: "Lists the commands' names."},
		{name: "getkeys", syntax: "command [argument ...]", arity: -3, flags: whileLoading, run: commandGetKeys,
			summary: "Picks the keys out of a call, also of a chain."},
	},
}

// flagNames are Redis's, in the order of the flags.
var flagNames = []string{"write", "readonly", "denyoom", "admin", "noscript", "loading", "fast", "no_auth"}

func (c *command) hasKeys() bool { return c.keys.first > 0 || c.flags&runsScript != 0 }

func (c *command) appendFlags(words []string) []string {
	for i, name := range flagNames {
		if c.flags&(1<<i) != 0 {
			words = append(words, name)
		}
	}
	if c.flags&runsScript != 0 {
		words = append(words, "movablekeys")
	}
	return words
}

func (c *command) appendCategories(names []string) []string {
	for _, category := range []struct {
		name    string
		applies bool
	}{
		{"@" + c.family.category, c.family.category != ""}, {"@read", c.flags&reads != 0}, {"@write", c.flags&writes != 0},
		{"@admin", c.flags&adminOnly != 0}, {"@fast", c.flags&fast != 0}, {"@slow", c.flags&fast == 0},
	} {
		if category.applies {
			names = append(names, category.name)
		}
	}
	return names
}

// namedCommands returns the commands that the call names, with nil for an unknown one, or all
// if it names none.
func (c *call) namedCommands() (named []*command) {
	if len(c.args) <= 2 {
		return slices.Clone(commandTable.all)
	}
	for _, arg := range c.args[2:] {
		name, subName, isSub := bytes.Cut(arg, []byte("|"))
		found := lookup(name)
		if found != nil && isSub {
			found = found.subcommand(subName)
		}
		named = append(named, found)
	}
	return named
}

func commandCount(c *call) error {
	c.out.Int(int64(len(commandTable.all)))
	return nil
}

func commandInfo(c *call) error {
	writeInfo(c.out, c.namedCommands())
	return nil
}

func writeInfo(out *resp.Writer, commands []*command) {
	var words [9]string
	out.Array(len(commands))
	for _, c := range commands {
		if c == nil {
			out.Null()
			continue
		}
		out.Array(10)
		out.String(c.fullName())
		out.Int(int64(c.arity))
		writeWords(out, c.appendFlags(words[:0])...)
		out.Int(int64(c.keys.first))
		out.Int(int64(c.keys.last))
		out.Int(int64(c.keys.step))
		writeWords(out, c.appendCategories(words[:0])...)
		writeWords(out) // tips
		writeKeySpecs(out, c)
		writeInfo(out, c.subcommands)
	}
}

func writeKeySpecs(out *resp.Writer, c *command) {
	out.Set(int(oneIf(c.hasKeys())))
	if !c.hasKeys() {
		return
	}
	access, last := []string{"RO", "access"}, c.keys.last
	if c.flags&reads == 0 {
		access = []string{"RW", "access", "update"}
	}
	if last > 0 {
		last -= c.keys.first
	}
	method := func(name, kind string, fields int) {
		out.String(name)
		out.Map(2)
		out.StringField("type", kind)
		out.String("spec")
		out.Map(fields)
	}
	out.Map(3)
	out.String("flags")
	writeWords(out, access...)
	method("begin_search", "index", 1)
	if c.flags&runsScript != 0 {
		out.IntField("index", 2)
		method("find_keys", "keynum", 3)
		out.IntField("keynumidx", 0)
		out.IntField("firstkey", 1)
		out.IntField("keystep", 1)
		return
	}
	out.IntField("index", int64(c.keys.first))
	method("find_keys", "range", 3)
	out.IntField("lastkey", int64(last))
	out.IntField("keystep", int64(c.keys.step))
	out.IntField("limit", 0)
}

func commandDocs(c *call) error {
	writeDocs(c.out, slices.DeleteFunc(c.namedCommands(), func(c *command) bool { return c == nil }))
	return nil
}

func writeDocs(out *resp.Writer, commands []*command) {
	out.Map(len(commands))
	for _, c := range commands {
		out.String(c.fullName())
		out.Map(2 + int(oneIf(c.syntax != "")+oneIf(c.subcommands != nil)))
		out.StringField("summary", c.summary)
		out.StringField("group", c.family.group)
		if c.syntax != "" {
			out.String("arguments")
			writeArguments(out, parseSyntax(c.syntax))
		}
		if c.subcommands != nil {
			out.String("subcommands")
			writeDocs(out, c.subcommands)
		}
	}
}

func commandList(c *call) error {
	passes := func(*command) bool { return true }
	if filter := c.args[2:]; len(filter) > 0 {
		if len(filter) != 3 || !is(filter[0], "filterby") {
			return errSyntax
		}
		switch value := strings.ToLower(string(filter[2])); {
		case is(filter[1], "module"):
			passes = func(*command) bool { return false }
		case is(filter[1], "aclcat"):
			passes = func(c *command) bool { return slices.Contains(c.appendCategories(nil), "@"+value) }
		case is(filter[1], "pattern"):
			passes = func(c *command) bool { return glob.Match(value, c.fullName()) }
		default:
			return errSyntax
		}
	}
	var names []string
	for _, top := range commandTable.all {
		for _, cmd := range append([]*command{top}, top.subcommands...) {
			if passes(cmd) {
				names = append(names, cmd.fullName())
			}
		}
	}
	c.out.Strings(names...)
	return nil
}

func commandGetKeys(c *call) error {
	args := c.args[2:]
	cmd, err := resolve(args)
	if _, unknown := errors.AsType[*unsupportedError](err); unknown {
		return replyError("ERR Invalid command specified")
	}
	if !lookup(args[0]).hasKeys() {
		return replyError("ERR The command has no key arguments")
	}
	if err != nil {
		return replyError("ERR Invalid number of arguments specified for command")
	}
	self := c.pending
	c.pending = &pending{args: args, command: cmd}
	keys := c.keyNames()
	c.pending = self
	c.out.Array(len(keys))
	for _, key := range keys {
		c.out.Bulk(key)
	}
	return nil
}
