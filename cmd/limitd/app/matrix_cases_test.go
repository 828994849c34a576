package app_test

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"limitd/commands"
	"limitd/commands/all"
)

// samples has a value for each lower-case word in the commands' syntax. One under "COMMAND word" is for that command alone.
// A new word fails the matrix until it has a sample. KEY stands for a key that the case has to itself.
var samples = map[string]string{
	"key": "KEY", "newkey": "KEY", "capacity": "5", "rate": "5/m", "limit": "5", "window": "1m", "WINDOW window": "month", "ttl": "1m",
	"n": "2", "id": "7", "zone": "Asia/Tokyo", "date": "2027-01-31", "limit-command": "WINDOW KEY 9 1h", "policy": "api",
	"max_burst": "4", "count": "2", "period": "60", "quantity": "2",
	"POLICY SET name": "api", "POLICY SET limit": "SLIDE 3 1m", "POLICY SET other": "pro", "POLICY MODE name": "api", "POLICY GET name": "api",
	"POLICY DEL name": "api", "cursor": "0", "pattern": "*", "type": "string", "seconds": "100", "milliseconds": "100000",
	"unix-time-seconds": "4000000000", "unix-time-milliseconds": "4000000000000", "value": "1", "digest": "0123456789abcdef",
	"increment": "2", "decrement": "2", "integer": "2", "float": "1.5", "lower": "0", "upper": "9", "field": "a", "score": "3", "member": "a",
	"min": "0", "max": "9", "start": "0", "stop": "-1", "offset": "0", "element": "a", "index": "1",
	"script": script, "sha1": fmt.Sprintf("%x", sha1.Sum([]byte(script))), "numkeys": "NUMKEYS", "argument": "x",
	"channel": "news", "message": "hello", "protover": "3", "username": "default", "password": "x", "clientname": "app", "name": "app",
	"libname": "lib", "libver": "1", "CLIENT LIST type": "normal", "CLIENT KILL type": "pubsub", "CLIENT KILL id": "999999",
	"ip:port": "192.0.2.1:1", "CLIENT KILL username": "admin", "yes/no": "yes", "CLIENT KILL seconds": "999999",
	"section": "limits", "CONFIG GET pattern": "mode", "parameter": "mode", "CONFIG SET value": "shadow", "command-name": "get",
	"category": "limit", "command": "TTL", "host": "nowhere", "port": "6379", "numreplicas": "1", "timeout": "1", "node-id": "unknown",
}

// script has no spaces, since samples are split at those.
const script = "return{#ARGV,KEYS[1]and(redis.call('GET',KEYS[#KEYS]))}"

// fixtures gives the keys of a case their values, by the command's group.
var fixtures = map[string]string{
	"limit": "SLIDE KEY 5 1h", "generic": "SET KEY 1 EX 50", "string": "SET KEY 1", "scripting": "SET KEY 1", "server": "SET KEY 1",
	"hash": "HSET KEY a 1 b 2", "sorted-set": "ZADD KEY 1 a 2 b", "list": "RPUSH KEY a b a",
}

// A testCase is one call of a command.
type testCase struct {
	command *commands.Command
	// words has a placeholder for each key.
	words []string
	// spread says that the keys are on different nodes of a cluster. Otherwise they share a slot.
	spread bool
}

func (c testCase) String() string {
	if c.spread {
		return strings.Join(c.words, " ") + " (spread)"
	}
	return strings.Join(c.words, " ")
}

// allCases has each command of the table with none of its options, and with each of them.
func allCases(t *testing.T) (cases []testCase) {
	for _, top := range all.Table.All {
		for _, command := range append([]*commands.Command{top}, top.Subcommands...) {
			if command.Run == nil {
				continue
			}
			for _, words := range spellings(t, command) {
				cases = append(cases, testCase{command: command, words: words})
				if keys := strings.Count(strings.Join(words, " "), "KEY "); keys > 1 || keys == 1 && words[len(words)-1] == "KEY" {
					cases = append(cases, testCase{command: command, words: words, spread: true})
				}
			}
		}
	}
	return cases
}

