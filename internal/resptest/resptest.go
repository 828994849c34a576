// Package resptest reads replies for tests, and writes them on one line.
package resptest

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Reply is a reply of any type.
type Reply struct {
	// Kind is the first byte of its frame.
	Kind  byte
	Text  string
	Items []Reply
	Null  bool
}

// Read reads one reply.
func Read(r *bufio.Reader) (Reply, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return Reply{}, err
	}
	text, ok := strings.CutSuffix(line[1:], "\r\n")
	if !ok || !strings.Contains("+-:$*_=%~>,#(", line[:1]) {
		return Reply{}, fmt.Errorf("a broken frame: %q", line)
	}
	reply := Reply{Kind: line[0], Null: line[0] == '_'}
	if !strings.Contains("$=*%~>", line[:1]) {
		reply.Text = text
		return reply, nil
	}
	length, err := strconv.Atoi(text)
	if reply.Null = length < 0; err != nil || reply.Null {
		return reply, err
	}
	if reply.Kind == '$' || reply.Kind == '=' {
		bulk := make([]byte, length+2)
		_, err = io.ReadFull(r, bulk)
		reply.Text = string(bulk[:length])
		return reply, err
	}
	if reply.Kind == '%' {
		length *= 2
	}
	reply.Items = make([]Reply, length)
	for i := 0; i < length && err == nil; i++ {
		reply.Items[i], err = Read(r)
	}
	return reply, err
}

// String writes integers and statuses as they are, strings in quotes, an error after (error), and
// an array in brackets. Any other type starts with the first byte of its frame.
func (r Reply) String() string {
	var items []string
	for _, item := range r.Items {
		items = append(items, item.String())
	}
	switch kind := string(r.Kind); {
	case r.Kind == '$' && r.Null:
		return "nil"
	case r.Null:
		return kind + "nil"
	case r.Kind == ':' || r.Kind == '+':
		return r.Text
	case r.Kind == '-':
		return "(error) " + r.Text
	case r.Kind == '$':
		return strconv.Quote(r.Text)
	case r.Items != nil:
		return strings.TrimPrefix(kind, "*") + "[" + strings.Join(items, " ") + "]"
	default:
		return kind + r.Text
	}
}
