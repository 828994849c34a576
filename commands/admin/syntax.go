package admin

import (
	"regexp"
	"strings"

	"limitd/commands"
	"limitd/internal/resp"
)

// argument is a node of a command's syntax, as COMMAND DOCS describes it. redis-cli makes its
// hints and help from these.
type argument struct {
	name, kind, token string
	flags             []string
	children          []argument
}

var syntaxWord = regexp.MustCompile(`[\[\]<>|]|[^\[\]<>| ]+`)

// parseSyntax reads the notation of Command.Syntax.
func parseSyntax(syntax string) []argument {
	sequence, _ := parseSequence(syntaxWord.FindAllString(syntax, -1))
	return sequence
}

func parseSequence(words []string) (sequence []argument, rest []string) {
	for len(words) > 0 && !strings.Contains("]>|", words[0]) {
		word, last := words[0], len(sequence)-1
		words = words[1:]
		switch {
		case word == "...":
			sequence[last].flags = append(sequence[last].flags, "multiple")
		case word == "[" || word == "<":
			var group argument
			group, words = parseChoice(words)
			if word == "[" {
				group.flags = append([]string{"optional"}, group.flags...)
			}
			sequence = append(sequence, group)
		case word == strings.ToUpper(word):
			sequence = append(sequence, argument{name: strings.ToLower(word), kind: "pure-token", token: word})
		case last >= 0 && sequence[last].kind == "pure-token" && sequence[last].flags == nil:
			sequence[last].name, sequence[last].kind = word, "string"
		case strings.HasSuffix(word, "key"):
			sequence = append(sequence, argument{name: word, kind: "key"})
		default:
			sequence = append(sequence, argument{name: word, kind: "string"})
		}
	}
	return sequence, words
}

// parseChoice reads up to and including the bracket that closes a group.
func parseChoice(words []string) (choice argument, rest []string) {
	var choices []argument
	for more := true; more; more, words = words[0] == "|", words[1:] {
		var sequence []argument
		sequence, words = parseSequence(words)
		choices = append(choices, combine("block", sequence))
	}
	return combine("oneof", choices), words
}

func combine(kind string, parts []argument) argument {
	if len(parts) == 1 {
		return parts[0]
	}
	return argument{name: parts[0].name + "-" + kind, kind: kind, children: parts}
}

// describeArguments keeps to the types that redis-cli insists on: bulk strings for texts, and
// simple strings for flags.
func describeArguments(arguments []argument) (described []any) {
	for _, a := range arguments {
		fields := commands.Map{"name", a.name, "type", a.kind}
		if a.kind == "key" {
			fields = append(fields, "key_spec_index", int64(0))
		}
		if a.token != "" {
			fields = append(fields, "token", a.token)
		}
		if a.flags != nil {
			fields = append(fields, "flags", func(out *resp.Writer) { writeWords(out, a.flags...) })
		}
		if a.children != nil {
			fields = append(fields, "arguments", describeArguments(a.children))
		}
		described = append(described, fields)
	}
	return described
}

func writeWords(out *resp.Writer, words ...string) {
	out.Set(len(words))
	for _, word := range words {
		out.Status(word)
	}
}