func spellings(t *testing.T, command *commands.Command) (all [][]string) {
	tokens := regexp.MustCompile(`[\[\]<>|]|[^\[\]<>| ]+`).FindAllString(command.Syntax, -1)
	forms, _ := expandSequence(tokens)
	for _, form := range forms {
		words := strings.Fields(command.Title())
		for _, word := range form {
			sample := cmp.Or(samples[command.Title()+" "+word], samples[word])
			if word == strings.ToUpper(word) {
				sample = word
			} else if sample == "" {
				t.Fatalf("%s needs a sample for %q", command.Title(), word)
			}
			words = append(words, strings.Fields(sample)...)
		}
		if i := slices.Index(words, "NUMKEYS"); i >= 0 {
			words[i] = fmt.Sprint(strings.Count(strings.Join(words[i+1:], " "), "KEY"))
		}
		all = append(all, words)
		// An id changes what each other option does.
		if strings.Contains(command.Syntax, "[ID id]") && command.Has(commands.Decides) && !slices.Contains(words, "ID") {
			at := slices.Index(append(slices.Clone(words), "AND"), "AND")
			all = append(all, slices.Insert(slices.Clone(words), at, "ID", samples["id"]))
		}
	}
	return all
}

// expandSequence returns the shortest form of some syntax, and then one form for each choice that it offers.
func expandSequence(tokens []string) (forms [][]string, rest []string) {
	var parts [][][]string
	for len(tokens) > 0 && !strings.Contains("]>|", tokens[0]) {
		token := tokens[0]
		tokens = tokens[1:]
		switch token {
		case "...":
			last := &parts[len(parts)-1]
			*last = append(*last, slices.Repeat((*last)[len(*last)-1], 2))
		case "[", "<":
			var choices [][]string
			if token == "[" {
				choices = append(choices, nil)
			}
			for more := true; more; tokens = tokens[1:] {
				var inner [][]string
				inner, tokens = expandSequence(tokens)
				choices = append(choices, inner...)
				more = tokens[0] == "|"
			}
			parts = append(parts, choices)
		default:
			// A keyword repeats together with its value, as in AND limit ...
			if last := len(parts) - 1; last >= 0 && slices.Equal(parts[last][0], []string{"AND"}) {
				parts[last][0] = append(parts[last][0], token)
			} else {
				parts = append(parts, [][]string{{token}})
			}
		}
	}
	form := func(varied, choice int) (words []string) {
		for i, part := range parts {
			if i == varied {
				words = append(words, part[choice]...)
			} else {
				words = append(words, part[0]...)
			}
		}
		return words
	}
	forms = append(forms, form(-1, 0))
	for i, part := range parts {
		for choice := 1; choice < len(part); choice++ {
			forms = append(forms, form(i, choice))
		}
	}
	return forms, tokens
}

// asJSON returns a limit call as the body for /v1/check, or nil if that has no form for it.
func asJSON(command *commands.Command, words []string) map[string]any {
	if !command.Has(commands.Decides) || !strings.Contains(command.Syntax, "AND") {
		return nil
	}
	var limits []any
	for len(words) > 0 {
		limit := map[string]any{"key": words[1]}
		if words[0] == "LIMIT" {
			limit["policy"] = words[2]
			words = words[3:]
		} else {
			limit["limit"] = strings.Join([]string{words[0], words[2], words[3]}, " ")
			words = words[4:]
		}
		for ; len(words) > 0 && words[0] != "AND"; words = words[1:] {
			switch field := strings.ToLower(words[0]); {
			case !strings.Contains(command.Syntax, "["+words[0]+" "):
				limit[field] = true
			case strings.Contains(command.Syntax, "["+words[0]+" n]"):
				words = words[1:]
				limit[field] = json.Number(words[0])
			default:
				words = words[1:]
				limit[field] = words[0]
			}
		}
		limits = append(limits, limit)
		words = words[min(1, len(words)):]
	}
	return map[string]any{"all": limits}
}
