//go:build linux

package main

import (
	"bytes"
	"fmt"
)

func wrongReply(input []byte) error {
	return fmt.Errorf("wrong reply %q", input[:min(len(input), 200)])
}

// check returns the size of the replies to one call at the start of input, or 0 if they are not
// all there, and which of the allowed starts they have.
func (t *template) check(input []byte, s *scan) (size, kind int, err error) {
	for kind, start := range t.replies {
		if !bytes.HasPrefix(input, start) {
			continue
		}
		if t.values > 0 {
			size, err = s.skip(input, t.values)
			return size, kind, err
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
	return 0, 0, wrongReply(input)
}

// scan is a position among RESP values, with the number that are still to come.
type scan struct{ at, missing int }

// skip returns the size of that many values, none of which may hold an error. If they are not all there it returns 0,
// and goes on where it was when input has grown.
func (s *scan) skip(input []byte, values int) (size int, err error) {
	if s.at == 0 {
		s.missing = values
	}
	for ; s.missing > 0; s.missing-- {
		rest, length, end := input[s.at:], 0, 1
		for ; end < len(rest) && rest[end] != '\r'; end++ {
			length = 10*length + int(rest[end]-'0')
		}
		end += len("\r\n")
		if end > len(rest) {
			return 0, nil
		}
		switch kind := rest[0]; {
		case kind == '-':
			return 0, wrongReply(rest)
		case rest[1] == '-': // null, or a negative number
		case kind == '$' || kind == '=':
			end += length + len("\r\n")
			if end > len(rest) {
				return 0, nil
			}
		case kind == '*' || kind == '~' || kind == '>':
			s.missing += length
		case kind == '%':
			s.missing += 2 * length
		}
		s.at += end
	}
	size, s.at = s.at, 0
	return size, nil
}
