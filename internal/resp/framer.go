// Package resp reads commands and writes replies in the Redis protocol, on redcon's parser
// and writers.
package resp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/redcon"
)

// Limits bounds one command.
type Limits struct {
	Bytes, Args int
	// when completes the error messages.
	when string
}

// The limits on a command.
var (
	Authenticated   = Limits{Bytes: 8 << 20, Args: 1 << 16}
	Unauthenticated = Limits{Bytes: 16 << 10, Args: 10, when: " before AUTH"}
)

func protocolError(format string, args ...any) error {
	return fmt.Errorf("Protocol error: "+format, args...)
}

func (l *Limits) tooLarge() error {
	if l.Bytes >= 1<<20 {
		return protocolError("a command may take at most %d MiB%s", l.Bytes>>20, l.when)
	}
	return protocolError("a command may take at most %d KiB%s", l.Bytes>>10, l.when)
}

func (l *Limits) tooManyArgs() error {
	return protocolError("a command may have at most %d arguments%s", l.Args, l.when)
}

var (
	errArrayLength = protocolError("invalid multibulk length")
	errBulkLength  = protocolError("invalid bulk length")
	errBulkEnd     = protocolError("invalid bulk length: the text does not end where its length says")

	// ErrHTTP says that the client speaks HTTP. A web page can make a browser send that, with
	// commands in the body, so nothing after it may run.
	ErrHTTP = errors.New("an HTTP request came to the RESP port")
)

// Framer finds where each command of one connection ends.
//
// It stands guard before redcon's parser, which panics on negative and huge lengths, has no
// limits, and starts over on every part of a half-sent command. That parser gets only whole,
// valid arrays. A Framer remembers how far it has looked, so its work is linear however the
// bytes arrive.
type Framer struct {
	// checked is how much of the unfinished command is known to be good.
	checked int
	// args is the length of the unfinished array, of which missing are not checked yet.
	args, missing int
}

// Args returns how many arguments the unfinished command has announced, or 0.
func (f *Framer) Args() int {
	if f.checked == 0 {
		return 0
	}
	return f.args
}

// Next appends the arguments of the first command in input to args, and returns the
// command's size. An empty command appends nothing. The arguments point into input, which
// may be changed.
//
// A size of 0 means that the command is unfinished: the next input must start with the same
// bytes. After an error the stream cannot be resumed.
func (f *Framer) Next(input []byte, limits *Limits, args [][]byte) (_ [][]byte, size int, err error) {
	if len(input) == 0 {
		return args, 0, nil
	}
	if input[0] != '*' {
		return f.nextInline(input, limits, args)
	}
	size, err = f.checkArray(input, limits)
	if size == 0 || f.args == 0 {
		return args, size, err
	}
	args = slices.Grow(args, f.args)
	_, parsed, _, _, err := redcon.ReadNextCommand(input[:size], args[len(args):])
	return args[:len(args)+len(parsed)], size, err
}

func (f *Framer) checkArray(input []byte, limits *Limits) (size int, err error) {
	at, missing := f.checked, f.missing
	if at == 0 {
		// Redis takes a negative length as an empty command.
		negative := len(input) > 1 && input[1] == '-'
		at = 1
		if negative {
			at++
		}
		start := at
		missing, at = readShortLength(input, start)
		if at == unfinished {
			missing, at = readLength(input, start)
		}
		switch {
		case at == invalid:
			return 0, errArrayLength
		case at == unfinished:
			return 0, nil
		case negative:
			missing = 0
		case missing > limits.Args:
			return 0, limits.tooManyArgs()
		}
		f.args = missing
	}
	for ; missing > 0 && at < len(input); missing-- {
		if input[at] != '$' {
			return 0, protocolError("expected '$', got %+q", input[at])
		}
		length, start := readShortLength(input, at+1)
		if start == unfinished {
			length, start = readLength(input, at+1)
			if start == invalid {
				return 0, errBulkLength
			} else if start == unfinished {
				break
			}
		}
		end := start + length + 2
		if end > limits.Bytes {
			return 0, limits.tooLarge()
		}
		if end > len(input) {
			break
		}
		if input[end-2] != '\r' || input[end-1] != '\n' {
			return 0, errBulkEnd
		}
		at = end
	}
	if missing > 0 {
		f.checked, f.missing = at, missing
		return 0, nil
	}
	f.checked = 0
	return at, nil
}

// crlf is a line break as a little-endian number.
const crlf = '\r' | '\n'<<8

// What readLength returns in place of a position.
const (
	unfinished = 0
	invalid    = -1
)

// readShortLength is readLength for the usual one or two digits, small enough to be inlined. It
// leaves all else unfinished.
func readShortLength(input []byte, start int) (length, next int) {
	if start+4 <= len(input) {
		word := binary.LittleEndian.Uint32(input[start:])
		first, second := byte(word)-'0', byte(word>>8)-'0'
		if first <= 9 && uint16(word>>8) == crlf {
			return int(first), start + 3
		}
		if first <= 9 && second <= 9 && word>>16 == crlf {
			return int(10*first + second), start + 4
		}
	}
	return 0, unfinished
}

// readLength reads digits and CRLF from start on, and returns the position after them. A
// length far beyond any limit is cut down, so that sums of it cannot overflow.
func readLength(input []byte, start int) (length, next int) {
	const maxDigits, beyondLimits = 20, 1 << 27
	i := start
	for ; i < len(input) && input[i]-'0' <= 9; i++ {
		length = min(10*length+int(input[i]-'0'), beyondLimits)
	}
	switch {
	case i-start > maxDigits:
	case i == len(input):
		return 0, unfinished
	case i == start || input[i] != '\r':
	case i+1 == len(input):
		return 0, unfinished
	case input[i+1] == '\n':
		return length, i + 2
	}
	return 0, invalid
}
