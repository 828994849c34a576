package limiter

import (
	"fmt"
	"strconv"
)

// maxQuoted is how much of a client's argument an error repeats.
const maxQuoted = 64

// Quote returns a client's argument in a form that is safe in a reply or a log:
// quoted, escaped, and cut short if it is long.
func Quote(arg []byte) string {
	if len(arg) > maxQuoted {
		return strconv.Quote(string(arg[:maxQuoted])) + "..."
	}
	return strconv.Quote(string(arg))
}

// invalid names the argument that cause is about, and quotes it.
func invalid(name string, arg []byte, cause error) error {
	return fmt.Errorf("invalid %s %s: %w", name, Quote(arg), cause)
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

func appendLower(dst, text []byte) []byte {
	for _, c := range text {
		dst = append(dst, lower(c))
	}
	return dst
}

// IsWord says whether arg is the lower-case word, in any letter case.
func IsWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if lower(c) != word[i] {
			return false
		}
	}
	return true
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return lower(c)-'a' < 26 }
