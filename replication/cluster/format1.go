package cluster

import (
	"bytes"
	"strings"

	"limitd/engine/limiter"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

// readFormat1Changes migrates a stored entry of format 1, which has changes to the settings as the commands that made them.
// Each is three bytes of the client's state, a zero, and the command in RESP.
func readFormat1Changes(data []byte) (changes []backend.Change, err error) {
	var old struct {
		Format   int
		Settings [][]byte
	}
	if err := decode(data, &old); err != nil {
		return nil, err
	}
	for _, request := range old.Settings {
		args, _, err := new(resp.Framer).Next(request[min(4, len(request)):], &resp.Authenticated, nil)
		if err != nil || len(args) < 2 {
			return nil, errUnknownFormat
		}
		if change := format1Change(args); change.Kind != 0 {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// format1Change returns a change without a kind for a command that had wrong arguments, and so changed nothing.
func format1Change(args [][]byte) (c backend.Change) {
	name, rest := strings.ToLower(string(args[0])+" "+string(args[1])), args[2:]
	if strings.HasPrefix(name, "policy ") && len(rest) > 0 {
		c.Policy, rest = string(rest[0]), rest[1:]
		if len(rest) >= 2 && limiter.IsWord(rest[0], "for") {
			name += " for"
			c.Key, rest = rest[1], rest[2:]
		}
	}
	c.Text = bytes.Join(rest, []byte(" "))
	switch {
	case name == "policy set":
		c.Kind = backend.SetPolicy
	case name == "policy set for":
		c.Kind = backend.SetOverride
	case name == "policy mode":
		c.Kind = backend.SetPolicyMode
	case name == "policy del" && len(rest) == 0:
		c.Kind = backend.DeletePolicy
	case name == "policy del for" && len(rest) == 0:
		c.Kind = backend.DeleteOverride
	case name == "config set" && len(rest) == 2 && limiter.IsWord(rest[0], "mode"):
		c.Kind, c.Text = backend.SetServerMode, rest[1]
	case name == "script load":
		c.Kind = backend.LoadScript
	case name == "script flush" && (len(rest) == 0 || limiter.IsWord(c.Text, "sync") || limiter.IsWord(c.Text, "async")):
		c.Kind = backend.FlushScripts
	}
	return c
}
