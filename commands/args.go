package commands

import (
	"strconv"

	"limitd/engine/limiter"
	"limitd/internal/sys"
)

// is says whether arg is the lower-case word, in any letter case.
func is(arg []byte, word string) bool { return limiter.IsWord(arg, word) }

// parseInt reads an integer as strictly as Redis: no plus, no leading zero, no space.
func parseInt(arg []byte) (int64, error) {
	digits := arg
	if len(digits) > 0 && digits[0] == '-' {
		digits = digits[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '+' || digits[0] == '0' && len(arg) > 1 {
		return 0, errNotInteger
	}
	n, err := strconv.ParseInt(sys.String(arg), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
