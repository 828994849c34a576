package commands

import (
	"math"
	"slices"

	"limitd/engine/limiter"
)

// Is says whether arg is the lower-case word, in any letter case.
func Is(arg []byte, word string) bool { return limiter.IsWord(arg, word) }

// NoneOrOneOf says whether args is empty, or is just one of the lower-case words.
func NoneOrOneOf(args [][]byte, words ...string) bool {
	return len(args) == 0 || len(args) == 1 && slices.ContainsFunc(words, func(word string) bool { return Is(args[0], word) })
}

// ParseInt reads an integer as strictly as Redis: no plus, no leading zero, no space.
func ParseInt(arg []byte) (int64, error) {
	digits, limit := arg, uint64(math.MaxInt64)
	if len(digits) > 0 && digits[0] == '-' {
		digits, limit = digits[1:], limit+1
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(arg) > 1 {
		return 0, ErrNotInteger
	}
	var n uint64
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, ErrNotInteger
		}
		n = 10*n + uint64(c-'0')
	}
	if n > limit {
		return 0, ErrNotInteger
	}
	if len(digits) < len(arg) {
		n = -n
	}
	return int64(n), nil
}

// OneIf returns 1 or 0, which is how replies say yes or no.
func OneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
