package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// maxInline is the longest command that can be typed as a line.
const maxInline = 64 << 10

var (
	errInlineSize = protocolError("too big inline request: the limit is 64 KiB")
	errQuotes     = protocolError("unbalanced quotes in request")
	errTLS        = protocolError("this looks like a TLS handshake, but TLS is not on")
)

// nextInline is Next for a command that is a line of words. redcon's splitter takes quadratic
// memory, lacks Redis's escapes and runs another protocol on a leading $, so it is not used.
func (f *Framer) nextInline(input []byte, limits *Limits, args [][]byte) (_ [][]byte, size int, err error) {
	if bytes.HasPrefix(input, []byte{0x16, 0x03}) {
		return args, 0, errTLS
	}
	length := len(input)
	if i := bytes.IndexByte(input[f.checked:], '\n'); i >= 0 {
		length = f.checked + i
	}
	switch {
	case length >= limits.Bytes && limits.Bytes < maxInline:
		return args, 0, limits.tooLarge()
	case length >= maxInline:
		return args, 0, errInlineSize
	case length == len(input):
		f.checked, f.args = length, 0
		return args, 0, nil
	}
	f.checked = 0
	if isHTTP(input[:length]) {
		return args, 0, ErrHTTP
	}
	split := args
	for line := input[:length]; ; {
		line = bytes.TrimLeft(line, spaces)
		if len(line) == 0 {
			return split, length + 1, nil
		}
		if len(split)-len(args) == limits.Args {
			return args, 0, limits.tooManyArgs()
		}
		var word []byte
		if word, line, err = cutWord(line); err != nil {
			return args, 0, err
		}
		split = append(split, word)
	}
}

const spaces = " \t\r\v\f"

func isSpace(c byte) bool { return strings.IndexByte(spaces, c) >= 0 }

// isHTTP recognises a request line, and the Host header that follows any other.
func isHTTP(line []byte) bool {
	first, rest, _ := bytes.Cut(line, []byte(" "))
	target, version, _ := bytes.Cut(rest, []byte(" "))
	isTarget := bytes.HasPrefix(target, []byte("/")) || string(target) == "*"
	return isTarget && bytes.HasPrefix(version, []byte("HTTP/")) ||
		bytes.EqualFold(first, []byte("post")) || bytes.EqualFold(first, []byte("host:"))
}

// cutWord takes the first word off line, and removes its quotes and escapes in place.
func cutWord(line []byte) (word, rest []byte, err error) {
	word = line[:0]
	var quote byte
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote == 0 && isSpace(c):
			return word, line[i:], nil
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
			continue
		case quote != 0 && c == quote:
			if i+1 < len(line) && !isSpace(line[i+1]) {
				return nil, nil, errQuotes
			}
			return word, line[i+1:], nil
		case c == '\\' && i+1 < len(line) && (quote == '"' || quote == '\'' && line[i+1] == '\''):
			var size int
			c, size = unescape(line[i+1:])
			i += size
		}
		word = append(word, c)
	}
	if quote != 0 {
		return nil, nil, errQuotes
	}
	return word, nil, nil
}

// unescape reads what follows a backslash.
func unescape(text []byte) (c byte, size int) {
	var decoded [1]byte
	if len(text) >= 3 && text[0] == 'x' {
		if _, err := hex.Decode(decoded[:], text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", text[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return text[0], 1
}
