// Package script runs Lua scripts as Redis's EVAL does: it compiles and keeps them,
// gives them the redis library, and converts between replies and Lua values.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"

	"limitd/commands/lua"
)

// Flags holds what a script's shebang line declares.
type Flags uint8

// The flags. All but HasShebang are named in the line.
const (
	HasShebang Flags = 1 << iota
	NoWrites
	AllowOOM
	AllowStale
	NoCluster
	AllowCrossSlotKeys
)

// Has reports whether flag is among f.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

var flagsByName = map[string]Flags{
	"no-writes":             NoWrites,
	"allow-oom":             AllowOOM,
	"allow-stale":           AllowStale,
	"no-cluster":            NoCluster,
	"allow-cross-slot-keys": AllowCrossSlotKeys,
}

// chunkName is what error messages call a script.
const chunkName = "@user_script"

// Script is a compiled script. It never changes, so any number of Runners may run it at once.
type Script struct {
	sha, source string
	flags       Flags
	program     *lua.Program
}

// SHA returns the SHA-1 of the source, in lower-case hexadecimal.
func (s *Script) SHA() string { return s.sha }

// Source returns the text as it was sent.
func (s *Script) Source() string { return s.source }

// Flags returns what the shebang line declares.
func (s *Script) Flags() Flags { return s.flags }

// Sources longer than longSource are compiled one at a time, since that takes compilingFactor times their size.
const longSource, compilingFactor = 4 << 10, 100

var compilingLong sync.Mutex

// compile compiles source. The text of an error is a whole reply.
func compile(source string) (*Script, error) {
	flags, body, err := cutShebang(source)
	if err != nil {
		return nil, err
	}
	if len(source) > longSource {
		compilingLong.Lock()
		defer compilingLong.Unlock()
	}
	program, err := environment.Compile(body, chunkName)
	if err != nil {
		return nil, fmt.Errorf("ERR Error compiling script (new function): %w", err)
	}
	return &Script{sha1Hex(source), source, flags, program}, nil
}

func sha1Hex(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}

// cutShebang reads a first line such as "#!lua flags=no-writes". The body keeps its line numbers.
func cutShebang(source string) (flags Flags, body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return 0, source, nil
	}
	line, _, found := strings.Cut(source, "\n")
	if !found {
		return 0, "", errors.New("ERR Invalid script shebang")
	}
	for word := range strings.FieldsSeq(line) {
		names, isFlags := strings.CutPrefix(word, "flags=")
		switch {
		case flags == 0 && word != "#!lua":
			return 0, "", fmt.Errorf("ERR Unexpected engine in script shebang: %.200s", word)
		case flags == 0:
			flags = HasShebang
		case !isFlags:
			return 0, "", fmt.Errorf("ERR Unknown lua shebang option: %.200s", word)
		case names != "":
			for name := range strings.SplitSeq(names, ",") {
				if flagsByName[name] == 0 {
					return 0, "", fmt.Errorf("ERR Unexpected flag in script shebang: %.200s", name)
				}
				flags |= flagsByName[name]
			}
		}
	}
	return flags, source[len(line):], nil
}
