package limiter

import (
	"fmt"
	"slices"
	"strings"
)

// command is how a call spells a limit: a name, a key, the maximum, one more value, and options.
type command struct {
	name string
	// maxName and valueName are what the manual and the errors call the two values.
	maxName, valueName string
	example            string
	// options are those that it has beyond the common ones.
	options        []string
	summary, notes string
}

// policyCommand has the name of a policy in place of the two values.
var policyCommand = &command{name: "limit", example: "api"}

// spelled lists the algorithms that a command's name selects. Of several with one command, that is the first.
var spelled = func() (list []*description) {
	for _, a := range algorithms {
		d := a.describe()
		if !slices.ContainsFunc(list, func(earlier *description) bool { return earlier.command == d.command }) {
			list = append(list, d)
		}
	}
	return list
}()

func (c *command) word() string { return strings.ToUpper(c.name) }

// timed provides parse, text and span for an algorithm whose command's value is a duration.
type timed struct{ description }

func (t *timed) parse(l Limit, value []byte) (_ Limit, err error) {
	l.Period, err = ParseDuration(t.command.valueName, value)
	return l, err
}

func (*timed) text(l Limit) string { return durationText(l.Period) }

func (*timed) span(l Limit) Micros { return l.Period }

func (c *command) missingArguments(keyed bool) error {
	needs, example := c.maxName+" "+c.valueName, c.example
	if c == policyCommand {
		needs = "policy"
	}
	if keyed {
		needs = "key " + needs
		example = "user:42 " + example
	}
	return fmt.Errorf("%s needs %s, such as %[1]s %[3]s", c.word(), needs, example)
}

func unknownCommand(name []byte) error {
	var words []string
	for _, d := range spelled {
		words = append(words, d.command.word())
	}
	last := len(words) - 1
	return fmt.Errorf("%s is not a limit; use %s or %s", Quote(name), strings.Join(words[:last], ", "), words[last])
}

// The syntax of the options that limit commands share.
const (
	CommonOptions = " [COST n] [ID id] [PEEK|FORCE|REFUND|CLEAR] [AND limit-command ...]"
	leaseOptions  = " [ID id] [COST n] [PEEK|FORCE|CLEAR] [AND limit-command ...]"
)

// Command describes a command that spells a limit, for the command table and the manual. Each takes a key and two values.
type Command struct{ Name, Syntax, Summary, Notes string }

// Commands returns the commands of all algorithms.
func Commands() (list []Command) {
	for _, d := range spelled {
		c := d.command
		syntax := "key " + c.maxName + " " + c.valueName
		for _, option := range c.options {
			syntax += " [" + option + "]"
		}
		if d.holdsLeases {
			syntax += leaseOptions
		} else {
			syntax += CommonOptions
		}
		list = append(list, Command{c.name, syntax, c.summary, c.notes})
	}
	return list
}
