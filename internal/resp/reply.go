package resp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	maxReplyDepth = 10_000
	maxReplyLine  = 1 << 20
	// itemOverhead is what a Reply takes beyond its text.
	itemOverhead = 64
)

// ErrReplyTooLarge says that a reply was read to its end but not kept. The next one can be read.
var ErrReplyTooLarge = errors.New("a reply is too large")

// Reply is a reply of any type.
type Reply struct {
	// Kind is the first byte of its frame.
	Kind  byte
	Null  bool
	Text  string
	Items []Reply
}

// IsError says whether the reply is an error.
func (r Reply) IsError() bool { return r.Kind == '-' }

// ReadReply reads one reply, and takes the bytes of memory that it needs out of budget.
// A reply that needs more takes nothing, and gives ErrReplyTooLarge.
func ReadReply(r *bufio.Reader, budget *int) (Reply, error) {
	reader := replyReader{r, *budget}
	reply, err := reader.read(0)
	switch {
	case err != nil:
		return Reply{}, err
	case reader.budget < 0:
		return Reply{}, ErrReplyTooLarge
	}
	*budget = reader.budget
	return reply, nil
}

// replyReader only skips once its budget is below zero.
type replyReader struct {
	in     *bufio.Reader
	budget int
}

func (r *replyReader) afford(bytes int) bool {
	r.budget = max(r.budget-bytes, -1)
	return r.budget >= 0
}

func brokenFrame(text []byte) error { return fmt.Errorf("a broken frame: %.60q", text) }

// line returns a frame's first line without its end. It is valid until the next read.
func (r *replyReader) line() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = bytes.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) && len(line) < maxReplyLine {
		var more []byte
		more, err = r.in.ReadSlice('\n')
		line = append(line, more...)
	}
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	text, ok := bytes.CutSuffix(line, []byte("\r\n"))
	if !ok || len(text) == 0 {
		return nil, brokenFrame(line)
	}
	return text, nil
}

func (r *replyReader) read(depth int) (Reply, error) {
	line, err := r.line()
	if err != nil {
		return Reply{}, err
	}
	reply := Reply{Kind: line[0], Null: line[0] == '_'}
	r.afford(itemOverhead)
	if strings.IndexByte("+-:_,#(", reply.Kind) >= 0 {
		r.afford(len(line))
		reply.Text = string(line[1:])
		return reply, nil
	}
	length, err := strconv.ParseInt(string(line[1:]), 10, 31)
	if err != nil || length < -1 || strings.IndexByte("$=*%~>", reply.Kind) < 0 {
		return Reply{}, brokenFrame(line)
	}
	switch {
	case length < 0:
		reply.Null = true
	case reply.Kind == '$' || reply.Kind == '=':
		reply.Text, err = r.bulk(int(length))
	case depth == maxReplyDepth:
		err = fmt.Errorf("a reply is nested more than %d deep", maxReplyDepth)
	case reply.Kind == '%':
		reply.Items, err = r.items(2*int(length), depth+1)
	default:
		reply.Items, err = r.items(int(length), depth+1)
	}
	return reply, err
}

func (r *replyReader) bulk(length int) (string, error) {
	if !r.afford(length) {
		_, err := r.in.Discard(length + 2)
		return "", err
	}
	bulk := make([]byte, length+2)
	if _, err := io.ReadFull(r.in, bulk); err != nil {
		return "", err
	} else if string(bulk[length:]) != "\r\n" {
		return "", brokenFrame(bulk)
	}
	return string(bulk[:length]), nil
}

func (r *replyReader) items(count, depth int) ([]Reply, error) {
	items := make([]Reply, 0, min(count, 16)) // count is only a claim
	for range count {
		item, err := r.read(depth)
		if err != nil {
			return nil, err
		} else if r.budget >= 0 {
			items = append(items, item)
		}
	}
	return items, nil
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
