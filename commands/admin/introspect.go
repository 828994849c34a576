package admin

import (
	"bytes"
	"slices"
	"strings"

	"limitd/commands"
	"limitd/internal/glob"
	"limitd/internal/resp"
)

var commandCommand = commands.Command{
	Name: "command", Locks: commands.NoLocks, Flags: commands.WhileLoading, Run: commandInfo, Summary: "Describes all commands.",
	Subcommands: []*commands.Command{
		lockFree("count", "", commands.WhileLoading, commandCount, "Counts the commands."),
		lockFree("info", "[command-name ...]", commands.WhileLoading, commandInfo, "Gives the arity, flags and key positions of commands."),
		lockFree("docs", "[command-name ...]", commands.WhileLoading, commandDocs, "Gives the summary and syntax of commands."),
		lockFree("list", "[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]", commands.WhileLoading, commandList, "Lists the commands' names."),
		lockFree("getkeys", "command [argument ...]", commands.WhileLoading, commandGetKeys, "Picks the keys out of a call, also of a chain."),
	},
}

// flagNames are Redis's, in the order of the flags.
var flagNames = []string{"write", "readonly", "denyoom", "admin", "noscript", "loading", "fast", "no_auth"}

func appendFlags(c *commands.Command, words []string) []string {
	for i, name := range flagNames {
		if c.Has(1 << i) {
			words = append(words, name)
		}
	}
	if c.Has(commands.RunsScript) {
		words = append(words, "movablekeys")
	}
	return words
}

func appendCategories(c *commands.Command, names []string) []string {
	for _, category := range []struct {
		name    string
		applies bool
	}{
		{"@" + c.Family.Category, c.Family.Category != ""}, {"@read", c.Has(commands.Reads)}, {"@write", c.Has(commands.Writes)},
		{"@admin", c.Has(commands.AdminOnly)}, {"@fast", c.Has(commands.Fast)}, {"@slow", !c.Has(commands.Fast)},
	} {
		if category.applies {
			names = append(names, category.name)
		}
	}
	return names
}

// namedCommands returns the commands that the call names, with nil for an unknown one, or all
// if it names none.
func namedCommands(c *commands.Call) (named []*commands.Command) {
	if len(c.Args) <= 2 {
		return slices.Clone(c.Host.Table.All)
	}
	for _, arg := range c.Args[2:] {
		name, subName, isSub := bytes.Cut(arg, []byte("|"))
		found := c.Host.Table.Lookup(name)
		if found != nil && isSub {
			found = found.Subcommand(subName)
		}
		named = append(named, found)
	}
	return named
}

func commandCount(c *commands.Call) error {
	return c.Int(len(c.Host.Table.All))
}

// describeEach minds the memory, since a short call can name a command many times.
func describeEach(c *commands.Call, rows []*commands.Command, write func(*resp.Writer, *commands.Command)) error {
	for _, row := range rows {
		write(c.Out, row)
		if err := c.AdmitReply(0); err != nil {
			return err
		}
	}
	return nil
}

func commandInfo(c *commands.Call) error {
	rows := namedCommands(c)
	c.Out.Array(len(rows))
	return describeEach(c, rows, writeInfo)
}

func writeInfo(out *resp.Writer, c *commands.Command) {
	if c == nil {
		out.Null()
		return
	}
	var words [9]string
	out.Array(10)
	out.String(c.FullName())
	out.Int(int64(c.Arity))
	writeWords(out, appendFlags(c, words[:0])...)
	out.Int(int64(c.Keys.First))
	out.Int(int64(c.Keys.Last))
	out.Int(int64(c.Keys.Step))
	writeWords(out, appendCategories(c, words[:0])...)
	writeWords(out) // tips
	writeKeySpecs(out, c)
	out.Array(len(c.Subcommands))
	for _, sub := range c.Subcommands {
		writeInfo(out, sub)
	}
}

func writeKeySpecs(out *resp.Writer, c *commands.Command) {
	out.Set(int(commands.OneIf(c.HasKeys())))
	if !c.HasKeys() {
		return
	}
	access, last := []string{"RO", "access"}, c.Keys.Last
	if !c.Has(commands.Reads) {
		access = []string{"RW", "access", "update"}
	}
	if last > 0 {
		last -= c.Keys.First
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
	if c.Has(commands.RunsScript) {
		out.IntField("index", 2)
		method("find_keys", "keynum", 3)
		out.IntField("keynumidx", 0)
		out.IntField("firstkey", 1)
		out.IntField("keystep", 1)
		return
	}
	out.IntField("index", int64(c.Keys.First))
	method("find_keys", "range", 3)
	out.IntField("lastkey", int64(last))
	out.IntField("keystep", int64(c.Keys.Step))
	out.IntField("limit", 0)
}

func commandDocs(c *commands.Call) error {
	rows := slices.DeleteFunc(namedCommands(c), func(row *commands.Command) bool { return row == nil })
	c.Out.Map(len(rows))
	return describeEach(c, rows, func(out *resp.Writer, row *commands.Command) {
		out.String(row.FullName())
		commands.WriteValue(out, docsOf(row))
	})
}

func docsOf(c *commands.Command) commands.Map {
	docs := commands.Map{"summary", c.Summary, "group", c.Family.Group}
	if c.Syntax != "" {
		docs = append(docs, "arguments", describeArguments(parseSyntax(c.Syntax)))
	}
	var subcommands commands.Map
	for _, sub := range c.Subcommands {
		subcommands = append(subcommands, sub.FullName(), docsOf(sub))
	}
	if subcommands != nil {
		docs = append(docs, "subcommands", subcommands)
	}
	return docs
}

func commandList(c *commands.Call) error {
	passes := func(*commands.Command) bool { return true }
	if filter := c.Args[2:]; len(filter) > 0 {
		if len(filter) != 3 || !commands.Is(filter[0], "filterby") {
			return commands.ErrSyntax
		}
		switch value := strings.ToLower(string(filter[2])); {
		case commands.Is(filter[1], "module"):
			passes = func(*commands.Command) bool { return false }
		case commands.Is(filter[1], "aclcat"):
			passes = func(c *commands.Command) bool { return slices.Contains(appendCategories(c, nil), "@"+value) }
		case commands.Is(filter[1], "pattern"):
			passes = func(c *commands.Command) bool { return glob.Match(value, c.FullName()) }
		default:
			return commands.ErrSyntax
		}
	}
	var names []string
	for _, top := range c.Host.Table.All {
		for _, cmd := range append([]*commands.Command{top}, top.Subcommands...) {
			if passes(cmd) {
				names = append(names, cmd.FullName())
			}
		}
	}
	return c.Reply(names)
}

func commandGetKeys(c *commands.Call) error {
	args := c.Args[2:]
	named, err := commands.NewInvocation(c.Host.Table, args)
	if commands.IsUnsupported(err) {
		return commands.Error("ERR Invalid command specified")
	}
	if !c.Host.Table.Lookup(args[0]).HasKeys() {
		return commands.Error("ERR The command has no key arguments")
	}
	if err != nil {
		return commands.Error("ERR Invalid number of arguments specified for command")
	}
	keys := (&commands.Call{Invocation: named}).AppendKeys(nil)
	c.Out.Array(len(keys))
	for _, key := range keys {
		c.Out.Bulk(key.Name)
	}
	return nil
}
