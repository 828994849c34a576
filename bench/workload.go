//go:build linux

package main

import (
	"bytes"
	"crypto/sha1"
	"embed"
	"encoding/binary"
	"encoding/hex"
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
	// taggedKey is too, and puts all keys in one slot.
	taggedKey = "{user}:0" + keyField
)

// channel is where a workload's listeners are.
const channel = "news"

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
	// are lines long in all. If lines is 0 they are parsed, and may hold no error.
	replies []string
	lines   int
	// prefill, if set, runs once for each of its keys. Then call does, before any measurement.
	prefill *workload
	// keys, if set, replaces the number of keys in the load.
	keys int
	// ids, if set, is how many values idField takes. They are then decimal.
	ids int
	// listeners is how many connections subscribe to the channel. The call must then publish its last word there.
	listeners int
	// wire, if set, is a call to the HTTP port, in place of call and its replies.
	wire *template
}

// words splits a command, and puts scripts in.
func words(command string) []string {
	args := strings.Fields(command)
	for i, arg := range args {
		form, name, _ := strings.Cut(arg, ":")
		if form != "text" && form != "sha" {
			continue
		}
		if text, err := scripts.ReadFile("scripts/" + name + ".lua"); err == nil && form == "text" {
			args[i] = string(text)
		} else if digest := sha1.Sum(text); err == nil {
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
	// values, if set, is how many replies there are, and takes the place of remainingOfReply.
	values int
	// messageSize is what a listener gets for each call.
	messageSize int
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
	if w.lines == 0 {
		t.values = 1 + strings.Count(w.call, " ; ")
	}
	if w.listeners > 0 {
		var message resp.Writer
		message.Strings("message", channel, w.call[strings.LastIndexByte(w.call, ' ')+1:])
		t.messageSize = len(message.Buf)
	}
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

// inDecimal returns the number whose hexadecimal digits are the decimal ones of n.
func inDecimal(n uint64) (digits uint64) {
	for shift := 0; n > 0; n, shift = n/10, shift+4 {
		digits |= n % 10 << shift
	}
	return digits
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
