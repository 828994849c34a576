//go:build linux

package main

import (
	"bytes"
	"crypto/sha1"
	"embed"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"limitd/internal/resp"
)

//go:embed scripts
var scripts embed.FS

// Placeholders in a command, each of which becomes eight hexadecimal digits.
const (
	// keyField is the number of the call's key.
	keyField = "KKKKKKKK"
	// idField differs from call to call.
	idField = "IIIIIIII"
	// key is 16 bytes long.
	key = "user:000" + keyField
)

// workload is one kind of call, with what its reply must be.
type workload struct {
	label  string
	server program
	// setup runs once. In it and in call, the word text:NAME stands for a script, and sha:NAME
	// for its digest.
	setup []string
	// call is one or more commands, with " ; " between them.
	call string
	// replies are how the replies to a call may start, with a space for each line break. They
	// are lines long in all.
	replies []string
	lines   int
	// prefill, if set, runs once for each of its keys. Then call does, before any measurement.
	prefill *workload
	// keys, if set, replaces the number of keys in the load.
	keys int
	// ids, if set, is how many values idField takes.
	ids int
	// wire, if set, is a call to the HTTP port, in place of call and its replies.
	wire *template
}

// words splits a command, and puts scripts in.
func words(command string) []string {
	args := strings.Fields(command)
	for i, arg := range args {
		form, name, _ := strings.Cut(arg, ":")
		if text, err := scripts.ReadFile("scripts/" + name + ".lua"); err == nil && form == "text" {
			args[i] = string(text)
		} else if digest := sha1.Sum(text); err == nil && form == "sha" {
			args[i] = hex.EncodeToString(digest[:])
		}
	}
	return args
}

// template is a workload made ready for the wire.
type template struct {
	call             []byte
	keysAt, idsAt    []int
	splitKeysAt      []int
	replies          [][]byte
	remainingOfReply []int
}

func (w *workload) compile() *template {
	if w.wire != nil {
		return w.wire
	}
	var out resp.Writer
	for command := range strings.SplitSeq(w.call, " ; ") {
		out.Strings(words(command)...)
	}
	t := &template{call: out.Buf, keysAt: offsets(out.Buf, keyField), idsAt: offsets(out.Buf, idField)}
	for _, reply := range w.replies {
		t.replies = append(t.replies, []byte(strings.ReplaceAll(reply, " ", "\r\n")))
		t.remainingOfReply = append(t.remainingOfReply, w.lines-strings.Count(reply, " "))
	}
	return t
}

func offsets(text []byte, field string) (all []int) {
	for at := 0; ; at += len(field) {
		i := bytes.Index(text[at:], []byte(field))
		if i < 0 {
			return all
		}
		at += i
		all = append(all, at)
	}
}

// hexDigits spreads the eight nibbles of n over bytes, and makes each a digit.
func hexDigits(n uint32) uint64 {
	x := uint64(n)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	letters := (x + 0x0606060606060606) >> 4 & 0x0101010101010101
	return x + 0x3030303030303030 + letters*('a'-'9'-1)
}

// fill writes the numbers into a copy of the call.
func (t *template) fill(call []byte, key, id uint32) {
	for _, at := range t.keysAt {
		binary.BigEndian.PutUint64(call[at:], hexDigits(key))
	}
	for _, at := range t.splitKeysAt {
		digits := hexDigits(key)
		binary.BigEndian.PutUint32(call[at:], uint32(digits>>32))
		binary.BigEndian.PutUint32(call[at+len("KKKK:"):], uint32(digits))
	}
	for _, at := range t.idsAt {
		binary.BigEndian.PutUint64(call[at:], hexDigits(id))
	}
}

// check returns the size of the replies to one call at the start of input, or 0 if they are not
// all there, and which of the allowed starts they have.
func (t *template) check(input []byte) (size, kind int, err error) {
	for kind, start := range t.replies {
		if !bytes.HasPrefix(input, start) {
			continue
		}
		lines := t.remainingOfReply[kind]
		for size = len(start); lines > 0 && size < len(input); size++ {
			if input[size] == '\n' {
				lines--
			}
		}
		if lines > 0 {
			size = 0
		}
		return size, kind, nil
	}
	for _, start := range t.replies {
		if bytes.HasPrefix(start, input) {
			return 0, 0, nil
		}
	}
	return 0, 0, fmt.Errorf("wrong reply %q", input[:min(len(input), 200)])
}
