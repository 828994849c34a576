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
	name, kind, token  string
	optional, multiple bool
	children           []argument
}

var syntaxWord = regexp.MustCompile(`[\[\]<>|]|[^\[\]<>| ]+`)

// parseSyntax reads the notation of the table: a lower-case word is a value, an upper-case one
// a keyword, [] is optional, <> groups, | offers a choice, and ... repeats what came before.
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
			sequence[last].multiple = true
		case word == "[" || word == "<":
			var group argument
			group, words = parseChoice(words)
			group.optional = word == "["
			sequence = append(sequence, group)
		case word == strings.ToUpper(word):
			sequence = append(sequence, argument{name: strings.ToLower(word), kind: "pure-token", token: word})
		case last >= 0 && sequence[last].kind == "pure-token" && !sequence[last].optional:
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

// writeArguments keeps to the types that redis-cli insists on: bulk strings for texts, and
// simple strings for flags.
func writeArguments(out *resp.Writer, arguments []argument) {
	out.Array(len(arguments))
	for _, a := range arguments {
		var flags []string
		if a.optional {
			flags = append(flags, "optional")
		}
		if a.multiple {
			flags = append(flags, "multiple")
		}
		out.Map(2 + int(commands.OneIf(a.kind == "key")+commands.OneIf(a.token != "")+commands.OneIf(flags != nil)+commands.OneIf(a.children != nil)))
		out.StringField("name", a.name)
		out.StringField("type", a.kind)
		if a.kind == "key" {
			out.IntField("key_spec_index", 0)
		}
		if a.token != "" {
			out.StringField("token", a.token)
		}
		if flags != nil {
			out.String("flags")
			writeWords(out, flags...)
		}
		if a.children != nil {
			out.String("arguments")
			writeArguments(out, a.children)
		}
	}
}

func writeWords(out *resp.Writer, words ...string) {
	out.Set(len(words))
	for _, word := range words {
		out.Status(word)
	}
}
